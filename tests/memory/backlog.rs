//! A long backlog makes no call dearer. Moving entries allocates, so the allocations of a call show its work.

use std::time::Duration;

use glasspool::ThreadPool;

use crate::allocator::allocations;
use crate::{alone, growth_in, stalled};

const TASKS: usize = 100_000;

fn allocations_in(call: impl FnOnce()) -> usize {
    let before = allocations();
    call();
    allocations() - before
}

#[test]
fn a_purge_moves_nothing_if_there_is_nothing_to_purge_and_no_cancel_sweeps_the_whole_queue() {
    let (pool, gate) = stalled(ThreadPool::single("deep"));
    (0..TASKS).for_each(|_| pool.execute(|| ()).unwrap());
    assert_eq!(allocations_in(|| pool.purge()), 0);
    let handles = (0..3 * TASKS).map(|_| pool.submit(|| ()).unwrap());
    let dearest = handles.map(|handle| allocations_in(|| assert!(handle.cancel()))).max();
    assert!(dearest < Some(32), "{dearest:?}");
    gate.open();
}

#[test]
fn a_purge_takes_no_second_copy_of_the_queue() {
    alone(|| {
        let (pool, gate) = stalled(ThreadPool::single("deep"));
        let queue = growth_in(|| (0..TASKS).for_each(|_| pool.execute(|| ()).unwrap()));
        assert!(pool.submit(|| ()).unwrap().cancel());
        assert!(growth_in(|| pool.purge()) < queue / 10);
        gate.open();
    });
}

#[test]
fn a_cancelled_task_leaves_no_room_for_a_large_closure_or_result() {
    alone(|| {
        let (pool, gate) = stalled(ThreadPool::single("large"));
        let kept = growth_in(|| {
            let data = std::hint::black_box([1_u8; 64 << 10]);
            assert!(pool.submit(move || data.len()).unwrap().cancel());
            assert!(pool.submit(|| [1_u8; 64 << 10]).unwrap().cancel());
        });
        assert!(kept < 16 << 10, "{kept} bytes");
        let large = pool.submit(|| [7_u8; 4096]).unwrap();
        gate.open();
        assert_eq!(large.join().unwrap(), [7; 4096]);
    });
}

#[test]
fn invoke_any_allocates_in_proportion_to_its_tasks() {
    let cost = |tasks: usize| {
        let pool = ThreadPool::single("search").build().unwrap();
        let fail_all = || drop(pool.invoke_any((0..tasks).map(|_| || Err::<(), ()>(())), Duration::MAX).unwrap_err());
        allocations_in(fail_all)
    };
    // Its cell and its waker, and a share of the queue's blocks.
    assert!(cost(20_000) < 20_000 * 5 / 2);
}

//! The cost of one task.

use std::hint::black_box;
use std::time::Duration;

use glasspool::{Builder, Queue, ThreadPool};

use crate::allocator::allocations;
use crate::support::Gate;
use crate::{alone, growth_in, stalled};

const TASKS: usize = 31_000;
/// The queue allocates one block for this many tasks.
const BLOCK: usize = 31;

fn queues() -> [Builder; 2] {
    [Queue::Unbounded, Queue::Bounded(usize::MAX / 2)].map(|queue| ThreadPool::builder("costs").queue(queue))
}

fn closure_of<const BYTES: usize>() -> impl FnOnce() + Send + 'static {
    let data = [0_u8; BYTES];
    move || _ = black_box(data)
}

#[track_caller]
fn assert_allocations_per_task(expected: usize, offer: impl Fn(&ThreadPool)) {
    for builder in queues() {
        let (pool, gate) = stalled(builder);
        // The first use of a name, and of the queue.
        offer(&pool);
        let before = allocations();
        (0..TASKS).for_each(|_| offer(&pool));
        assert_eq!(allocations() - before, expected * TASKS + TASKS / BLOCK);
        gate.open();
    }
}

#[test]
fn execute_allocates_nothing_for_a_closure_of_up_to_32_bytes() {
    assert_allocations_per_task(0, |pool| pool.execute(closure_of::<0>()).unwrap());
    assert_allocations_per_task(0, |pool| pool.execute(closure_of::<32>()).unwrap());
    assert_allocations_per_task(0, |pool| pool.task("named").execute(closure_of::<32>()).unwrap());
}

#[test]
fn execute_allocates_once_for_a_larger_closure() {
    assert_allocations_per_task(1, |pool| pool.execute(closure_of::<256>()).unwrap());
}

#[test]
fn submit_allocates_once_for_a_closure_of_up_to_512_bytes() {
    assert_allocations_per_task(1, |pool| drop(pool.submit(closure_of::<32>()).unwrap()));
    assert_allocations_per_task(1, |pool| drop(pool.task("named").submit(closure_of::<256>()).unwrap()));
}

#[test]
fn a_short_queue_that_has_been_run_off_fills_the_same_chunks_again() {
    let pool = crate::build(ThreadPool::single("costs"));
    let fill_and_run_off = || {
        let gate = Gate::default();
        pool.execute(gate.task()).unwrap();
        gate.await_arrivals(1);
        let before = allocations();
        (0..100).for_each(|_| pool.execute(closure_of::<32>()).unwrap());
        let made = allocations() - before;
        gate.open();
        pool.wait_idle(Duration::MAX).unwrap();
        made
    };
    let [first, .., last] = [(); 4].map(|()| fill_and_run_off());
    assert!(first > 0 && last == 0, "{first} allocations at first, and {last} in the end");
}

#[test]
fn a_worker_allocates_nothing_to_run_a_task() {
    let (pool, gate) = stalled(ThreadPool::single("costs"));
    let count_so_far = || pool.submit(allocations).unwrap();
    // The first run of a name allocates its counters.
    let _warm_up = count_so_far();
    let before = count_so_far();
    (0..TASKS).for_each(|_| pool.execute(closure_of::<32>()).unwrap());
    let after = count_so_far();
    gate.open();
    assert_eq!(after.join().unwrap(), before.join().unwrap());
}

#[test]
fn a_queued_task_takes_at_most_96_bytes() {
    alone(|| {
        let pools = queues().map(stalled);
        for (pool, _) in &pools {
            let queued = growth_in(|| (0..TASKS).for_each(|_| pool.execute(closure_of::<32>()).unwrap()));
            let scraped = queued + growth_in(|| drop(pool.stats()));
            println!("{:.1} bytes for each queued task", scraped as f64 / TASKS as f64);
            assert!(queued.max(scraped) <= 96 * TASKS as isize, "{queued} bytes, and {scraped} after a scrape");
        }
    });
}

#[test]
fn a_large_capacity_allocates_nothing_up_front() {
    alone(|| {
        let cost = |capacity: usize| {
            let mut kept = None;
            let bytes = growth_in(|| {
                let builder = ThreadPool::builder("roomy").core_threads(1).queue(Queue::Bounded(capacity));
                let pool = crate::build(builder.max_threads(capacity.min(32_768)));
                kept = Some((pool.subscribe(capacity), pool));
            });
            drop(kept);
            bytes
        };
        assert_eq!([cost(1_000_000_000), cost(usize::MAX)], [cost(1); 2]);
    });
}

#[cfg(feature = "tracing")]
#[test]
fn a_span_of_the_global_subscriber_allocates_nothing() {
    alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        let _request = tracing::info_span!("request").entered();
        assert_allocations_per_task(0, |pool| pool.execute(closure_of::<32>()).unwrap());
    });
}

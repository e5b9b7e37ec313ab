//! Workers that come and go while tasks arrive.

use super::{check, check_closely};
use crate::engine::reconfigure::set_effective_threads;
use crate::models::support::*;
use crate::{Growth, Queue, ThreadPool};

/// Gives the pool tasks that all wait for each other, each from a thread of its own.
fn meet(pool: &ThreadPool, parties: usize) {
    let barrier = Latch::new(parties);
    for _ in 0..parties {
        let party = barrier.party();
        spawn_with(pool, |pool| pool.execute(party).unwrap());
    }
    barrier.wait();
}

#[test]
fn three_tasks_at_a_barrier_start_on_three_threads() {
    check(|| {
        let pool = pool(3, 3, Queue::Unbounded).build().unwrap();
        pool.prestart_all_core_threads();
        meet(&pool, 3);
    });
}

#[test]
fn tasks_at_a_barrier_start_though_core_threads_time_out() {
    check(|| {
        let pool = warm(pool(2, 2, Queue::Unbounded).core_timeout(true));
        advance(MINUTE);
        meet(&pool, 2);
    });
}

#[test]
fn a_pool_that_grows_first_queues_nothing_below_its_maximum() {
    check(|| {
        let pool = pool(0, 2, Queue::Unbounded).growth(Growth::BeforeQueueing).build().unwrap();
        meet(&pool, 2);
        settle();
        advance(MINUTE);
        meet(&pool, 2);
    });
}

#[test]
fn the_last_worker_never_times_out_on_a_task() {
    check(|| {
        let pool = pool(0, 1, Queue::Unbounded).build().unwrap();
        pool.execute(|| ()).unwrap();
        settle();
        spawn(|| advance(MINUTE));
        pool.submit(|| ()).unwrap().join().unwrap();
        assert_eq!(wind_up(&pool).largest_threads, 1);
    });
}

#[test]
fn workers_that_time_out_together_stop_at_the_core_size() {
    check(|| {
        let pool = warm(pool(3, 3, Queue::Unbounded));
        pool.reconfigure(|config| config.core_threads = 1).unwrap();
        settle();
        advance(MINUTE);
        settle();
        assert_eq!(pool.stats().threads, 1);
    });
}

#[test]
fn shrinking_ends_at_the_new_maximum_and_strands_no_task() {
    check(|| {
        let (pool, tally) = (warm(pool(3, 3, Queue::Unbounded)), Tally::default());
        spawn_with(&pool, |pool| pool.reconfigure(|config| (config.core_threads, config.max_threads) = (1, 1)));
        (0..2).for_each(|_| pool.execute(tally.task()).unwrap());
        settle();
        assert_eq!((pool.stats().threads, tally.runs()), (1, 2));
    });
}

#[test]
fn raising_the_core_size_starts_a_worker_for_a_task_that_races_it() {
    check(|| {
        let (pool, barrier) = (pool(1, 2, Queue::Unbounded).build().unwrap(), Latch::new(2));
        pool.execute(barrier.party()).unwrap();
        spawn_with(&pool, |pool| pool.reconfigure(|config| config.core_threads = 2));
        pool.execute(barrier.party()).unwrap();
        barrier.wait();
    });
}

#[test]
fn a_surplus_worker_stays_if_the_maximum_is_raised_as_it_leaves() {
    check_closely(|| {
        let pool = warm(pool(2, 2, Queue::Unbounded));
        for size in [1, 2] {
            pool.reconfigure(|config| (config.core_threads, config.max_threads) = (size, size)).unwrap();
        }
        pool.prestart_all_core_threads();
        settle();
        assert_eq!(pool.stats().threads, 2);
    });
}

#[test]
fn an_idle_worker_stays_if_the_core_size_is_raised_as_it_leaves() {
    check_closely(|| {
        let pool = timing_out();
        pool.reconfigure(|config| config.core_threads = 1).unwrap();
        pool.prestart_core_thread();
        settle();
        assert_eq!(pool.stats().threads, 1);
    });
}

#[test]
fn an_idle_worker_stays_if_the_keep_alive_is_raised_as_it_leaves() {
    check(|| {
        let pool = timing_out();
        pool.reconfigure(|config| config.keep_alive = FOR_EVER).unwrap();
        let threads = pool.stats().threads;
        settle();
        assert_eq!(pool.stats().threads, threads);
    });
}

/// A pool whose one worker has just reached its keep-alive.
fn timing_out() -> ThreadPool {
    let pool = pool(0, 1, Queue::Unbounded).build().unwrap();
    pool.execute(|| ()).unwrap();
    settle();
    advance(MINUTE);
    pool
}

struct OnDrop<F: FnOnce()>(Option<F>);

impl<F: FnOnce()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|f| f());
    }
}

#[test]
fn a_destructor_that_blocks_holds_up_no_other_task() {
    check(|| {
        let (pool, detached, barrier) = (warm(pool(2, 2, Queue::Unbounded)), Latch::new(1), Latch::new(2));
        let (wait, result) = (detached.waiter(), OnDrop(Some(barrier.party())));
        drop(pool.submit(|| (wait(), result)).unwrap());
        detached.arrive();
        pool.execute(barrier.party()).unwrap();
        barrier.wait();
    });
}

#[test]
fn raising_the_effective_size_starts_workers_for_the_tasks_that_race_it() {
    check(|| {
        let pool = pool(1, 3, Queue::Unbounded).growth(Growth::Adaptive).build().unwrap();
        spawn_with(&pool, |pool| set_effective_threads(&pool.0, 3));
        meet(&pool, 3);
        set_effective_threads(&pool.0, 1);
        settle();
        assert_eq!(pool.stats().threads, 1);
    });
}

#[test]
fn a_destructor_holds_up_no_other_task_if_its_handle_is_dropped_as_the_task_ends() {
    check(|| {
        let (pool, barrier) = (warm(pool(2, 2, Queue::Unbounded)), Latch::new(2));
        let result = OnDrop(Some(barrier.party()));
        let handle = pool.submit(|| result).unwrap();
        spawn(move || drop(handle));
        settle();
        pool.execute(barrier.party()).unwrap();
        barrier.wait();
    });
}

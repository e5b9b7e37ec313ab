//! Where a new task goes: a new thread, the queue, or back to its submitter.

use glasspool::{Growth, Queue, RejectReason, StartReason, ThreadPool};

use crate::rig::*;
use crate::support::{Gate, panic_quietly};

/// Offers tasks that stay until the end, and gives the threads and queued tasks after each one that is taken.
fn fill(pool: &ThreadPool, offers: usize) -> Vec<(usize, usize)> {
    let gate = Gate::default();
    let offer = |_| {
        let taken = pool.execute(gate.task()).inspect_err(|error| assert_eq!(error.reason(), RejectReason::Saturated));
        gate.await_arrivals(pool.stats().threads);
        taken.ok().map(|()| pool.stats()).map(|stats| (stats.threads, stats.queued))
    };
    let steps: Vec<_> = (0..offers).filter_map(offer).collect();
    gate.open();
    let stats = finish(pool);
    assert_eq!((stats.succeeded as usize, stats.rejected as usize), (steps.len(), offers - steps.len()));
    steps
}

#[test]
fn tasks_go_to_core_threads_then_the_queue_then_more_threads_then_back() {
    let pool = sized(2, 4, Queue::Bounded(2)).build().unwrap();
    assert_eq!(fill(&pool, 8), [(1, 0), (2, 0), (2, 1), (2, 2), (3, 2), (4, 2)]);
}

#[test]
fn growing_before_queueing_reaches_the_maximum_first() {
    let grower = |queue| sized(1, 3, queue).growth(Growth::BeforeQueueing).build().unwrap();
    let steps = [(1, 0), (2, 0), (3, 0), (3, 1), (3, 2)];
    assert_eq!(fill(&grower(Queue::Bounded(2)), 7), steps);
    assert_eq!(fill(&grower(Queue::Unbounded), 5), steps);
}

#[test]
fn a_handoff_queue_holds_nothing() {
    assert_eq!(fill(&sized(0, 2, Queue::Handoff).build().unwrap(), 4), [(1, 0), (2, 0)]);
}

#[test]
fn a_core_size_of_zero_still_gets_one_worker_for_the_queue() {
    assert_eq!(fill(&sized(0, 2, Queue::Bounded(1)).build().unwrap(), 4), [(1, 0), (1, 1), (2, 1)]);
}

#[test]
fn an_unbounded_queue_never_grows_the_pool_and_max_threads_says_so() {
    let pool = sized(2, 8, Queue::Unbounded).build().unwrap();
    assert_eq!((pool.stats().max_threads, pool.config().max_threads), (2, 8));
    assert_eq!(fill(&pool, 20).last(), Some(&(2, 18)));
    pool.reconfigure(|config| config.growth = Growth::BeforeQueueing).unwrap();
    assert_eq!(pool.stats().max_threads, 8);
}

#[test]
fn below_the_core_size_a_task_starts_a_thread_even_if_others_are_idle() {
    let pool = fixed(3).build().unwrap();
    assert_eq!(pool.stats().threads, 0);
    assert_eq!([(); 3].map(|()| run(&pool, thread_name)), ["p-1", "p-2", "p-3"]);
}

#[test]
fn a_task_that_overflows_runs_ahead_of_the_queue() {
    let (pool, gate) = busy(sized(1, 2, Queue::Bounded(1)));
    let log = Log::default();
    pool.execute(log.task("queued")).unwrap();
    join(pool.submit(log.task("overflow")).unwrap()).unwrap();
    gate.open();
    finish(&pool);
    assert_eq!(log.take(), ["overflow", "queued"]);
}

#[test]
fn a_worker_counts_as_free_before_its_result_is_visible() {
    let builders = [
        sized(0, 1, Queue::Handoff),
        sized(1, 1, Queue::Handoff).observer(|_| ()),
        ThreadPool::cached("p"),
        sized(0, 8, Queue::Bounded(4)).growth(Growth::BeforeQueueing),
    ];
    for builder in builders {
        let pool = builder.build().unwrap();
        for done in 1..=200 {
            let task = move || (done % 3 == 0).then(|| panic_quietly("boom"));
            assert_eq!(join(pool.submit(task).unwrap()).is_err(), done % 3 == 0);
        }
        assert_eq!(finish(&pool).largest_threads, 1);
    }
}

#[test]
fn an_idle_handoff_pool_takes_the_next_task_even_after_a_panic() {
    let pool = sized(1, 1, Queue::Handoff).build().unwrap();
    for round in 0..60 {
        pool.execute(move || _ = (round % 2 == 0).then(|| panic_quietly("boom"))).unwrap();
        at_rest(&pool);
    }
    assert_eq!(finish(&pool).worker_starts.get(StartReason::Replacement), 30);
}

#[test]
fn single_keeps_its_order_across_panics() {
    let (pool, log) = (ThreadPool::single("p").build().unwrap(), Log::default());
    for number in 0..200 {
        let write = log.task(number);
        pool.execute(move || _ = (write(), (number % 5 == 0).then(|| panic_quietly("boom")))).unwrap();
    }
    let stats = finish(&pool);
    assert_eq!(log.take(), Vec::from_iter(0..200));
    assert_eq!((stats.panicked, stats.largest_threads), (40, 1));
}

#[test]
fn a_huge_capacity_allocates_nothing_up_front() {
    for capacity in [usize::MAX, usize::MAX - 1, 1 << 30] {
        assert_eq!(fill(&sized(1, 2, Queue::Bounded(capacity)).build().unwrap(), 3), [(1, 0), (1, 1), (1, 2)]);
    }
}

//! The invariants, with threads racing for real.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

use glasspool::{Growth, JoinError, Queue, RejectReason, Rejection, Stats, current};

use crate::rig::*;
use crate::support::{Gate, eventually};

/// Submits until the pool refuses for good, and gives what became of each offer.
fn submit_until_shutdown(pool: &glasspool::ThreadPool, runs: &Arc<AtomicU64>) -> Vec<Option<Result<u64, JoinError>>> {
    let mut offers = Vec::new();
    loop {
        let runs = runs.clone();
        let offer = pool.submit(move || runs.fetch_add(1, SeqCst)).map_err(|rejected| rejected.reason());
        let is_over = matches!(offer, Err(RejectReason::Shutdown));
        offers.push(offer.ok());
        if is_over {
            return offers.into_iter().map(|handle| handle.map(join)).collect();
        }
        thread::yield_now();
    }
}

#[test]
fn each_task_offered_during_a_shutdown_is_refused_or_has_one_outcome() {
    use Rejection::*;
    let queues = [Queue::Bounded(2), Queue::Unbounded, Queue::Handoff];
    let policies = [Abort, CallerRuns, Discard, DiscardOldest, Block(Duration::MAX)];
    let pairs = queues.into_iter().flat_map(|queue| policies.clone().map(|policy| (queue, policy)));
    for (queue, policy) in pairs.filter(|pair| *pair != (Queue::Handoff, DiscardOldest)) {
        for (growth, at_once) in
            [(Growth::WhenQueueFull, false), (Growth::WhenQueueFull, true), (Growth::BeforeQueueing, true)]
        {
            let pool = sized(1, 3, queue).growth(growth).rejection(policy.clone()).build().unwrap();
            let runs = Arc::default();
            let (offers, drained) = thread::scope(|scope| {
                let submitters = [(); 4].map(|()| scope.spawn(|| submit_until_shutdown(&pool, &runs)));
                eventually("tasks flow", || runs.load(SeqCst) >= 20);
                let drained = if at_once { pool.shutdown_now().len() } else { (pool.shutdown(), 0).1 };
                (Vec::from_iter(submitters.into_iter().flat_map(|thread| thread.join().unwrap())), drained)
            });
            let stats = finish(&pool);
            let count = |error| offers.iter().flatten().filter(|result| result.as_ref().err() == error).count() as u64;
            assert_eq!(stats.accepted + stats.rejected, offers.len() as u64, "{queue:?} {policy:?}");
            assert_eq!(count(None), runs.load(SeqCst));
            assert_eq!(count(Some(&JoinError::Evicted)), stats.evicted);
            assert_eq!([count(Some(&JoinError::Drained)), drained as u64], [stats.drained; 2]);
        }
    }
}

#[test]
fn a_task_that_arrives_as_the_last_worker_retires_runs_without_a_nudge() {
    let keep_alive = Duration::from_micros(50);
    for (queue, growth) in [(Queue::Unbounded, Growth::WhenQueueFull), (Queue::Handoff, Growth::BeforeQueueing)] {
        let pool = sized(0, 1, queue).growth(growth).keep_alive(keep_alive).build().unwrap();
        for round in 0..1000 {
            run(&pool, || ());
            // Sweeps the gap across the moment of the timeout, which a sleep is too coarse for.
            let until = Instant::now() + keep_alive * (round % 40) / 10;
            while Instant::now() < until {
                std::hint::spin_loop();
            }
        }
        assert_eq!(finish(&pool).succeeded, 1000);
    }
}

#[test]
fn tasks_that_meet_at_a_barrier_all_start() {
    let builders =
        [fixed(6), sized(6, 6, Queue::Handoff), sized(0, 6, Queue::Unbounded).growth(Growth::BeforeQueueing)];
    for builder in builders {
        let pool = builder.build().unwrap();
        for _ in 0..40 {
            let barrier = Arc::new(Barrier::new(6));
            for barrier in std::iter::repeat_n(barrier, 6) {
                pool.execute(move || _ = barrier.wait()).unwrap();
            }
            at_rest(&pool);
        }
        assert_eq!(finish(&pool).succeeded, 240);
    }
}

#[test]
fn a_cancel_that_races_the_start_wins_exactly_when_the_task_never_runs() {
    let (pool, runs) = (fixed(2).build().unwrap(), Log::default());
    let mut cancels = 0;
    for round in 0..1000 {
        let handle = pool.submit(runs.task(())).unwrap();
        (0..round % 50 * 10).for_each(|_| std::hint::spin_loop());
        let is_cancelled = handle.cancel();
        cancels += u64::from(is_cancelled);
        assert_eq!(join(handle).is_err(), is_cancelled);
    }
    assert_eq!((finish(&pool).cancelled, runs.len() as u64), (cancels, 1000 - cancels));
}

#[test]
fn an_interrupt_that_races_the_end_of_its_task_never_reaches_the_next() {
    let pool = fixed(1).build().unwrap();
    for _ in 0..300 {
        let (started, interrupted) = (Gate::default(), Gate::default());
        started.open();
        let (target, wait) = (pool.submit(started.task()).unwrap(), interrupted.task());
        let bystander = pool.submit(|| (wait(), current::is_interrupted()).1).unwrap();
        started.await_arrivals(1);
        target.interrupt();
        interrupted.open();
        assert_eq!(join(bystander), Ok(false));
    }
}

#[test]
fn under_load_no_counter_goes_back_and_no_gauge_passes_its_limit() {
    let pool = sized(1, 3, Queue::Bounded(8)).keep_alive(Duration::ZERO).build().unwrap();
    let counters = |s: &Stats| [s.accepted, s.rejected, s.succeeded, s.cancelled, s.worker_exits.total()];
    let stop = Arc::new(AtomicBool::new(false));
    let stopper = on_drop({
        let stop = stop.clone();
        move || stop.store(true, SeqCst)
    });
    thread::scope(|scope| {
        let _stopper = stopper;
        for cancels in [false, true] {
            let (pool, stop) = (&pool, &stop);
            scope.spawn(move || {
                while !stop.load(SeqCst) {
                    pool.submit(|| ()).map_or_else(|_| thread::yield_now(), |handle| _ = cancels && handle.cancel());
                }
            });
        }
        let mut last = pool.stats();
        while last.succeeded < 500 {
            let now = pool.stats();
            assert!(counters(&now).iter().zip(counters(&last)).all(|(now, last)| *now >= last), "{last:#?} {now:#?}");
            assert!(now.busy >= last.busy && now.completed() + now.cancelled <= now.accepted, "{now:#?}");
            assert!(now.queued <= 8 && now.active_threads <= now.threads && now.threads <= 3, "{now:#?}");
            last = now;
        }
    });
    finish(&pool);
}

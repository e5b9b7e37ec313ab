//! `scope`. The sanitizers run these too.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use glasspool::{JoinError, Queue, RejectReason, Rejection, Scope, ThreadPool, current};

use crate::support::{GUARD, Gate, eventually, panic_quietly};
use crate::{EVERY_QUEUE, at_rest, fixed, inside, mailbox, occupy};

/// Lives on the stack, and counts the runs and the drops of the closures that borrow it.
#[derive(Default)]
struct Probe {
    runs: AtomicUsize,
    drops: AtomicUsize,
}

struct Borrower<'a>(&'a Probe);

impl Drop for Borrower<'_> {
    fn drop(&mut self) {
        self.0.drops.fetch_add(1, SeqCst);
    }
}

impl Probe {
    fn task(&self) -> impl FnOnce() + Send {
        let borrower = Borrower(self);
        move || {
            let borrower = borrower;
            borrower.0.runs.fetch_add(1, SeqCst);
        }
    }

    fn runs_and_drops(&self) -> (usize, usize) {
        (self.runs.load(SeqCst), self.drops.load(SeqCst))
    }
}

fn panic_of<T>(f: impl FnOnce() -> T) -> &'static str {
    *catch_unwind(AssertUnwindSafe(f)).err().expect("it did not panic").downcast().unwrap()
}

#[test]
fn tasks_borrow_and_no_queue_or_policy_loses_one() {
    for queue in EVERY_QUEUE {
        let pool = fixed(3).queue(queue).rejection(Rejection::Discard).build().unwrap();
        let mut rows = vec![0; 600];
        pool.scope(|s| rows.iter_mut().zip(0..).for_each(|(row, n)| s.task("fill").execute(move || *row = n))).unwrap();
        let stats = pool.stats();
        assert_eq!(rows, Vec::from_iter(0..600));
        assert_eq!((stats.succeeded, stats.rejected, stats.task("fill").unwrap().accepted), (600, 0, 600));
    }
}

#[test]
fn a_handle_gives_a_borrowed_value_or_a_panic() {
    let (pool, text) = (fixed(2).build().unwrap(), String::from("two words"));
    let joined = pool.scope(|s| (s.submit(|| &text[..3]).join(), s.submit(|| panic_quietly("bug")).join()));
    let (Ok("two"), Err(JoinError::Panicked(panic))) = joined.unwrap() else { panic!("the wrong results") };
    assert_eq!(panic.message(), "bug");
}

#[test]
fn a_value_that_nobody_joins_is_dropped_before_the_end() {
    let (pool, probe) = (fixed(2).build().unwrap(), Probe::default());
    pool.scope(|s| (0..100).for_each(|_| drop(s.submit(|| Borrower(&probe))))).unwrap();
    assert_eq!(probe.runs_and_drops(), (0, 100));
}

#[test]
fn a_tasks_panic_is_resumed_after_the_others_have_run() {
    let (pool, probe) = (fixed(2).build().unwrap(), Probe::default());
    let scope = || {
        pool.scope(|s| {
            s.execute(|| panic_quietly("bug"));
            (0..50).for_each(|_| s.execute(probe.task()));
        })
    };
    assert_eq!((panic_of(scope), probe.runs_and_drops(), pool.stats().panicked), ("bug", (50, 50), 1));
}

#[test]
fn a_panic_of_the_body_waits_for_the_tasks() {
    let (pool, probe) = (fixed(1).build().unwrap(), Probe::default());
    let gate = occupy(&pool);
    let scope = || {
        pool.scope(|s| {
            (0..500).for_each(|_| s.execute(probe.task()));
            gate.open();
            panic_quietly("body");
        })
    };
    assert_eq!((panic_of(scope), probe.runs_and_drops()), ("body", (500, 500)));
}

#[test]
fn a_pool_that_is_shut_down_drops_the_closures_and_says_so() {
    let (pool, probe) = (fixed(1).build().unwrap(), Probe::default());
    pool.shutdown();
    let error = pool.scope(|s| (0..3).for_each(|_| s.execute(probe.task()))).unwrap_err();
    assert_eq!((error.unrun, error.refusal, probe.runs_and_drops()), (3, Some(RejectReason::Shutdown), (0, 3)));
    assert!(error.to_string().starts_with("3 of the scope's tasks never ran"), "{error}");
}

#[test]
fn shutdown_ends_a_wait_for_room() {
    let (pool, probe) = (fixed(1).queue(Queue::Handoff).build().unwrap(), Probe::default());
    let gate = occupy(&pool);
    thread::scope(|threads| {
        let scope = threads.spawn(|| pool.scope(|s| s.execute(probe.task())));
        eventually("it waits", || pool.stats().blocked_submitters == 1);
        pool.shutdown();
        assert_eq!(scope.join().unwrap().unwrap_err().unrun, 1);
    });
    assert_eq!(probe.runs_and_drops(), (0, 1));
    gate.open();
}

#[test]
fn a_task_that_shutdown_now_hands_out_is_empty_after_the_scope() {
    let (pool, probe, mut drained) = (fixed(1).build().unwrap(), Box::<Probe>::default(), Vec::new());
    let gate = occupy(&pool);
    let result = pool.scope(|s| {
        (0..4).for_each(|_| s.execute(probe.task()));
        drained = pool.shutdown_now();
    });
    assert_eq!((result.unwrap_err().first, drained.len(), probe.runs_and_drops()), (JoinError::Drained, 4, (0, 4)));
    drop(probe);
    drained.pop();
    drained.into_iter().for_each(|task| task.run());
    gate.open();
}

#[test]
fn a_task_that_was_handed_out_and_is_running_is_waited_for() {
    let (pool, probe, running) = (fixed(1).build().unwrap(), Probe::default(), Gate::default());
    let gate = occupy(&pool);
    let (send, witnesses) = mailbox();
    let result = pool.scope(|s| {
        s.execute(|| {
            running.pass();
            probe.task()();
        });
        // Its closure is revoked after the first one's would have been, so that opens the gate.
        let opener = OnDrop(|| running.open());
        s.execute(move || drop(opener));
        let mut drained = pool.shutdown_now();
        let first = drained.remove(0);
        send((thread::spawn(|| first.run()), drained));
        running.await_arrivals(1);
    });
    assert_eq!((result.is_err(), probe.runs_and_drops()), (true, (1, 1)));
    witnesses.recv().unwrap().0.join().unwrap();
    gate.open();
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
fn a_task_that_a_handler_keeps_is_empty_after_the_scope() {
    let (pool, probe) = (fixed(1).queue(Queue::Handoff).build().unwrap(), Box::<Probe>::default());
    let (gate, (keep, kept)) = (occupy(&pool), mailbox());
    let handler = Rejection::custom(move |rejected, _| {
        keep(rejected.into_task());
        Ok(())
    });
    let result = pool.task("spill").rejection(handler).scope(|s| s.execute(probe.task()));
    assert_eq!((result.unwrap_err().unrun, probe.runs_and_drops()), (1, (0, 1)));
    drop(probe);
    kept.recv().unwrap().run();
    gate.open();
}

#[test]
fn eviction_and_expiry_drop_the_closure() {
    let (pool, probe) = (fixed(1).queue(Queue::Bounded(1)).build().unwrap(), Probe::default());
    let gate = occupy(&pool);
    let expired = pool.scope(|s| s.task("stale").queue_timeout(Duration::from_millis(1)).execute(probe.task()));
    assert_eq!((expired.unwrap_err().first, probe.runs_and_drops()), (JoinError::Expired, (0, 1)));
    let evicted = pool.scope(|s| {
        s.execute(probe.task());
        pool.task("newer").rejection(Rejection::DiscardOldest).execute(|| ()).unwrap();
    });
    assert_eq!((evicted.unwrap_err().first, probe.runs_and_drops()), (JoinError::Evicted, (0, 2)));
    gate.open();
}

#[test]
fn a_destructor_that_panics_does_not_end_the_scope_early() {
    let (pool, probe) = (fixed(1).build().unwrap(), Probe::default());
    let (gate, mut drained) = (occupy(&pool), Vec::new());
    let result = pool.scope(|s| {
        let bomb = OnDrop(|| panic_quietly("destructor"));
        s.execute(move || drop(bomb));
        s.execute(probe.task());
        drained = pool.shutdown_now();
    });
    assert_eq!((result.unwrap_err().unrun, probe.runs_and_drops(), pool.stats().callback_panics), (2, (0, 1), 1));
    gate.open();
}

fn sum(pool: &ThreadPool, numbers: &[u64]) -> u64 {
    if let [only] = numbers {
        return *only;
    }
    let ((left, right), mut first) = (numbers.split_at(numbers.len() / 2), 0);
    let second = pool.scope(|s| {
        s.execute(|| first = sum(pool, left));
        s.submit(|| sum(pool, right)).join().unwrap()
    });
    second.unwrap() + first
}

fn branch<'scope>(s: &'scope Scope<'scope, '_>, depth: u32, probe: &'scope Probe) {
    probe.task()();
    (0..2 * depth.min(1)).for_each(|_| s.execute(move || branch(s, depth - 1, probe)));
}

#[test]
fn scopes_nest_and_tasks_start_tasks_on_any_pool() {
    for (threads, queue) in [1, 2, 4].into_iter().flat_map(|threads| EVERY_QUEUE.map(|queue| (threads, queue))) {
        let pool = fixed(threads).queue(queue).build().unwrap();
        let grow = |pool: &ThreadPool| {
            let probe = Probe::default();
            pool.scope(|s| branch(s, 6, &probe)).unwrap();
            (probe.runs_and_drops().0, sum(pool, &Vec::from_iter(1..=64)))
        };
        assert_eq!((inside(&pool, grow), grow(&pool)), ((127, 2080), (127, 2080)));
        let stats = at_rest(&pool);
        assert_eq!((stats.succeeded, stats.rejected, stats.queued), (1 + 4 * 126, 0, 0));
    }
}

#[test]
fn a_waiting_worker_runs_only_its_own_tasks_and_keeps_their_keys_order() {
    let pool = fixed(1).build().unwrap();
    let (order, was_foreign_run) = inside(&pool, |pool| {
        let (foreign, order) = (pool.submit(|| ()).unwrap(), Mutex::new(Vec::new()));
        let log = |n| {
            let order = &order;
            move || order.lock().unwrap().push(n)
        };
        let joined = pool.task("append").key("log").scope(|s| {
            let handles = Vec::from_iter((0..5).map(|n| s.submit(log(n))));
            handles.into_iter().rev().try_for_each(|handle| handle.join())
        });
        assert_eq!(joined.unwrap(), Ok(()));
        (order.into_inner().unwrap(), foreign.is_finished())
    });
    assert_eq!((order, was_foreign_run), (vec![0, 1, 2, 3, 4], false));
}

#[test]
fn the_timeout_of_a_task_on_a_waiting_worker_interrupts_it_alone() {
    for queue in EVERY_QUEUE {
        let pool = fixed(1).queue(queue).build().unwrap();
        let interrupted = inside(&pool, |pool| {
            let impatient = pool.task("sleep").run_timeout(Duration::from_millis(1));
            let slept = impatient.scope(|s| s.submit(|| current::sleep(2 * GUARD)).join()).unwrap().unwrap();
            (slept.is_err(), current::is_interrupted())
        });
        let stats = at_rest(&pool);
        assert_eq!((interrupted, stats.interrupted, stats.expired), ((true, false), 1, 0));
    }
}

//! Attribution, in cases that a real runtime cannot be made to give on demand. `tests/watch` has the rest.

use std::time::Duration;

use super::{Flavor, Look, Role, SeenThread, Suspicion};
use crate::raw::{Activity, FutexKind, Timeout};
use crate::snapshot::WorkerSample;
use crate::stacks::Stack;

const SECOND: Duration = Duration::from_secs(1);
const CONDVAR: Activity = Activity::Futex { address: 8, kind: FutexKind::Other, timeout: Timeout::Unknown };
const SETTLED: Flavor = Flavor::MultiThread { is_known: true, has_moved: false };
const MOVED: Flavor = Flavor::MultiThread { is_known: true, has_moved: true };

/// It ran a ping long ago, and has been in `activity` for `seconds`.
fn thread(worker: u64, activity: Activity, seconds: u32) -> SeenThread {
    let sample = WorkerSample { worker, activity: Some(activity), ..WorkerSample::default() };
    SeenThread { sample, since_ping: Some(60 * SECOND), still_for: seconds * SECOND, ..SeenThread::default() }
}

fn computing(worker: u64, cpu: Duration) -> SeenThread {
    SeenThread { suspicion: Suspicion { time: 4 * SECOND, cpu }, ..thread(worker, Activity::Runnable, 0) }
}

fn unknown(thread: SeenThread) -> SeenThread {
    SeenThread { since_ping: None, ..thread }
}

/// One worker is not parked, and has shown no progress for five seconds.
fn stuck(flavor: Flavor, threads: Vec<SeenThread>) -> Look {
    Look {
        flavor,
        unparked: 1,
        unchanged_at_most: 5 * SECOND,
        stuck: vec![5 * SECOND],
        unanswered: Duration::ZERO,
        threads,
        is_partial: false,
        is_blind: false,
        call: None,
        has_stacks: true,
    }
}

/// One worker is not parked, and has just made progress.
fn moving(flavor: Flavor, threads: Vec<SeenThread>) -> Look {
    Look { stuck: Vec::new(), unchanged_at_most: SECOND / 4, ..stuck(flavor, threads) }
}

fn verdict(look: &Look) -> (usize, Vec<u64>) {
    let blocked = look.blocked();
    (blocked.count, blocked.threads.iter().map(|thread| thread.worker).collect())
}

#[test]
fn a_stuck_worker_is_put_down_to_the_thread_that_fits_even_where_no_stack_tells() {
    use Activity::Sleeping;
    let answering = SeenThread { since_ping: Some(SECOND / 4), ..thread(2, CONDVAR, 0) };
    let polling = SeenThread { role: Some(Role::Poll), ..unknown(thread(2, Sleeping, 5)) };
    let table = [
        ("beside one that has long been parked", SETTLED, vec![thread(1, CONDVAR, 5), thread(2, CONDVAR, 9)], vec![1]),
        ("beside one that takes the pings", SETTLED, vec![thread(1, CONDVAR, 5), answering], vec![1]),
        ("beside a busy one", SETTLED, vec![thread(1, Sleeping, 5), computing(2, 4 * SECOND)], vec![1]),
        ("beside an older block_in_place", MOVED, vec![thread(1, Sleeping, 9), polling.clone()], vec![2]),
        ("beside another runtime's", SETTLED, vec![thread(1, Sleeping, 5), polling], vec![1]),
        ("beside a blocking job", MOVED, vec![thread(1, Sleeping, 5), unknown(thread(2, Sleeping, 5))], vec![1]),
        ("two that fit", MOVED, vec![thread(1, Sleeping, 5), thread(2, Sleeping, 5)], vec![1, 2]),
        ("it computes", SETTLED, vec![computing(1, SECOND)], vec![1]),
        ("it computes beside a job", MOVED, vec![thread(2, Sleeping, 0), computing(1, SECOND)], vec![1]),
        ("it polls beside a parked one", SETTLED, vec![thread(2, CONDVAR, 5), computing(1, SECOND / 5)], vec![]),
        ("it gets no core", SETTLED, vec![computing(1, SECOND / 5)], vec![]),
    ];
    for (case, flavor, threads, blamed) in table {
        assert_eq!(verdict(&stuck(flavor, threads)), (blamed.len().min(1), blamed), "{case}");
    }
}

#[test]
fn a_sleeping_thread_is_not_a_blocked_worker_if_a_running_one_could_be_that_worker() {
    let (asleep, running) = (thread(1, Activity::Sleeping, 0), thread(2, Activity::Runnable, 0));
    assert_eq!(verdict(&moving(SETTLED, vec![asleep.clone()])), (1, vec![1]));
    assert_eq!(verdict(&moving(MOVED, vec![asleep.clone(), running.clone()])), (0, vec![]));
    assert_eq!(verdict(&moving(SETTLED, vec![asleep.clone(), unknown(running.clone())])), (0, vec![]));
    assert_eq!(verdict(&Look { is_partial: true, ..moving(SETTLED, vec![asleep.clone()]) }), (0, vec![]));
    // Unless it has just shown that it is the worker.
    let answered = SeenThread { since_ping: Some(SECOND / 4), ..asleep };
    assert_eq!(verdict(&moving(SETTLED, vec![answered, unknown(running)])), (1, vec![1]));
}

#[test]
fn with_no_stack_a_current_thread_runtime_is_blamed_only_if_it_seems_driven() {
    for (has_been_left, seems_driven, count) in [(false, true, 1), (false, false, 0), (true, true, 0)] {
        let look = stuck(Flavor::CurrentThread { has_been_left, seems_driven }, vec![thread(1, Activity::Sleeping, 5)]);
        assert_eq!(look.blocked().count, count);
        assert_eq!(Look { is_blind: true, threads: Vec::new(), ..look }.blocked().count, count);
    }
}

#[test]
fn where_the_os_tells_nothing_the_counters_take_three_seconds() {
    let blind = |ages: &[u32]| {
        let stuck_for = ages.iter().map(|age| *age * SECOND).collect();
        Look { is_blind: true, stuck: stuck_for, ..stuck(SETTLED, Vec::new()) }.blocked().count
    };
    assert_eq!([blind(&[2]), blind(&[3]), blind(&[9, 4, 1])], [0, 1, 2]);
}

#[test]
fn a_stack_tells_what_its_thread_is_to_tokio() {
    const POLL: &str = "tokio::runtime::task::raw::poll";
    const WORKER: &str = "tokio::runtime::scheduler::multi_thread::worker::Context::run";
    const IN_PLACE: &str = "tokio::runtime::scheduler::multi_thread::worker::block_in_place";
    const DRIVER: [&str; 3] = ["epoll_wait", "mio::poll::Poll::poll", "tokio::runtime::io::driver::Driver::turn"];
    let table: [(&[&str], _); 9] = [
        (&["recv", "app::fetch", POLL, WORKER, POLL], Role::Poll),
        (&["std::thread::sleep", POLL, WORKER, POLL], Role::Poll),
        (&["recv", "app::fetch", IN_PLACE, POLL, WORKER, POLL], Role::InPlace),
        (&[DRIVER[0], DRIVER[1], DRIVER[2], WORKER, POLL], Role::Idle),
        (&["recv", "app::fetch", POLL], Role::Job),
        (&[DRIVER[0], DRIVER[1], DRIVER[2], "postgres::Client::query", "app::find", POLL], Role::Job),
        (&["syscall", "tokio::runtime::blocking::pool::Inner::run"], Role::Idle),
        (&["recv", "app::fetch", POLL, "app::main"], Role::BlockOn),
        (&["std::thread::sleep", "app::main"], Role::Outside),
    ];
    for (functions, role) in table {
        assert_eq!(Role::of(&Stack::of_functions(functions)), Some(role), "{functions:?}");
    }
}

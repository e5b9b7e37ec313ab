//! Stacks, locks, tasks that hang by themselves, pauses, and sizes that would not help.

use std::sync::Arc;

use super::causes::{
    assert_cause, assert_quiet, at_one_lock, futex, in_a_read, on_its_own_word, order, plain, runnable,
};
use super::pool::{HUNG, MS, Simulated, Tasks, tasks};
use crate::config::Growth;
use crate::event::EventKind;
use crate::label::FindingCode::*;
use crate::raw::{Activity, Call, FutexKind, Io, Target, Timeout};
use crate::snapshot::{MachineLoad, WorkerSample};

const SEND: &[&str] = &["syscall", "std::thread::park", "reqwest::RequestBuilder::send", "app::charge_card"];

fn hung(seen: fn(usize) -> Option<Activity>) -> Tasks {
    Tasks { seen, ..order(10, HUNG) }
}

fn text(pool: &Simulated) -> String {
    Vec::from_iter(pool.findings().iter().map(ToString::to_string)).join("\n")
}

#[test]
fn a_stall_names_its_function_from_its_first_event_and_its_episode_keeps_the_stacks() {
    let mut pool = plain(order(10, 10), Tasks { stack: |_| SEND, ..hung(on_its_own_word) });
    let headline = "charge_card > reqwest::RequestBuilder::send";
    assert_cause(&pool, Stalled, &format!("4 of 4 workers have waited 6s in {headline}."), None);
    let names_it = |event: &EventKind| matches!(event, EventKind::FindingBegan { code: Stalled, summary, .. } if summary.contains(headline));
    assert!(pool.events.iter().any(names_it), "{:#?}", pool.events);

    let kept = &pool.play(15, &[order(10, 10)]).tracker.episodes.list()[0].findings[0];
    assert!(matches!(&kept.stacks[..], [stack] if stack.count == 4 && stack.headline == headline), "{kept}");
    assert_eq!(pool.tracker.past.stack_rounds().count(), 0);
}

#[test]
fn a_healthy_pool_reads_no_stack_even_after_a_brief_backlog() {
    let mut pool = Simulated::new(4, |_| ());
    pool.play(20, &[order(10, 20), Tasks { batch: 60, ..tasks("report", 5_000, 20) }]);
    assert_quiet(&pool);
    assert_eq!(pool.stack_readings, 0);
}

#[test]
fn a_slowdown_says_where_the_added_time_goes() {
    let slow = Tasks { seen: in_a_read, stack: |_| SEND, ..order(10, 100) };
    let words = "they wait in charge_card > reqwest::RequestBuilder::send, in a read from 10.0.0.7:5432";
    assert_eq!(assert_cause(&plain(order(10, 10), slow), TasksSlowed, words, Some(13)).stacks[0].count, 4);
}

#[test]
fn workers_at_two_locks_that_lie_side_by_side_are_a_likely_deadlock() {
    let two = |place| futex(if place == 0 { 0x1000 } else { 0x1008 }, FutexKind::Lock);
    let finding = assert_cause(&plain(order(10, 10), hung(two)), Stalled, "2 different locks", None);
    assert!(finding.summary.contains("likely deadlock: 3 at lock 2; 1 at lock 1"), "{finding}");

    let both_words = |place| futex(if place == 0 { 0x1000 } else { 0x1004 }, FutexKind::Lock);
    assert_cause(&plain(order(10, 10), hung(both_words)), Stalled, "waited 6s at one lock.", None);
    let answers = |place| futex(if place < 2 { 0x1000 } else { 0x2000 }, FutexKind::Other);
    assert!(!text(&plain(order(10, 10), hung(answers))).contains("deadlock"));
    // Whoever holds the first is reading, and whoever holds the second waits for the first.
    let chain =
        |place: usize| if place == 0 { in_a_read(0) } else { futex(0x1000 * place.min(2) as u64, FutexKind::Lock) };
    let chain = text(&plain(order(10, 10), hung(chain)));
    assert!(
        !chain.contains("deadlock") && !chain.contains("likely holder") && chain.contains("1 in a read from"),
        "{chain}"
    );
}

#[test]
fn only_a_thread_with_a_guard_for_that_lock_is_named() {
    let with_a_guard_for = |lock| {
        let mut pool = Simulated::new(4, |_| ());
        let (activity, points_to) = (in_a_read(0), vec![lock]);
        pool.outsiders = vec![WorkerSample { thread: "backup".into(), activity, points_to, ..Default::default() }];
        let one_reads = |place| if place == 0 { in_a_read(0) } else { futex(0x1000, FutexKind::Lock) };
        text(pool.play(5, &[order(10, 10)]).play(6, &[hung(one_reads)]))
    };
    let named = with_a_guard_for(0x1000);
    assert!(named.contains("the likely holder of the lock is the thread \"backup\", in a read from"), "{named}");
    assert!(!with_a_guard_for(0x2000).contains("likely holder"));
}

#[test]
fn a_task_that_only_runs_beside_the_waiters_is_no_holder() {
    let bystander = |batch| Tasks { batch, seen: in_a_read, ..tasks("follow", 1_000, HUNG) };
    let waiting = |run| Tasks { is_serial: true, seen: |_| futex(0x1000, FutexKind::Lock), ..order(10, run) };
    for (run, code) in [(HUNG, Stalled), (20, Contended)] {
        let mut pool = Simulated::new(4, |_| ());
        pool.play(1, &[bystander(1), order(10, 2)]).play(5, &[bystander(0), order(10, 2)]);
        let finding = pool.play(6, &[bystander(0), waiting(run)]).findings().remove(0);
        assert!(finding.code == code && !finding.to_string().contains("likely holder"), "{finding}");
        assert_eq!(finding.culprits[0].name, "order");
    }
    let convoy = plain(order(10, 2), Tasks { is_serial: true, seen: at_one_lock, ..order(10, 20) });
    assert_cause(&convoy, Contended, "the likely holders are \"order\" tasks, in a timed sleep", None);
}

#[test]
fn the_last_tasks_to_finish_before_a_stall_did_not_take_turns() {
    let mut pool = Simulated::new(4, |config| config.wait_target = 10 * MS);
    let at_the_lock = Tasks { gap: 1, run: 5, ..hung(|_| futex(0x1000, FutexKind::Lock)) };
    pool.play_millis(50, std::slice::from_ref(&at_the_lock)).play(6, &[Tasks { run: HUNG, ..at_the_lock }]);
    assert_cause(&pool, Stalled, "at one lock", None);
}

#[test]
fn a_condition_variable_that_nobody_holds_is_no_contention() {
    let shared = Tasks { seen: |_| futex(0x1000, FutexKind::Other), ..order(10, 100) };
    assert_cause(&plain(order(10, 10), shared), TasksSlowed, "a condition variable", Some(13));
}

/// Of eight workers, `count` are in tasks that never end, while others of their name go on.
fn some_hang(count: u32, seen: fn(usize) -> Option<Activity>, seconds: u32) -> Simulated {
    let mut pool = Simulated::new(8, |_| ());
    let usual = Tasks { seen, ..order(20, 10) };
    pool.play(5, &[order(20, 10)]).play(1, &[Tasks { gap: 1_000, batch: count, ..usual.clone() }]);
    pool.make_runs_endless().play(seconds, &[usual]);
    pool
}

#[test]
fn a_few_tasks_that_hang_are_stuck_and_no_slowdown_of_the_rest() {
    let words = "6 \"order\" tasks have waited at least 7s in a read from 10.0.0.7:5432, which has no timeout. That is far \
                 past their usual 10ms.";
    assert_cause(&some_hang(6, in_a_read, 7), StuckTask, words, None);
    assert_cause(&some_hang(1, runnable, 7), StuckTask, "Look for a loop", None);
    assert_quiet(&some_hang(6, in_a_read, 4));
}

#[test]
fn a_stall_lasts_while_most_of_its_tasks_hang_and_the_last_of_them_is_stuck() {
    let mut pool = plain(order(10, 10), hung(in_a_read));
    pool.make_runs_endless().release(1).play(20, &[order(20, 10)]);
    assert_cause(&pool, Stalled, "3 of 4 workers have waited 26s", None);
    pool.release(2).play(10, &[order(20, 10)]);
    assert_eq!(Vec::from_iter(pool.findings().iter().map(|finding| finding.code)), [StuckTask]);
    assert!(matches!(&pool.tracker.episodes.list()[..], [open] if open.end.is_none()));
    assert_eq!(pool.release(1).play(10, &[order(20, 10)]).findings(), []);
}

#[test]
fn tasks_that_run_for_good_do_not_keep_a_stall_going() {
    let mut pool = Simulated::new(4, |config| config.stuck_after = 3_600_000 * MS);
    let with = |batch, run| [Tasks { batch, seen: in_a_read, ..tasks("consume", 1_000, HUNG) }, order(20, run)];
    pool.play(1, &with(2, 10)).play(10, &with(0, 10)).play(6, &with(0, HUNG));
    assert_eq!(pool.findings()[0].code, Stalled);
    assert_eq!(pool.play(10, &with(0, 10)).findings(), []);
}

#[test]
fn timeouts_that_come_in_waves_are_failures_and_are_quoted() {
    let mut pool = Simulated::new(8, |_| ());
    pool.play(5, &[order(20, 10)]).play(11, &[Tasks { failing: 1, ..order(20, 10_000) }]);
    for _ in 0..30 {
        let text = text(pool.play(1, &[Tasks { failing: 1, ..order(20, 10_000) }]));
        assert!(text.contains("tasks_failing: 100%") && text.contains("a consequence"), "{text}");
        assert!(pool.findings()[0].to_string().contains("the latest failure of \"order\""), "{text}");
        assert!(pool.findings().iter().all(|finding| finding.suggested_threads.is_none()), "{text}");
    }
}

#[test]
fn a_pause_of_the_process_is_nobodys_fault_and_hides_no_later_one() {
    for run in [40, 2_000] {
        let mut pool = Simulated::new(8, |config| (config.growth, config.max_threads) = (Growth::Adaptive, 64));
        let load = [order(run / 4, run)];
        assert_quiet(pool.play(30, &load).pause(70).play(20, &load));
        let usual = pool.tracker.past.usual("order").unwrap().run.unwrap() * 1e3;
        assert!(pool.steps.is_empty() && (usual / f64::from(run) - 1.0).abs() < 0.05, "{usual} {:?}", pool.steps);
    }
    let mut pool = plain(order(10, 10), hung(in_a_read));
    assert_cause(pool.pause(60).play(2, &[hung(in_a_read)]), Stalled, "waited 8s", None);
}

#[test]
fn no_size_is_suggested_for_a_service_that_is_at_its_limit() {
    let serial = |gap, run| Tasks { is_serial: true, seen: in_a_read, ..order(gap, run) };
    let sizes = |pool: &Simulated| {
        let kept = pool.tracker.episodes.list().remove(0).findings;
        Vec::from_iter(pool.findings().iter().chain(&kept).filter_map(|finding| finding.suggested_threads))
    };
    let surge = plain(serial(40, 20), serial(8, 20));
    assert!(sizes(&surge).is_empty(), "{}", text(&surge));

    let mut resized = plain(order(10, 2), serial(10, 20));
    resized.pool.size = 12;
    assert!(text(resized.play(8, &[serial(10, 20)])).contains("no size is suggested"), "{}", text(&resized));

    assert!(sizes(&resized).is_empty(), "its episode must not keep the size that did not help");

    let giving_up_in_silence =
        Simulated::new(4, |_| ()).play(5, &[order(20, 10)]).play(12, &[order(20, 5_000)]).findings();
    assert!(
        giving_up_in_silence.iter().all(|finding| finding.suggested_threads.is_none()),
        "{giving_up_in_silence:#?}"
    );

    let in_sqlite = Tasks { stack: |_| &["nanosleep", "rusqlite::Connection::execute", "app::save"], ..order(10, 100) };
    assert_cause(&plain(order(10, 10), in_sqlite), TasksSlowed, "a library is sleeping between tries", None);

    fn local(_: usize) -> Option<Activity> {
        let target = Target::Peer("127.0.0.1:5432".into());
        Some(Activity::Io(Arc::new(Io { call: Call::Poll, target, timeout: Timeout::Never })))
    }
    let table = [
        ([0.1, 1.0], local as fn(_) -> _, None),
        ([0.1, 0.5], local, Some(13)),
        ([1.0, 1.0], local, Some(13)),
        ([0.1, 1.0], in_a_read, Some(13)),
    ];
    for (busy, seen, size) in table {
        let (mut pool, [calm, fault]) =
            (Simulated::new(4, |_| ()), busy.map(|busy| MachineLoad { busy, runnable: 4.0 }));
        pool.machine = Some(calm);
        pool.play(5, &[order(10, 10)]).machine = Some(fault);
        assert_cause(pool.play(6, &[Tasks { seen, ..order(10, 100) }]), TasksSlowed, "", size);
    }
}

#[test]
fn a_size_for_slowed_tasks_waits_for_the_signs_and_is_put_as_an_experiment() {
    let (mut pool, slow) = (Simulated::new(4, |_| ()), [order(10, 100)]);
    pool.play(5, &[order(10, 10)]).play(3, &slow);
    assert_cause(&pool, TasksSlowed, "it is too early to tell whether more threads would help", None);
    let words = "to 13. That is an experiment: undo it unless clearly more than 40 tasks then finish a second.";
    assert_cause(pool.play(2, &slow), TasksSlowed, words, Some(13));
}

#[test]
fn an_episode_has_one_size_and_goes_by_what_lasted() {
    let mut pool = plain(order(10, 10), order(10, 100));
    pool.play(60, &[order(10, 200)]).play(4, &[order(10, HUNG)]).play(20, &[order(10, 10)]);
    let findings = pool.tracker.episodes.list().remove(0).findings;
    assert_eq!(Vec::from_iter(findings.iter().map(|finding| finding.code)), [TasksSlowed, SaturatedBlocked, Stalled]);
    let sizes = Vec::from_iter(findings.iter().map(|finding| finding.suggested_threads));
    assert!(matches!(sizes[..], [Some(first @ 25..=26), Some(second), None] if first == second), "{sizes:?}");
}

#[test]
fn a_surge_that_is_over_does_not_say_that_the_pool_is_too_small() {
    let mut pool = Simulated::new(4, |config| config.queue = crate::Queue::Unbounded);
    pool.play(5, &[order(100, 100)]).play(3, &[order(5, 100)]).play(8, &[order(100, 100)]);
    let text = text(&pool);
    assert!(
        text.starts_with("saturated_blocked: The pool is working off a backlog") && !text.contains("size"),
        "{text}"
    );
}

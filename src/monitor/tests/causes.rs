//! For each cause, histories that have it and histories that nearly do.

use std::sync::Arc;

use super::pool::{HUNG, MS, OWN_WORD, Simulated, Tasks, tasks};
use crate::config::{Config, Queue, Rejection};
use crate::diagnosis::Finding;
use crate::label::FindingCode::{self, *};
use crate::raw::{Activity, Call, Cores, FutexKind, Io, Target, Timeout};

pub(super) fn in_a_read(_: usize) -> Option<Activity> {
    let target = Target::Peer("10.0.0.7:5432".into());
    Some(Activity::Io(Arc::new(Io { call: Call::Read, target, timeout: Timeout::Never })))
}

pub(super) fn futex(address: u64, kind: FutexKind) -> Option<Activity> {
    Some(Activity::Futex { address, kind, timeout: Timeout::Unknown })
}

pub(super) fn at_one_lock(place: usize) -> Option<Activity> {
    if place == 0 { Some(Activity::Sleeping) } else { futex(0x1000, FutexKind::Lock) }
}

pub(super) fn on_its_own_word(_: usize) -> Option<Activity> {
    futex(OWN_WORD, FutexKind::Other)
}

pub(super) fn runnable(_: usize) -> Option<Activity> {
    Some(Activity::Runnable)
}

/// Five seconds of `calm` on four threads, and then six of `fault`.
fn incident(configure: fn(&mut Config), calm: &[Tasks], fault: &[Tasks]) -> Simulated {
    let mut pool = Simulated::new(4, configure);
    pool.play(5, calm).play(6, fault);
    pool
}

pub(super) fn plain(calm: Tasks, fault: Tasks) -> Simulated {
    incident(|_| (), &[calm], &[fault])
}

/// That `code` is the only cause there has been, says `words`, and comes with `size` in every finding that has one.
#[track_caller]
pub(super) fn assert_cause(pool: &Simulated, code: FindingCode, words: &str, size: Option<usize>) -> Finding {
    let findings = pool.findings();
    assert_eq!(pool.causes_so_far(), [code], "{findings:#?}");
    assert!(findings[0].code == code && findings[0].to_string().contains(words), "no {words:?} in {findings:#?}");
    let mut sizes: Vec<_> = findings.iter().filter_map(|finding| finding.suggested_threads).collect();
    sizes.dedup();
    assert_eq!(sizes, Vec::from_iter(size), "{findings:#?}");
    findings[0].clone()
}

#[track_caller]
pub(super) fn assert_quiet(pool: &Simulated) {
    assert_eq!((&pool.events[..], &pool.tracker.episodes.list()[..]), (&[][..], &[][..]));
}

pub(super) fn order(gap: u32, run: u32) -> Tasks {
    tasks("order", gap, run)
}

#[test]
fn stalled() {
    let hung = |seen| Tasks { seen, ..order(10, HUNG) };
    let words = "4 of 4 workers have waited 6s in a read from 10.0.0.7:5432, which has no timeout";
    let mut pool = plain(order(10, 10), hung(in_a_read));
    assert_cause(&pool, Stalled, words, None);
    assert_eq!(pool.play(10, &[order(10, 10)]).causes_so_far(), [Stalled], "its end is no slowdown");

    assert_cause(&plain(order(10, 10), hung(at_one_lock)), Stalled, "3 at one lock", None);
    assert_cause(&plain(order(10, 10), hung(|_| None)), Stalled, "with 4 of 4 workers busy.", None);
    assert_cause(&plain(order(10, 10), Tasks { cpu: 1.0, ..hung(runnable) }), Stalled, "have computed", None);
    let batch = incident(|config| config.expect_backlog = true, &[order(10, 10)], &[hung(in_a_read)]);
    assert_eq!(batch.findings()[0].code, Stalled);
    assert_quiet(Simulated::new(4, |_| ()).play(60, &[Tasks { batch: 4, ..order(9_000, 8_000) }]));
}

#[test]
fn a_stall_begins_only_once_its_stacks_are_read() {
    let (mut pool, hung) = (Simulated::new(4, |_| ()), [order(10, HUNG)]);
    pool.tracker.stacks_read_for = Some(Vec::new());
    assert_eq!(pool.play(5, &[order(10, 10)]).play(6, &hung).findings(), []);
    pool.tracker.stacks_read_for = Some(vec![Stalled]);
    assert_eq!(pool.play_millis(250, &hung).causes_so_far(), [Stalled]);
}

#[test]
fn tasks_that_run_for_good_beside_others_of_their_name_are_no_stall_and_no_slowdown() {
    let mut pool = Simulated::new(8, |config| config.stuck_after = 600_000 * MS);
    pool.play(1, &[order(300, HUNG)]).make_runs_endless();
    assert_quiet(pool.play(10, &[order(50, 5)]).play(30, &[order(600, 5)]).play(30, &[order(9_000, 5)]));
}

#[test]
fn contended() {
    let convoy = |seen| plain(order(10, 2), Tasks { is_serial: true, seen, ..order(10, 20) });
    assert_cause(&convoy(at_one_lock), Contended, "75% of their time", None);
    let private = convoy(|place| if place == 0 { in_a_read(0) } else { on_its_own_word(place) }).findings();
    assert!(private[0].code == Contended && private[0].to_string().contains("only 1 can hold"), "{private:#?}");
    assert!(private[0].evidence[0].contains("10.0.0.7:5432"), "{private:#?}");
    // Each waits for an answer of its own.
    assert_cause(&convoy(on_its_own_word), TasksSlowed, "a channel or a lock", Some(11));
    assert_quiet(&plain(order(10, 2), Tasks { is_serial: true, seen: at_one_lock, ..order(10, 8) }));
}

#[test]
fn a_slowdown_and_a_surge_that_end_at_the_same_figures_are_told_apart() {
    let end = Tasks { seen: in_a_read, ..order(10, 100) };
    let words = "run for 100ms, 10 times their usual 10ms: they wait in a read from 10.0.0.7:5432";
    assert_cause(&plain(order(10, 10), end.clone()), TasksSlowed, words, Some(13));
    assert_cause(
        &plain(order(100, 100), end.clone()),
        LoadSurged,
        "100 \"order\" tasks arrive a second, 10 times",
        Some(13),
    );
    assert_eq!(plain(order(30, 30), end).causes_so_far(), [TasksSlowed, LoadSurged]);
    assert_cause(&plain(order(30, 100), order(20, 100)), LoadSurged, "1.5 times", Some(8));
    assert_quiet(&plain(order(50, 10), order(10, 30)));
    let unbounded = incident(|config| config.queue = Queue::Unbounded, &[order(100, 100)], &[order(10, 100)]);
    assert_cause(&unbounded, LoadSurged, "work for 10 threads", Some(20));
}

#[test]
fn the_name_that_slowed_is_blamed_and_not_the_one_that_fills_the_queue() {
    let with_invoices = |run| [order(10, 5), tasks("invoice", 200, run)];
    let pool = incident(|_| (), &with_invoices(10), &with_invoices(1_500));
    let finding = assert_cause(&pool, TasksSlowed, r#"limit_running("invoice", 3)"#, Some(10));
    assert_eq!(Vec::from_iter(finding.culprits.iter().map(|culprit| &culprit.name)), ["invoice"]);
}

#[test]
fn a_ratio_of_tiny_numbers_is_no_slowdown() {
    let mut pool = Simulated::new(4, |_| ());
    pool.play(5, &[order(100, 100), tasks("tiny", 100, 1)]).play(6, &[order(10, 100), tasks("tiny", 100, 20)]);
    assert_cause(&pool, LoadSurged, "order", Some(13));
}

#[test]
fn more_cpu_is_told_from_less() {
    let computing = |run, cpu| Tasks { cpu, seen: runnable, ..order(10, run) };
    assert_cause(&plain(computing(5, 1.0), computing(100, 1.0)), TasksSlowed, "they compute more", None);
    assert_cause(&plain(computing(5, 1.0), computing(100, 0.05)), CpuStarved, "wait for a core 95% of the time", None);

    let mut throttled = Simulated::new(4, |_| ());
    throttled.play(5, &[computing(5, 1.0)]).cores = Cores { count: 4, quota: Some(0.25), is_throttled: true };
    assert_cause(throttled.play(6, &[computing(80, 0.0625)]), CpuStarved, "quota of 0.25 cores", None);

    // Its own workers are in each other's way.
    let mut crowded = Simulated::new(16, |_| ());
    crowded.play(5, &[computing(10, 1.0)]).play(6, &[Tasks { gap: 1, ..computing(40, 0.25) }]);
    assert_cause(&crowded, LoadSurged, "need more CPU than there is", None);
}

#[test]
fn bursts() {
    let with_fan_out = |batch| [order(20, 4), Tasks { batch, ..tasks("search", 2_000, 4) }];
    let pool = incident(|_| (), &with_fan_out(0), &with_fan_out(300));
    assert_eq!(assert_cause(&pool, Bursts, "Bounded(380)", None).culprits[0].name, "search");
    assert_quiet(&incident(|config| config.queue = Queue::Bounded(380), &with_fan_out(0), &with_fan_out(200)));

    let small = |config: &mut Config| config.queue = Queue::Bounded(10);
    assert_cause(
        &incident(small, &[order(90, 3)], &[Tasks { batch: 40, ..order(90, 3) }]),
        Bursts,
        "several times",
        None,
    );

    // The workers pause, and the arrivals are as even as ever.
    let mut pausing = Simulated::new(4, |_| ());
    pausing.play(5, &[order(5, 2)]);
    (0..4).for_each(|_| _ = pausing.play(1, &[order(5, HUNG)]).play(1, &[order(5, 2)]));
    assert_eq!(pausing.causes_so_far(), [TasksSlowed]);
}

#[test]
fn bursts_are_counted_over_a_stated_time() {
    let with_fan_out = |batch| [order(20, 4), Tasks { batch, ..tasks("search", 2_000, 4) }];
    let mut pool = Simulated::new(4, |_| ());
    pool.play(5, &with_fan_out(0)).play(40, &with_fan_out(300));
    assert_cause(&pool, Bursts, "there have been 8 bursts in the last 15s, about 2s apart", None);
}

#[test]
fn work_abandoned() {
    let mut pool = Simulated::new(4, |config| config.queue = Queue::Unbounded);
    pool.play(2, &[order(5, HUNG)]).play(8, &[Tasks { abandoned: 1, ..order(5, 20) }]);
    assert_eq!(pool.causes_so_far(), [WorkAbandoned]);
    assert!(pool.findings()[0].summary.starts_with("100% of the workers' time"));
    assert_quiet(&plain(order(10, 10), Tasks { abandoned: 2, ..order(10, 10) }));
}

#[test]
fn tasks_failing() {
    let failing = |failing| Tasks { failing, ..order(10, 5) };
    let finding = assert_cause(&plain(failing(0), failing(1)), TasksFailing, "100% of", None);
    assert_eq!(
        finding.evidence[..2],
        [r#"the first message, from "order": "the cause""#, r#"the commonest, from "order": "a consequence""#]
    );
    assert_cause(&plain(failing(50), failing(4)), TasksFailing, "where 2% usually do", None);
    assert_cause(&plain(failing(1), failing(1)), TasksFailing, "100% of", None);
    assert_quiet(&plain(failing(4), failing(3)));
    assert_quiet(&plain(failing(0), failing(200)));
}

#[test]
fn thread_churn() {
    let churning = |start_up| {
        let mut pool = Simulated::new(4, |config| config.keep_alive = 200 * MS);
        pool.start_up = start_up;
        pool.play(5, &[Tasks { batch: 4, ..order(150, 5) }]).play(6, &[Tasks { batch: 4, ..order(1_000, 5) }]);
        pool
    };
    assert_cause(&churning(200), ThreadChurn, "Raise keep_alive to 4s", None);
    assert_quiet(&churning(2));
}

#[test]
fn callers_held() {
    let overloaded = |expect_backlog| {
        let mut pool = Simulated::new(4, |config| {
            (config.rejection, config.expect_backlog) = (Rejection::CallerRuns, expect_backlog)
        });
        pool.play(10, &[order(10, 48)]);
        pool
    };
    let findings = overloaded(false).findings();
    assert!(findings[0].code == CallersHeld && findings[0].summary.contains("\"reactor\", for 8"), "{findings:#?}");
    assert_quiet(&overloaded(true));
}

#[test]
fn held_back_is_no_saturation_and_has_no_size() {
    let limit = |config: &mut Config| _ = config.limit_running.insert("order".into(), 2);
    let pool = incident(limit, &[order(100, 100)], &[order(20, 100)]);
    let finding = assert_cause(&pool, HeldBack, "their limit of 2", None);
    assert_eq!(finding.evidence.last().unwrap(), "the pool was 50% busy on average over the last 1s");
    assert_eq!(pool.findings().len(), 1);
    assert_quiet(&incident(limit, &[order(100, 100)], &[order(55, 100)]));
}

#[test]
fn waits_and_evictions_by_design_are_no_incident() {
    let newest_only =
        |config: &mut Config| (config.expect_backlog, config.rejection) = (true, Rejection::DiscardOldest);
    assert_quiet(&incident(newest_only, &[order(100, 50)], &[order(2, 50)]));
    let patient = |config: &mut Config| (config.wait_target, config.queue) = (60_000 * MS, Queue::Unbounded);
    assert_quiet(&incident(patient, &[order(100, 50)], &[order(5, 50)]));
}

#[test]
fn the_size_advised_is_steady_however_long_the_backlog_grows() {
    let mut pool = Simulated::new(2, |config| (config.max_threads, config.queue) = (8, Queue::Unbounded));
    pool.play(2, &[order(40, 200)]);
    for _ in 0..60 {
        let findings = pool.play(1, &[order(40, 200)]).findings();
        assert_eq!(
            Vec::from_iter(findings.iter().map(|found| (found.code, found.suggested_threads))),
            [(NeverGrows, Some(7))]
        );
    }
}

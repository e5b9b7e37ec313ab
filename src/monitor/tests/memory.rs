//! What is remembered: episodes, history and baselines.

use std::time::Duration;

use super::pool::{HUNG, MS, Simulated, tasks};
use crate::config::{Config, Queue, Rejection};
use crate::diagnosis::Tick;
use crate::event::EventKind;
use crate::label::FindingCode::{LoadSurged, SaturatedBlocked, Stalled, TasksSlowed};
use crate::label::Label;
use crate::monitor::history::History;
use crate::snapshot::Snapshot;

const SECOND: Duration = Duration::from_secs(1);

#[test]
fn each_episode_has_its_own_times_causes_and_counts() {
    let mix = |gap, run| [tasks("order", gap, 20), tasks("invoice", 200, run)];
    let rejected = |pool: &Simulated| pool.pool.names.iter().map(|name| name.totals.rejected).sum::<u64>();
    let mut pool = Simulated::new(4, |_| ());
    pool.play(5, &mix(20, 10)).play(8, &mix(20, 2_000)).play(15, &mix(20, 10));
    let rejected_first = rejected(&pool);
    pool.play(6, &mix(2, 10));

    let [first, second] = &pool.tracker.episodes.list()[..] else { panic!("{:#?}", pool.tracker.episodes) };
    let codes = |episode: &crate::Episode| Vec::from_iter(episode.findings.iter().map(|finding| finding.code));
    assert_eq!([codes(first), codes(second)], [[TasksSlowed, SaturatedBlocked], [LoadSurged, SaturatedBlocked]]);
    let lost = |episode: &crate::Episode| episode.lost.iter().map(|lost| lost.rejected).sum::<u64>();
    assert_eq!([lost(first), lost(second)], [rejected_first, rejected(&pool) - rejected_first]);
    assert_eq!([&first.lost[0].task, &first.holders[0].task, &second.holders[0].task], ["order", "invoice", "order"]);
    assert!(first.longest_wait > 2 * SECOND && second.longest_wait < SECOND);

    let lasted = first.end.unwrap().duration_since(first.start).unwrap();
    assert!((7 * SECOND..11 * SECOND).contains(&lasted), "{lasted:?}");
    assert_eq!(second.end, None);
}

#[test]
fn lost_work_is_an_episode_with_no_finding_and_only_the_last_sixteen_are_kept() {
    let mut pool = Simulated::new(4, |_| ());
    for batch in 105..125 {
        pool.play(1, &[super::pool::Tasks { batch, ..tasks("order", 1_000, 1) }])
            .play(15, &[tasks("order", u32::MAX, 1)]);
        assert!(batch > 105 || matches!(&pool.tracker.episodes.list()[..], [first] if first.findings.is_empty()));
    }
    let episodes = pool.tracker.episodes.list();
    assert_eq!(Vec::from_iter(episodes.iter().map(|episode| episode.lost[0].rejected)), Vec::from_iter(5..=20));
    assert!(episodes.iter().all(|episode| episode.end.is_some()));
}

#[test]
fn a_recurring_fault_is_one_finding_that_begins_and_ends_once() {
    let mut pool = Simulated::new(4, |_| ());
    pool.play(5, &[tasks("order", 10, 10)]);
    (0..5).for_each(|_| _ = pool.play(2, &[tasks("order", 10, 100)]).play(2, &[tasks("order", 10, 10)]));
    pool.play(10, &[tasks("order", 10, 10)]);
    let of_slowdown = |event: &&EventKind| {
        matches!(
            event,
            EventKind::FindingBegan { code: TasksSlowed, .. } | EventKind::FindingEnded { code: TasksSlowed, .. }
        )
    };
    assert_eq!((pool.events.iter().filter(of_slowdown).count(), pool.findings().len()), (2, 0), "{:#?}", pool.events);
    assert!((16 * SECOND..23 * SECOND).contains(&pool.tracker.time_by_code[TasksSlowed.index()]));
    assert!(pool.tracker.time_by_code[Stalled.index()].is_zero());
}

#[test]
fn the_baseline_does_not_learn_from_trouble_and_does_from_a_long_harmless_change() {
    let usual = |pool: &Simulated| (pool.tracker.past.usual("order").unwrap().run.unwrap() * 1e3).round();
    let mut pool = Simulated::new(4, |_| ());
    assert!(pool.play(2, &[tasks("order", 10, 10)]).tracker.past.usual("order").is_none());
    assert_eq!(usual(pool.play(1, &[tasks("order", 10, 10)]).play(1, &[tasks("order", 10, 10)])), 10.0);
    assert_eq!(usual(pool.play(400, &[tasks("order", 10, 100)])), 10.0);

    let mut roomy = Simulated::new(32, |_| ());
    roomy.play(5, &[tasks("order", 100, 10)]).play(60, &[tasks("order", 100, 1_000)]);
    assert_eq!((roomy.findings()[0].code, roomy.findings()[0].suggested_threads), (TasksSlowed, None));
    assert_eq!((usual(roomy.play(300, &[tasks("order", 100, 1_000)])), roomy.findings()), (1_000.0, vec![]));
}

#[test]
fn history_has_a_point_a_second_and_its_wait_rises_on_a_stalled_pool() {
    let mut pool = Simulated::new(4, |_| ());
    pool.play(700, &[tasks("order", 10, 20)]).play(5, &[tasks("order", 10, HUNG)]);
    let points = pool.tracker.history.points(pool.pool.at, 4);
    assert_eq!(points.len(), 600);
    assert!(points.windows(2).all(|pair| pair[1].time == pair[0].time + SECOND));
    let (well, stalled) = (points[100], points[599]);
    assert_eq!((well.finished, well.busy.round(), well.rejected, well.wait), (100, 2.0, 0, Duration::ZERO));
    assert_eq!((stalled.finished, stalled.busy, stalled.rejected, stalled.queued), (0, 4.0, 100, 100));
    assert!((4_900 * MS..=pool.pool.oldest_wait + MS).contains(&stalled.wait), "{stalled:?}");

    let later = pool.tracker.history.points(pool.pool.at + 30 * SECOND, 1);
    assert_eq!((later.len(), later[569], later[599].busy, later[599].threads), (600, stalled, 0.0, 1));
}

#[test]
fn history_shows_a_queue_full_that_overflowed_and_drained_between_two_ticks() {
    let most_queued = |batch, configure: fn(&mut Config)| {
        let mut pool = Simulated::new(4, configure);
        pool.play(5, &[super::pool::Tasks { batch, ..tasks("order", 2_010, 1) }]);
        let points = pool.tracker.history.points(pool.pool.at, 4);
        assert!(points.iter().any(|point| point.queued == 0), "{points:#?}");
        points.iter().map(|point| point.queued).max().unwrap()
    };
    assert_eq!(most_queued(150, |_| ()), 100);
    assert_eq!(most_queued(150, |config| config.rejection = Rejection::CallerRuns), 100);
    assert_eq!(most_queued(150, |config| config.rejection = Rejection::DiscardOldest), 100);
    assert!(most_queued(90, |_| ()) < 100);
    assert!(most_queued(150, |config| config.queue = Queue::Bounded(200)) < 200);
}

#[test]
fn history_does_not_show_a_queue_full_for_tasks_lost_in_other_ways() {
    let queued = |lose: fn(&mut Snapshot, &mut Tick)| {
        let (mut pool, mut history) = (Simulated::new(4, |_| ()).pool, History::new(SECOND));
        let mut tick = Tick { at: 1_250 * MS, length: 250 * MS, ..Default::default() };
        lose(&mut pool, &mut tick);
        history.record(&tick, &pool);
        history.points(2 * SECOND, 4)[0].queued
    };
    assert_eq!(queued(|_, tick| tick.flow.rejected = 1), 100);
    assert_eq!(queued(|_, tick| (tick.flow.limited, tick.flow.expired) = (1, 1)), 0);
    assert_eq!(queued(|pool, tick| (pool.spawn_failures, tick.flow.rejected) = (Some((1, "no".into())), 1)), 0);
    assert_eq!(queued(|pool, tick| (pool.timers, tick.flow.rejected) = (10, 1)), 0);
    assert_eq!(queued(|pool, tick| (pool.config.limit_queued_per_key, tick.flow.evicted) = (Some(1), 1)), 0);
}

#[test]
fn history_shows_an_overflow_in_one_second_when_its_tick_spans_two() {
    for (end, expected) in [(2_050, [100, 0]), (2_200, [0, 100])] {
        let (mut tick, mut history) =
            (Tick { at: end * MS, length: 250 * MS, ..Tick::default() }, History::new(SECOND));
        tick.flow.rejected = 50;
        history.record(&tick, &Simulated::new(4, |_| ()).pool);
        assert_eq!(Vec::from_iter(history.points(3 * SECOND, 4).iter().map(|point| point.queued)), expected);
    }
}

//! All that a judgement may depend on, and the lines that many findings share.

use std::time::Duration;

use super::{Culprit, Past};
use crate::config::Queue;
use crate::event::EventKind;
use crate::raw::Cores;
use crate::snapshot::{PoolId, RunningTask, Snapshot, WorkerSnapshot};
use crate::task::Site;

/// The most culprits, and the most lines about single tasks or jobs, in one finding.
pub(super) const LISTED: usize = 5;

#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    pub(crate) pool: &'a Snapshot,
    pub(crate) past: &'a Past,
    /// The pools that its workers wait for, and those that theirs do. Waits that changed meanwhile are left out.
    pub(crate) others: &'a [Snapshot],
    /// The workers' own.
    pub(crate) cores: Cores,
    /// The size last advised, which stands for as long as it is right.
    pub(crate) advised: Option<usize>,
    /// Whether more threads have just been tried, and did not pay.
    pub(crate) growth_failed: bool,
    /// Whether the pool was found stalled in the last few seconds.
    pub(crate) has_stalled: bool,
}

impl<'a> Evidence<'a> {
    pub(super) fn find(&self, id: PoolId) -> Option<&'a Snapshot> {
        [self.pool].into_iter().chain(self.others).find(|pool| pool.id == id)
    }
}

/// Events of one kind that came close together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Streak {
    pub(super) count: u64,
    /// How long ago the first was, and the last.
    pub(super) began: Duration,
    pub(super) ended: Duration,
}

/// A streak is over after this long without an event.
const STREAK_GAP: Duration = Duration::from_secs(5);

/// The streak of `wanted` events that is not yet over. A change of settings starts afresh.
pub(super) fn streak(pool: &Snapshot, wanted: impl Fn(&EventKind) -> bool) -> Option<Streak> {
    let events = pool.detail.events.iter().rev();
    let current = events.take_while(|event| !matches!(event.kind, EventKind::Reconfigured { .. }));
    let recent = current.filter(|event| wanted(&event.kind) && event.ended < STREAK_GAP);
    recent.map(|event| Streak { count: event.count, began: event.began, ended: event.ended }).reduce(|a, b| Streak {
        count: a.count + b.count,
        began: a.began.max(b.began),
        ended: a.ended.min(b.ended),
    })
}

/// A line about the tasks that wait for a worker, unless there are none.
pub(super) fn describe_queue(pool: &Snapshot) -> Option<String> {
    let most = pool.names.iter().max_by_key(|name| name.waiting).filter(|name| name.waiting > 0)?;
    let capacity =
        if let Queue::Bounded(capacity) = pool.config.queue { format!(" of {capacity}") } else { String::new() };
    let (queued, count, name, oldest) =
        (pool.queued(), most.queued(), &most.name, super::words::time(pool.oldest_wait));
    Some(format!("the queue holds {queued}{capacity}, {count} named {name:?}; the oldest has waited {oldest}"))
}

pub(super) fn describe_task((worker, task): (&WorkerSnapshot, &RunningTask)) -> String {
    let id = worker.thread.map_or_else(String::new, |thread| format!(" (thread {})", thread.id()));
    format!("{:?} from {}, running on {}{id} for {}", task.name, task.site, worker.name, super::words::time(task.age))
}

/// The tasks of the given names and call sites, those that hold the most workers first.
pub(super) fn culprits<'a>(pool: &Snapshot, origins: impl IntoIterator<Item = (&'a str, Site)>) -> Vec<Culprit> {
    let mut origins: Vec<_> = origins.into_iter().collect();
    origins.sort_unstable();
    origins.dedup();
    let mut culprits: Vec<_> = origins.into_iter().map(|(name, site)| culprit(pool, name, site)).collect();
    culprits.sort_by_key(|culprit| std::cmp::Reverse((culprit.running, culprit.queued)));
    culprits.truncate(LISTED);
    culprits
}

pub(super) fn origin<'a>((_, task): (&WorkerSnapshot, &'a RunningTask)) -> (&'a str, Site) {
    (&task.name, task.site)
}

/// Whoever holds the workers or fills the queue.
pub(super) fn occupants(pool: &Snapshot) -> Vec<Culprit> {
    let listed = pool.detail.queued.iter().map(|task| (&*task.name, task.call_site));
    let unlisted = pool.names.iter().filter(|name| name.waiting > 0 && pool.detail.queued.is_empty());
    let unlisted = unlisted.filter_map(|name| Some((&*name.name, name.site?)));
    culprits(pool, pool.tasks().map(origin).chain(listed).chain(unlisted))
}

/// The tasks of the given names in that order, each from the site of its oldest run, or else from its latest.
pub(super) fn blame<'a>(pool: &Snapshot, names: impl IntoIterator<Item = &'a str>) -> Vec<Culprit> {
    let of_name = |name| {
        let running = pool.tasks().map(origin).find(|(known, _)| *known == name).map(|(_, site)| site);
        Some(culprit(pool, name, running.or(pool.named(name)?.site)?))
    };
    names.into_iter().filter_map(of_name).take(LISTED).collect()
}

pub(super) fn culprit(pool: &Snapshot, name: &str, call_site: Site) -> Culprit {
    let listed = || pool.detail.queued.iter().filter(|task| task.name == name);
    let (all, latest_site) = pool.named(name).map_or((0, None), |name| (name.queued(), name.site));
    let from_here = listed().filter(|task| task.call_site == call_site).count();
    let unlisted = if latest_site == Some(call_site) { all } else { 0 };
    Culprit {
        name: name.to_owned(),
        call_site,
        running: pool.tasks().filter(|&task| origin(task) == (name, call_site)).count(),
        queued: (from_here * all.max(listed().count())).checked_div(listed().count()).unwrap_or(unlisted),
    }
}

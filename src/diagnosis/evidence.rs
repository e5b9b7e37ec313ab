//! All that a judgement may depend on, and the lines that many findings share.

use std::collections::HashMap;
use std::time::Duration;

use super::past::Span;
use super::threads::{self, Whereabouts};
use super::thresholds::saturation::LONG_SILENCE;
use super::thresholds::{LATELY, LISTED, RECENT};
use super::words::time;
use super::{Culprit, Memory, Past, Trouble};
use crate::config::Queue;
use crate::snapshot::{Cpu, Happening, PoolId, RunningTask, Sample, Snapshot, WorkerSnapshot};
use crate::sort::Sort;
use crate::task::Site;

pub(super) type Running<'a> = (&'a WorkerSnapshot, &'a RunningTask);

#[derive(Clone, Copy)]
pub(crate) struct Evidence<'a> {
    pub(super) pool: &'a Snapshot,
    pub(super) others: &'a [Snapshot],
    pub(super) cpu: Cpu,
    pub(super) past: &'a Past,
    pub(super) memory: &'a Memory,
    /// How much of the past stands for the present, in telling whether the workers are busy, and with what.
    pub(super) watched_for: Duration,
    pub(super) trouble: Option<&'a Trouble<'a>>,
}

impl<'a> Evidence<'a> {
    /// `past` ends with `sample`.
    pub(crate) fn new(sample: &'a Sample, past: &'a Past, memory: &'a Memory, watched_for: Duration) -> Self {
        Self { pool: &sample.pool, others: &sample.others, cpu: sample.cpu, past, memory, watched_for, trouble: None }
    }

    /// The present. `None` if the workers were not sampled in it.
    pub(super) fn watched(&self) -> Option<Span<'a>> {
        let span = Span::of(self.pool, self.past, self.watched_for, |_| true)?;
        span.rounds.iter().any(|round| round.workers > 0).then_some(span)
    }

    /// Where `workers` have been since they began what they are doing.
    pub(super) fn whereabouts<'w>(&self, workers: impl IntoIterator<Item = &'w WorkerSnapshot>) -> Whereabouts<'a> {
        let began = |worker: &WorkerSnapshot| Some((worker.number, self.pool.at.saturating_sub(worker.busy_for()?)));
        let workers: Vec<_> = workers.into_iter().filter_map(began).collect();
        threads::whereabouts(&workers, self.past.rounds_since(Duration::ZERO), self.past.stack_rounds())
    }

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

/// The streak of `wanted` events that is not yet over. A change of settings starts afresh.
pub(super) fn streak(pool: &Snapshot, wanted: impl Fn(&Happening) -> bool) -> Option<Streak> {
    let events = pool.detail.events.iter().rev();
    let current = events.take_while(|event| event.kind != Happening::Reconfigured);
    let recent = current.filter(|event| wanted(&event.kind) && event.ended < LONG_SILENCE);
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
    let (queued, count, name, oldest) = (pool.queued(), most.queued(), &most.name, time(pool.oldest_wait));
    Some(format!("the queue holds {queued}{capacity}, {count} named {name:?}; the oldest has waited {oldest}"))
}

/// A line about a pause of the process, which the work that piled up meanwhile may follow from.
pub(super) fn describe_pause(pool: &Snapshot) -> Option<String> {
    let (length, ago) = pool.pause.map(|pause| (pause.length, pool.at.saturating_sub(pause.end)))?;
    (ago < LATELY).then(|| {
        format!(
            "the whole process stood still for {} until {} ago, which these times leave out",
            time(length),
            time(ago)
        )
    })
}

/// A line with the latest failure of `name`, if that came within `time` or the last few seconds.
pub(super) fn describe_failure(past: &Past, name: &str, within: Duration) -> Option<String> {
    let (at, message) = past.named(name)?.latest_failure.as_ref()?;
    let ago = past.at() - *at;
    let when = if ago.is_zero() { "just now".to_owned() } else { format!("{} ago", time(ago)) };
    (ago <= within.saturating_add(RECENT)).then(|| format!("the latest failure of {name:?}, {when}: {message:?}"))
}

pub(super) fn describe_task((worker, task): Running) -> String {
    let label = task.label.as_ref().map_or_else(String::new, |label| format!(" ({label:?})"));
    let tenant = task.tenant.as_ref().map_or_else(String::new, |tenant| format!(" for tenant {tenant:?}"));
    let id = worker.thread.map_or_else(String::new, |thread| format!(" (thread {})", thread.id()));
    format!("{:?}{label}{tenant} from {}, running on {}{id} for {}", task.name, task.site, worker.name, time(task.age))
}

/// The tasks of the given names and call sites, those that hold the most workers first.
pub(super) fn culprits<'a>(pool: &Snapshot, origins: impl IntoIterator<Item = (&'a str, Site)>) -> Vec<Culprit> {
    let mut origins: Vec<_> = origins.into_iter().collect();
    origins.order_by(Ord::cmp);
    origins.dedup();
    let mut culprits: Vec<_> = origins.into_iter().map(|(name, site)| culprit(pool, name, site)).collect();
    culprits.order_by_key(|culprit| std::cmp::Reverse((culprit.running, culprit.queued)));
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

/// The tasks of the given names in that order, each from the site whose runs have held the workers longest, or else from
/// its latest.
pub(super) fn blame<'a>(pool: &Snapshot, names: impl IntoIterator<Item = &'a str>) -> Vec<Culprit> {
    let of_name = |name: &str| {
        let mut held = HashMap::<Site, Duration>::new();
        for (_, task) in pool.tasks().filter(|(_, task)| *task.name == *name) {
            *held.entry(task.site).or_default() += task.age;
        }
        let running = held.into_iter().max_by_key(|&(site, time)| (time, site)).map(|(site, _)| site);
        Some(culprit(pool, name, running.or(pool.named(name)?.site)?))
    };
    names.into_iter().filter_map(of_name).take(LISTED).collect()
}

pub(super) fn culprit(pool: &Snapshot, name: &str, call_site: Site) -> Culprit {
    let listed = || pool.detail.queued.iter().filter(|task| task.name == name);
    let (all, latest_site) = pool.named(name).map_or((0, None), |name| (name.queued(), name.site));
    let from_here = listed().filter(|task| task.call_site == call_site).count();
    let unlisted = if latest_site == Some(call_site) { all } else { 0 };
    let running = || pool.tasks().filter(|&task| origin(task) == (name, call_site));
    Culprit {
        name: name.to_owned(),
        call_site,
        running: running().count(),
        labels: running().filter_map(|(_, task)| Some(task.label.as_ref()?.to_string())).take(LISTED).collect(),
        queued: (from_here * all.max(listed().count())).checked_div(listed().count()).unwrap_or(unlisted),
    }
}

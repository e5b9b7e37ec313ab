//! All that a judgement may depend on, as plain data.

use std::time::{Duration, SystemTime};

use super::Culprit;
use crate::config::Config;
use crate::event::{EventKind, RecordedEvent};
use crate::stats::{JobHealth, Stats, TaskInfo};
use crate::task::Site;

/// The most culprits, and the most lines about single tasks or jobs, in one finding.
pub(super) const LISTED: usize = 5;

/// A pool at one moment.
pub(crate) struct Evidence {
    pub(crate) time: SystemTime,
    pub(crate) kind: PoolKind,
    pub(crate) config: Config,
    pub(crate) stats: Stats,
    /// Oldest first.
    pub(crate) running: Vec<TaskInfo>,
    /// The oldest of them. Left empty unless there is something to report.
    pub(crate) queued: Vec<TaskInfo>,
    pub(crate) events: Vec<RecordedEvent>,
    /// The mean of the workers' last few runs.
    pub(crate) recent_run_time: Option<Duration>,
    /// For each worker, what its task waits for, of which any one would let it go on. Empty if it does not wait.
    pub(crate) waits: Vec<Vec<Awaited>>,
    /// How many spawns in a row have failed, and the last error.
    pub(crate) spawn_failures: Option<(u64, String)>,
    /// The periodic jobs whose last run did not succeed, with their names.
    pub(crate) troubled_jobs: Vec<(String, JobHealth)>,
}

/// Decides which settings the advice may name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PoolKind {
    General,
    Single,
    Scheduled,
}

/// Where a task is that a worker waits for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    /// In this pool's queue or timer, under this name.
    Queued(String),
    /// On a worker of this pool.
    Running,
    /// In another pool, or finished.
    Elsewhere,
}

/// What the workers did while they were watched for a moment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    pub(crate) length: Duration,
    pub(crate) cores: usize,
    /// Looks at a worker, and those of them that found it in a task.
    pub(crate) looks: u32,
    pub(crate) busy: u32,
    /// Of those, the ones where the OS had the thread on a core or waiting for one, and those where it was asleep.
    pub(crate) computing: u32,
    pub(crate) asleep: u32,
    /// The running tasks, at the moment when there were most.
    pub(crate) running: Vec<TaskInfo>,
    /// What the pool's counters gained meanwhile.
    pub(crate) completed: u64,
    pub(crate) turned_away: u64,
    pub(crate) cpu: Duration,
    pub(crate) submit_blocked: Duration,
}

impl Sample {
    pub(super) fn busy_share(&self) -> f64 {
        f64::from(self.busy) / f64::from(self.looks.max(1))
    }

    /// `None` if the OS told nothing.
    pub(super) fn computing_share(&self) -> Option<f64> {
        let told = self.computing + self.asleep;
        (told > 0).then(|| f64::from(self.computing) / f64::from(told))
    }

    pub(super) fn cores_used(&self) -> f64 {
        self.cpu.div_duration_f64(self.length)
    }

    /// Whether looking for longer is unlikely to change the verdict. Computing takes more proof, since on a busy machine
    /// a task that has just woken waits for a core too.
    pub(crate) fn is_clear(&self) -> bool {
        self.computing_share()
            .is_some_and(|share| self.asleep >= 8 && share < 0.2 || self.computing >= 24 && share > 0.95)
    }

    pub(crate) fn count_gains(&mut self, before: &Stats, after: &Stats) {
        let turned_away = |stats: &Stats| stats.rejected + stats.evicted + stats.expired;
        self.completed = after.completed() - before.completed();
        self.turned_away = turned_away(after) - turned_away(before);
        self.cpu = after.cpu.unwrap_or_default().saturating_sub(before.cpu.unwrap_or_default());
        self.submit_blocked = after.submit_blocked.saturating_sub(before.submit_blocked);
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

/// A streak is over after this long without an event, as an incident's episode is.
pub(super) const STREAK_GAP: Duration = Duration::from_secs(5);

impl Evidence {
    /// The streak of `wanted` events that is not yet over. A change of settings starts afresh.
    pub(super) fn streak(&self, wanted: impl Fn(&EventKind) -> bool) -> Option<Streak> {
        let current = self
            .events
            .iter()
            .rev()
            .take_while(|record| !matches!(record.event.kind(), EventKind::Reconfigured { .. }));
        let streaks = current.filter(|record| wanted(record.event.kind())).map(|record| Streak {
            count: record.count,
            began: self.ago(record.event.time()),
            ended: self.ago(record.last_time),
        });
        streaks.filter(|streak| streak.ended < STREAK_GAP).reduce(|a, b| Streak {
            count: a.count + b.count,
            began: a.began.max(b.began),
            ended: a.ended.min(b.ended),
        })
    }

    pub(crate) fn ago(&self, time: SystemTime) -> Duration {
        self.time.duration_since(time).unwrap_or_default()
    }

    /// A line about the queue, unless it is empty.
    pub(super) fn describe_queue(&self) -> Option<String> {
        let Stats { queued, oldest_queued, queue_capacity, tasks, .. } = &self.stats;
        let most = tasks.iter().max_by_key(|task| task.queued).filter(|task| task.queued > 0)?;
        let capacity = queue_capacity.map_or_else(String::new, |capacity| format!(" of {capacity}"));
        let (count, name) = (most.queued, &most.name);
        Some(format!(
            "the queue holds {queued}{capacity}, {count} named {name:?}; the oldest has waited {oldest_queued:.1?}"
        ))
    }

    /// The given tasks by name and call site.
    pub(super) fn culprits<'a>(&self, tasks: impl IntoIterator<Item = &'a TaskInfo>) -> Vec<Culprit> {
        let mut origins: Vec<_> = tasks.into_iter().map(|task| (&task.name, task.call_site)).collect();
        origins.sort_unstable();
        origins.dedup();
        let mut culprits: Vec<_> = origins.into_iter().map(|(name, site)| self.culprit(name, site)).collect();
        culprits.sort_by_key(|culprit| std::cmp::Reverse((culprit.running, culprit.queued)));
        culprits.truncate(LISTED);
        culprits
    }

    /// Whoever holds the workers or fills the queue.
    pub(super) fn occupants(&self) -> Vec<Culprit> {
        self.culprits(self.running.iter().chain(&self.queued))
    }

    pub(super) fn culprit(&self, name: &str, call_site: Site) -> Culprit {
        let count = |tasks: &[TaskInfo]| tasks.iter().filter(|t| t.name == name && t.call_site == call_site).count();
        let listed = self.queued.iter().filter(|task| task.name == name).count();
        let all = self.stats.task(name).map_or(0, |task| task.queued).max(listed);
        let queued = (count(&self.queued) * all).checked_div(listed).unwrap_or(0);
        Culprit { name: name.to_owned(), call_site, running: count(&self.running), queued }
    }
}

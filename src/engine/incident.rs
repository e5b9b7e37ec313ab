//! Freezing the evidence at the moment a pool begins to turn work away.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, SystemTime};

use super::{Engine, snapshot};
use crate::clock::Stamp;
use crate::config::Config;
use crate::event::RecordedEvent;
use crate::label::RejectReason;
use crate::stats::{Stats, TaskInfo};
use crate::sync::{Mutex, Relaxed};
use crate::task::NameId;

/// An incident is over after this long without a rejection or an eviction.
const INCIDENT_GAP: Duration = Duration::from_secs(5);
const INCIDENTS_KEPT: usize = 8;
const TASKS_KEPT: usize = 64;

/// A pool as it was at the first rejection or eviction after five seconds without one.
///
/// Rejections after shutdown are no incident. A pool keeps its last eight.
///
/// ```
#[doc = crate::pool::occupy_a_worker!(ThreadPool)]
/// use glasspool::{Queue, ThreadPool};
///
/// let pool = ThreadPool::fixed("api", 1).queue(Queue::Bounded(1)).build()?;
/// let _busy = occupy_a_worker(&pool);
/// pool.task("export").execute(|| ())?;
/// assert!(pool.task("search").execute(|| ()).is_err());
/// let incident = &pool.incidents()[0];
/// assert_eq!((&*incident.task, &*incident.queued[0].name), ("search", "export"));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Incident {
    /// When it began.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::timestamp"))]
    pub time: SystemTime,
    /// The name of the task that did not fit.
    pub task: String,
    /// Why it did not.
    pub reason: RejectReason,
    /// The settings. A custom rejection handler is replaced by one that returns the task.
    pub config: Config,
    /// The counts. Its [`tasks`](Stats::tasks) tell who filled the queue.
    pub stats: Stats,
    /// The 64 oldest running tasks.
    pub running: Vec<TaskInfo>,
    /// The 64 oldest queued tasks.
    pub queued: Vec<TaskInfo>,
    /// The flight recorder's events up to then.
    pub events: Vec<RecordedEvent>,
}

#[derive(Default)]
pub(crate) struct Incidents {
    /// The stamp of the last overload, or zero.
    last_overload: AtomicU64,
    count: AtomicU64,
    kept: Mutex<VecDeque<Incident>>,
}

impl Incidents {
    pub(super) fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    pub(crate) fn list(&self) -> Vec<Incident> {
        self.kept.lock().iter().cloned().collect()
    }

    /// Whether an overload at `now` begins a new incident.
    fn begins(&self, now: Stamp) -> bool {
        let last = self.last_overload.fetch_max(now.0.max(1), Relaxed);
        last == 0 || now.since(Stamp(last)) >= INCIDENT_GAP
    }

    fn keep(&self, incident: Incident) {
        let mut kept = self.kept.lock();
        if kept.len() == INCIDENTS_KEPT {
            kept.pop_front();
        }
        kept.push_back(incident);
        self.count.fetch_add(1, Relaxed);
    }
}

/// Called for each rejection and eviction. All but the first of an incident cost one atomic write.
pub(super) fn note_overload(engine: &Engine, name: NameId, reason: RejectReason) {
    if !engine.incidents.begins(engine.now()) {
        return;
    }
    let mut running = snapshot::running_tasks(engine);
    running.truncate(TASKS_KEPT);
    running.shrink_to_fit();
    engine.incidents.keep(Incident {
        time: engine.clock.wall(),
        task: engine.names().label(name).to_string(),
        reason,
        queued: snapshot::queued_tasks(engine, TASKS_KEPT),
        stats: snapshot::stats(engine),
        config: engine.limits.read(Config::for_the_record),
        running,
        events: engine.events.recent(),
    });
}

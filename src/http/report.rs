//! `/pools.json`.

use std::cmp::Reverse;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::SystemTime;

use serde::Serialize;

use super::history;
use crate::clock::unix_seconds;
use crate::engine::{Engine, snapshot};
use crate::monitor::{self, Point};
use crate::registry::Group;
use crate::{BUCKETS, Config, Episode, Finding, Incident, RecordedEvent, Registry, RejectReason, Stats, TaskInfo};

const TASKS_LISTED: usize = 20;
const EVENTS_LISTED: usize = 32;
const INCIDENTS_LISTED: usize = 8;
const EPISODES_LISTED: usize = 16;
/// Enough for a client that polls to miss none.
const POINTS_LISTED: usize = 5;
const DIAGNOSES_AT_ONCE: usize = 32;

#[derive(Serialize)]
struct Report {
    time: f64,
    buckets: &'static [f64],
    pools: Vec<PoolReport>,
}

#[derive(Serialize)]
struct PoolReport {
    name: String,
    config: Option<Config>,
    stats: Stats,
    findings: Vec<Finding>,
    episodes: Vec<Episode>,
    history: Vec<Point>,
    #[serde(flatten)]
    activity: Activity,
    incidents: Vec<IncidentReport>,
}

#[derive(Serialize)]
struct IncidentReport {
    time: f64,
    task: String,
    reason: RejectReason,
    config: Config,
    stats: Stats,
    #[serde(flatten)]
    activity: Activity,
}

/// The oldest tasks and the latest events, each list oldest first.
#[derive(Serialize)]
struct Activity {
    running: Vec<TaskInfo>,
    queued: Vec<TaskInfo>,
    events: Vec<EventReport>,
}

#[derive(Serialize)]
struct EventReport {
    line: String,
    #[serde(flatten)]
    recorded: RecordedEvent,
}

pub(super) fn json(registry: &Registry) -> Vec<u8> {
    let groups = registry.groups();
    let pools: Vec<&Engine> = groups.iter().flat_map(|group| &group.pools).map(|pool| &**pool).collect();
    let mut diagnoses = diagnose_all(&pools).into_iter();
    // Read after the diagnoses, which take time: the page divides the counters' growth by the growth of `time`.
    let time = unix_seconds(SystemTime::now());
    let describe =
        |group: &Group| PoolReport::new(group, diagnoses.by_ref().take(group.pools.len()).flatten().collect());
    let report = Report { time, buckets: BUCKETS, pools: groups.iter().map(describe).collect() };
    serde_json::to_vec(&report).expect("every key is a string")
}

/// Without a fresh verdict from the monitor, diagnosing a troubled pool is mostly waiting, while its workers are watched.
/// Many pools can wait together.
fn diagnose_all(pools: &[&Engine]) -> Vec<Vec<Finding>> {
    let at_once = |pool| monitor::current_findings(pool).map_or_else(OnceLock::new, OnceLock::from);
    let (diagnoses, next) = (Vec::from_iter(pools.iter().copied().map(at_once)), AtomicUsize::new(0));
    let unknown = diagnoses.iter().filter(|diagnosis| diagnosis.get().is_none()).count();
    let work = || {
        while let Some((pool, diagnosis)) = pools.iter().zip(&diagnoses).nth(next.fetch_add(1, Relaxed)) {
            diagnosis.get_or_init(|| monitor::diagnose(pool));
        }
    };
    thread::scope(|scope| {
        for _ in (1..unknown.min(DIAGNOSES_AT_ONCE)).take_while(|_| next.load(Relaxed) < pools.len()) {
            // If the OS refuses a thread, the others do its share.
            thread::Builder::new().name("glasspool-diagnose".into()).spawn_scoped(scope, work).ok();
        }
        work();
    });
    diagnoses.into_iter().map(|diagnosis| diagnosis.into_inner().unwrap_or_default()).collect()
}

impl PoolReport {
    fn new(group: &Group, findings: Vec<Finding>) -> Self {
        let (stats, pools) = (group.stats(), || group.pools.iter());
        // Listing a queue makes its workers take a lock.
        let queued = pools().filter(|_| stats.queued > 0).flat_map(|pool| snapshot::queued_tasks(pool, TASKS_LISTED));
        let activity = Activity::new(
            pools().flat_map(|pool| snapshot::running_tasks(pool)).collect(),
            queued.collect(),
            pools().flat_map(|pool| pool.events.recent()).collect(),
        );
        let incidents = pools().flat_map(|pool| pool.incidents.list()).collect();
        let episodes = pools().flat_map(|pool| monitor::episodes(pool)).collect();
        Self {
            name: stats.name.clone(),
            episodes: latest(episodes, EPISODES_LISTED, |episode| episode.start).collect(),
            history: history::latest(group, POINTS_LISTED),
            config: pools().last().map(|pool| pool.config()),
            incidents: latest(incidents, INCIDENTS_LISTED, |incident| incident.time).map(IncidentReport::new).collect(),
            stats,
            findings,
            activity,
        }
    }
}

impl IncidentReport {
    fn new(Incident { time, task, reason, config, stats, running, queued, events }: Incident) -> Self {
        Self { time: unix_seconds(time), task, reason, config, stats, activity: Activity::new(running, queued, events) }
    }
}

impl Activity {
    fn new(running: Vec<TaskInfo>, queued: Vec<TaskInfo>, events: Vec<RecordedEvent>) -> Self {
        let [running, queued] = [running, queued].map(|mut tasks| {
            tasks.sort_by_key(|task| Reverse(task.age));
            tasks.truncate(TASKS_LISTED);
            tasks
        });
        let events = latest(events, EVENTS_LISTED, |recorded| recorded.last_time);
        let events = events.map(|recorded| EventReport { line: recorded.event.kind().to_string(), recorded });
        Self { running, queued, events: events.collect() }
    }
}

fn latest<T>(mut items: Vec<T>, limit: usize, time: fn(&T) -> SystemTime) -> impl Iterator<Item = T> {
    items.sort_by_key(time);
    items.split_off(items.len().saturating_sub(limit)).into_iter()
}

//! `/pools.json`, and `/pools.txt`, which is made from it.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use serde::Serialize;

use super::renderer::Renderer;
use super::shared::SharedPage;
use super::{Refusal, history};
use crate::clock::unix_seconds;
use crate::engine::{Engine, snapshot};
use crate::monitor::executor::ExecutorReport;
use crate::monitor::{self, Point};
use crate::record::model::{Change, Contents, Process, RecordStatus};
use crate::record::this_process;
use crate::registry::Group;
use crate::sort::Sort;
use crate::text::{self, Page};
use crate::{BUCKETS, Config, Episode, Finding, Incident, RecordedEvent, Registry, RejectReason, Stats, TaskInfo};

/// Each open page polls, and a report costs more than a scrape.
const MAX_AGE: Duration = Duration::from_millis(250);
const TASKS_LISTED: usize = 20;
const EVENTS_LISTED: usize = 32;
const INCIDENTS_LISTED: usize = 8;
const EPISODES_LISTED: usize = 16;
/// Enough for a client that polls to miss none.
const POINTS_LISTED: usize = 5;
const DIAGNOSES_AT_ONCE: usize = 32;

#[derive(Clone)]
pub(super) struct Reporter(SharedPage<Form>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Json,
    Text,
}

impl Reporter {
    pub(super) fn new(registry: &Registry, renderer: Renderer, allows_changes: bool) -> Self {
        let registry = registry.clone();
        Self(SharedPage::new(renderer, MAX_AGE, move |form| {
            let json = json(&registry, allows_changes);
            match form {
                Form::Json => json,
                // By way of JSON, so that it says just what the command does of the same process.
                Form::Text => {
                    let mut page = Page::plain();
                    text::overview(&mut page, &serde_json::from_slice(&json).expect("it has the keys that are read"));
                    page.finish().into()
                }
            }
        }))
    }

    pub(super) async fn json(self) -> Result<Body, Refusal> {
        self.0.get(Form::Json).await
    }

    pub(super) async fn text(self) -> Result<Body, Refusal> {
        self.0.get(Form::Text).await
    }

    pub(super) fn expire(&self) {
        self.0.expire();
    }
}

#[derive(Serialize)]
struct Report {
    time: f64,
    process: Process,
    uptime_seconds: f64,
    buckets: &'static [f64],
    pools: Vec<PoolReport>,
    executors: Vec<ExecutorReport>,
    allows_changes: bool,
    changes: Vec<Arc<Change>>,
    record: Option<RecordStatus>,
    earlier: Arc<Contents>,
}

#[derive(Serialize)]
struct PoolReport {
    name: String,
    config: Option<Config>,
    is_changeable: bool,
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

fn json(registry: &Registry, allows_changes: bool) -> Vec<u8> {
    let (record, earlier) = registry.board().recorder().map(|recorder| recorder.read()).unzip();
    let groups = registry.groups();
    let pools: Vec<&Engine> = groups.iter().flat_map(|group| &group.pools).map(|pool| &**pool).collect();
    let mut diagnoses = diagnose_all(&pools).into_iter();
    // Read after the diagnoses, which take time: the page divides the counters' growth by the growth of `time`.
    let time = unix_seconds(SystemTime::now());
    let describe = |group: &Group| {
        PoolReport::new(group, diagnoses.by_ref().take(group.pools.len()).flatten().collect(), allows_changes)
    };
    let identity = this_process();
    let report = Report {
        time,
        process: identity.process,
        uptime_seconds: identity.started.elapsed().as_secs_f64(),
        buckets: BUCKETS,
        pools: groups.iter().map(describe).collect(),
        executors: registry.executors().reports(POINTS_LISTED),
        allows_changes,
        changes: registry.board().changes(),
        record,
        earlier: earlier.unwrap_or_default(),
    };
    serde_json::to_vec(&report).expect("every key is a string")
}

/// Without a fresh verdict from the monitor, diagnosing a troubled pool is mostly waiting, while its workers are watched.
/// Many pools can wait together.
fn diagnose_all(pools: &[&Engine]) -> Vec<Vec<Finding>> {
    let known = Vec::from_iter(pools.iter().map(|pool| monitor::current_findings(pool)));
    let unknown = Vec::from_iter(pools.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(pool, _)| *pool));
    let diagnose = |pool: &&Engine| monitor::diagnose(pool);
    let mut rest = crate::parallel::map("glasspool-diagnose", DIAGNOSES_AT_ONCE, &unknown, diagnose).into_iter();
    known.into_iter().filter_map(|known| known.or_else(|| rest.next())).collect()
}

impl PoolReport {
    fn new(group: &Group, findings: Vec<Finding>, allows_changes: bool) -> Self {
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
            is_changeable: allows_changes && group.running().count() == 1,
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
            tasks.order_by_key(|task| Reverse(task.age));
            tasks.truncate(TASKS_LISTED);
            tasks
        });
        let events = latest(events, EVENTS_LISTED, |recorded| recorded.last_time);
        let events = events.map(|recorded| EventReport { line: recorded.event.kind().to_string(), recorded });
        Self { running, queued, events: events.collect() }
    }
}

fn latest<T>(mut items: Vec<T>, limit: usize, time: fn(&T) -> SystemTime) -> impl Iterator<Item = T> {
    items.order_by_key(time);
    items.split_off(items.len().saturating_sub(limit)).into_iter()
}

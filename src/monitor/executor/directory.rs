//! The watched executors of a registry, summed by name.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Executor, Spec};
use crate::label::{ExecutorKind, FindingCode, Label};
use crate::monitor::thread;
use crate::raw::ProcessLock;
use crate::snapshot::PoolId;
use crate::sort::Sort;
use crate::stats::{FindingStats, Histogram};
#[cfg(feature = "http")]
use crate::{
    diagnosis::Finding,
    monitor::{Episode, Point},
};

/// A name is forgotten when its last watch ends.
#[derive(Default)]
pub(crate) struct Executors(ProcessLock<BTreeMap<Arc<str>, Entry>>);

struct Entry {
    id: PoolId,
    totals: Arc<Mutex<Totals>>,
    /// Oldest first.
    members: Vec<Weak<Executor>>,
}

/// The counters of a name. They are shared, so that none goes back when one of its watches ends.
#[derive(Debug, Default)]
pub(super) struct Totals {
    delays: HashMap<ExecutorKind, Histogram>,
    time_by_code: [Duration; FindingCode::ALL.len()],
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gauges {
    /// The delay of the latest ping, or the age of one that is unanswered if that is more.
    pub(crate) ping: Duration,
    /// These two are a tokio runtime's.
    pub(crate) workers: Option<usize>,
    pub(crate) blocked: Option<f64>,
}

/// What the metrics show of the executors of one name.
pub(crate) struct ExecutorStats {
    pub(crate) id: PoolId,
    pub(crate) name: Arc<str>,
    pub(crate) findings: FindingStats,
    pub(crate) queues: Vec<QueueStats>,
}

pub(crate) struct QueueStats {
    pub(crate) kind: ExecutorKind,
    pub(crate) delays: Histogram,
    pub(crate) gauges: Gauges,
}

/// The executors of one name and kind, as `/pools.json` has them.
#[cfg(feature = "http")]
#[derive(serde::Serialize)]
pub(crate) struct ExecutorReport {
    name: Arc<str>,
    kind: &'static str,
    line: String,
    workers: Option<usize>,
    blocked_workers: Option<f64>,
    ping_seconds: f64,
    findings: Vec<Finding>,
    episodes: Vec<Episode>,
    history: Vec<Point>,
}

impl Totals {
    pub(super) fn add(&mut self, kind: ExecutorKind, delays: &[Duration], times: impl Iterator<Item = Duration>) {
        delays.iter().for_each(|delay| self.delays.entry(kind).or_default().record(*delay));
        self.time_by_code.iter_mut().zip(times).for_each(|(sum, time)| *sum += time);
    }
}

impl Gauges {
    fn of(members: &[Arc<Executor>]) -> Self {
        let all = || members.iter().map(|member| *member.gauges.lock());
        Self {
            ping: all().map(|gauges| gauges.ping).max().unwrap_or_default(),
            workers: all().map(|gauges| gauges.workers).sum(),
            blocked: all().map(|gauges| gauges.blocked).sum(),
        }
    }
}

impl Entry {
    fn live(&self) -> impl Iterator<Item = Arc<Executor>> {
        self.members.iter().filter_map(Weak::upgrade).filter(|member| !member.has_ended())
    }
}

impl Executors {
    /// Has the monitor watch it until it ends.
    pub(crate) fn add(&self, spec: Spec) -> Arc<Executor> {
        let mut entries = self.0.lock();
        entries.retain(|_, entry| {
            entry.members = entry.live().map(|member| Arc::downgrade(&member)).collect();
            !entry.members.is_empty()
        });
        let new = || Entry { id: PoolId::next(), totals: Arc::default(), members: Vec::new() };
        let entry = entries.entry(spec.name.clone()).or_insert_with(new);
        let executor = Arc::new(Executor::new(spec, entry.totals.clone()));
        entry.members.push(Arc::downgrade(&executor));
        drop(entries);
        thread::take_up(executor.id, executor.clone());
        executor
    }

    /// The members of each name, in the order of the names and then of their kinds.
    fn groups(&self) -> Vec<(PoolId, Vec<Arc<Executor>>)> {
        let mut groups = Vec::from_iter(self.0.lock().values().map(|entry| (entry.id, Vec::from_iter(entry.live()))));
        groups.retain(|(_, members)| !members.is_empty());
        groups.iter_mut().for_each(|(_, members)| members.order_by_key(|member| member.kind));
        groups
    }

    pub(crate) fn stats(&self) -> Vec<ExecutorStats> {
        let of_name = |(id, members): (PoolId, Vec<Arc<Executor>>)| {
            let mut active = Vec::from_iter(members.iter().flat_map(|member| member.tracker.lock().stats().active));
            active.dedup();
            let totals = members[0].totals.lock();
            let of_kind = |alike: &[Arc<Executor>]| {
                let (kind, gauges) = (alike[0].kind, Gauges::of(alike));
                QueueStats { kind, delays: totals.delays.get(&kind).cloned().unwrap_or_default(), gauges }
            };
            let findings = FindingStats { active, time_by_code: totals.time_by_code, suggested_threads: None };
            let queues = members.chunk_by(|a, b| a.kind == b.kind).map(of_kind).collect();
            ExecutorStats { id, name: members[0].name.clone(), findings, queues }
        };
        self.groups().into_iter().map(of_name).collect()
    }
}

#[cfg(feature = "http")]
impl Executors {
    /// Each has the last `points` of its history.
    pub(crate) fn reports(&self, points: usize) -> Vec<ExecutorReport> {
        let groups = self.groups();
        let alike = groups.iter().flat_map(|(_, members)| members.chunk_by(|a, b| a.kind == b.kind));
        alike.map(|alike| ExecutorReport::new(alike, points)).collect()
    }

    /// Of the newest that has this name and kind.
    pub(crate) fn history(&self, name: &str, kind: &str) -> Option<Vec<Point>> {
        let newest = self.0.lock().get(name)?.live().filter(|member| member.kind.as_str() == kind).last()?;
        Some(newest.tracker.lock().points())
    }
}

#[cfg(feature = "http")]
impl ExecutorReport {
    fn new(alike: &[Arc<Executor>], points: usize) -> Self {
        let (newest, Gauges { ping, workers, blocked }) = (&alike[alike.len() - 1], Gauges::of(alike));
        let mut episodes = Vec::from_iter(alike.iter().flat_map(|member| member.episodes()));
        episodes.order_by_key(|episode| episode.start);
        let mut history = newest.tracker.lock().points();
        history.drain(..history.len().saturating_sub(points));
        let subject = match workers.zip(blocked) {
            Some((workers, blocked)) => format!("{blocked:.1} of {workers} workers are blocked, and a new task"),
            None if newest.kind == ExecutorKind::TokioBlocking => "a new job for the blocking pool".to_owned(),
            None => "new work".to_owned(),
        };
        Self {
            name: newest.name.clone(),
            kind: newest.kind.as_str(),
            line: format!("{subject} waits {ping:.1?}"),
            workers,
            blocked_workers: blocked,
            ping_seconds: ping.as_secs_f64(),
            findings: alike.iter().flat_map(|member| member.findings()).collect(),
            episodes,
            history,
        }
    }
}

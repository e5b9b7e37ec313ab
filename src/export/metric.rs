//! What the catalogue says of a metric, and how its series are read from snapshots.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{array, iter};

use super::family::{GroupId, Labels, MOST_OWN_LABELS, OwnValues, StoredValue, split_name};
use super::family::{MetricFamily, MetricKind, MetricSeries, MetricValue};
use crate::clock::unix_seconds;
use crate::label::{FindingCode, Label};
use crate::monitor::executor::{ExecutorStats, QueueStats};
use crate::registry::{Group, Registry};
use crate::sort::Sort;
use crate::stats::{Counts, FindingStats, Histogram, Stats, TaskStats};

pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) kind: MetricKind,
    /// Its labels besides those that its source gives it.
    pub(super) labels: &'static [&'static str],
    /// The contract: what it measures, when it moves, and what a rise means.
    pub(super) help: &'static str,
    pub(super) source: Source,
}

pub(super) enum Source {
    /// Read for each pool name, which becomes the label `pool`.
    Pool(fn(&Stats, &mut Sink<'_>)),
    /// Read for each task name of each pool name, which become the labels `pool` and `task`.
    Task(fn(&TaskStats, &mut Sink<'_>)),
    /// Read for each name of a pool or a watched executor, which becomes the label `pool`, with the codes that it can have.
    /// The two have none in common, so they may share a name.
    Findings(fn(&FindingStats, &[FindingCode], &mut Sink<'_>)),
    /// Read for each kind of each watched executor's name, which becomes the label `pool`.
    Executor(fn(&QueueStats, &mut Sink<'_>)),
}

/// The statistics of the pools or the watched executors of one name, with its names in the form that all of its series share.
pub(super) struct PoolSnapshot {
    group: GroupId,
    subject: Subject,
    names: Arc<str>,
    codes: Vec<FindingCode>,
}

enum Subject {
    Pools(Box<Stats>),
    Executors(Box<ExecutorStats>),
}

impl PoolSnapshot {
    pub(super) fn all(registry: &Registry) -> Vec<Self> {
        let executors = registry.executors().stats().into_iter().map(Self::of_executors);
        let mut all: Vec<_> = registry.groups().iter().map(Self::of).chain(executors).collect();
        all.order_by(|a, b| a.name().cmp(b.name()));
        all
    }

    fn name(&self) -> &str {
        match &self.subject {
            Subject::Pools(stats) => &stats.name,
            Subject::Executors(stats) => &stats.name,
        }
    }

    fn of_executors(stats: ExecutorStats) -> Self {
        let can_have = |code: &FindingCode| stats.queues.iter().any(|queue| code.executors().contains(&queue.kind));
        let codes = FindingCode::ALL.iter().copied().filter(can_have).collect();
        Self {
            group: GroupId::Executors(stats.id),
            names: stats.name.clone(),
            codes,
            subject: Subject::Executors(stats.into()),
        }
    }

    fn of(group: &Group) -> Self {
        let stats = group.stats();
        let names: Vec<_> = iter::once(&*stats.name).chain(stats.tasks.iter().map(|task| &*task.name)).collect();
        let codes = FindingCode::ALL.iter().copied().filter(|code| code.executors().is_empty()).collect();
        Self {
            group: GroupId::Pools(group.id),
            names: names.concat().into(),
            codes,
            subject: Subject::Pools(stats.into()),
        }
    }
}

impl Metric {
    /// This metric with the series that it has in `pools`, which may be none.
    pub(super) fn read(&self, pools: &[PoolSnapshot]) -> MetricFamily {
        // The first pass finds what the series share, and how many there are.
        let (mut count, mut histograms) = (0, Vec::new());
        self.each_series(pools, |_, _, _, value| {
            count += 1;
            if let MetricValue::Histogram(histogram) = value {
                histograms.push(histogram.clone());
            }
        });
        let histograms = LazyCell::new(|| Arc::new(histograms));

        let mut series = Vec::with_capacity(count);
        self.each_series(pools, |pool, task, own_values, value| {
            let value = match value {
                MetricValue::Integer(count) => StoredValue::Integer(count),
                MetricValue::Float(number) => StoredValue::Float(number),
                MetricValue::Histogram(_) => StoredValue::Histogram(histograms.clone(), series.len()),
            };
            let (names, pool_name_length) = (pool.names.clone(), pool.name().len());
            let labels = Labels { names, pool_name_length, task, own_keys: self.labels, own_values };
            series.push(MetricSeries { value, labels, group: pool.group });
        });
        MetricFamily { name: self.name, kind: self.kind, unit: split_name(self.name).1, help: self.help, series }
    }

    /// Visits each series with its pool, the place of its task's name among the pool's names, and its own labels.
    fn each_series(
        &self,
        pools: &[PoolSnapshot],
        mut visit: impl FnMut(&PoolSnapshot, Option<Range<usize>>, OwnValues, MetricValue<'_>),
    ) {
        let keys = self.labels;
        for pool in pools {
            let out = &mut Sink { keys, take: &mut |own, value| visit(pool, None, own, value) };
            match (&self.source, &pool.subject) {
                (Source::Pool(read), Subject::Pools(stats)) => read(stats, out),
                (Source::Findings(read), Subject::Pools(stats)) => read(&stats.findings, &pool.codes, out),
                (Source::Findings(read), Subject::Executors(stats)) => read(&stats.findings, &pool.codes, out),
                (Source::Executor(read), Subject::Executors(stats)) => {
                    stats.queues.iter().for_each(|queue| read(queue, out))
                }
                (Source::Pool(_) | Source::Task(_), Subject::Executors(_))
                | (Source::Executor(_), Subject::Pools(_)) => {}
                (Source::Task(read), Subject::Pools(stats)) => {
                    let mut name = 0..stats.name.len();
                    for task in &stats.tasks {
                        name = name.end..name.end + task.name.len();
                        read(
                            task,
                            &mut Sink { keys, take: &mut |own, value| visit(pool, Some(name.clone()), own, value) },
                        );
                    }
                }
            }
        }
    }
}

/// What a snapshot's field can be, to become a series.
pub(super) trait Reading {
    fn value(&self) -> MetricValue<'_>;
}

macro_rules! readings {
    ($($source:ty: |$reading:ident| $value:expr,)+) => {$(
        impl Reading for $source {
            fn value(&self) -> MetricValue<'_> {
                let $reading = *self;
                $value
            }
        }
    )+};
}

readings! {
    u64: |count| MetricValue::Integer(count),
    usize: |count| MetricValue::Integer(count as u64),
    f64: |number| MetricValue::Float(number),
    Duration: |duration| MetricValue::Float(duration.as_secs_f64()),
    SystemTime: |time| MetricValue::Float(unix_seconds(time)),
    &Histogram: |histogram| MetricValue::Histogram(histogram),
}

/// Takes the series that a metric has for one pool or task name. They may differ from one snapshot to the next.
pub(super) struct Sink<'a> {
    keys: &'static [&'static str],
    take: &'a mut dyn FnMut(OwnValues, MetricValue<'_>),
}

impl Sink<'_> {
    /// A series with these values for the metric's own labels. A scraper refuses two series with the same values.
    pub(super) fn labelled<const N: usize>(&mut self, values: [Cow<'static, str>; N], reading: impl Reading) {
        const { assert!(N <= MOST_OWN_LABELS) };
        debug_assert_eq!(N, self.keys.len(), "values for {:?}", self.keys);
        let mut values = values.into_iter();
        (self.take)(array::from_fn(|_| values.next().unwrap_or(Cow::Borrowed(""))), reading.value());
    }

    pub(super) fn one(&mut self, reading: impl Reading) {
        self.labelled([], reading);
    }

    /// `None` leaves the series out, since a zero would say something false.
    pub(super) fn if_any(&mut self, reading: Option<impl Reading>) {
        if let Some(reading) = reading {
            self.one(reading);
        }
    }

    pub(super) fn each<L: Label + PartialEq>(&mut self, counts: &Counts<L>) {
        counts.iter().for_each(|(label, count)| self.labelled([label.label().into()], count));
    }

    pub(super) fn each_pair<A: Label + PartialEq, B: Label + PartialEq>(&mut self, counts: &Counts<(A, B)>) {
        counts.iter().for_each(|((a, b), count)| self.labelled([a.label().into(), b.label().into()], count));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ThreadPool;

    #[test]
    fn label_values_can_be_made_at_each_reading() {
        let metric = Metric {
            name: "glasspool_example",
            kind: MetricKind::Gauge,
            labels: &["code", "task"],
            help: "",
            source: Source::Pool(|pool, out| {
                for task in pool.tasks.iter().filter(|task| task.accepted > 0) {
                    out.labelled(["used".into(), task.name.clone().into()], 1_u64);
                }
            }),
        };
        let registry = Registry::new();
        let pool = ThreadPool::single("mail").registry(&registry).build().unwrap();
        assert!(metric.read(&PoolSnapshot::all(&registry)).series.is_empty());

        pool.task("send").submit(|| ()).unwrap().join().unwrap();
        let family = metric.read(&PoolSnapshot::all(&registry));
        let labels: Vec<_> = family.series.iter().flat_map(MetricSeries::labels).collect();
        assert_eq!(labels, [("pool", "mail"), ("code", "used"), ("task", "send")]);
    }
}

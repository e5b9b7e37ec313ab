//! Metrics as plain data.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, iter};

use crate::registry;
use crate::snapshot::PoolId;
use crate::stats::Histogram;

/// One metric with all of its series, from [`Registry::collect`](crate::Registry::collect).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MetricFamily {
    /// The name as on the Prometheus page, with its unit and a counter's `_total`: `glasspool_busy_seconds_total`.
    pub name: &'static str,
    /// How its values behave.
    pub kind: MetricKind,
    /// `None` for a count.
    pub unit: Option<MetricUnit>,
    /// What it measures, and what a rise means.
    pub help: &'static str,
    /// In the order of the pools' names. All have the same label keys.
    pub series: Vec<MetricSeries>,
}

impl MetricFamily {
    /// The name without its unit and `_total`, for a library that adds those itself: `glasspool_busy`.
    pub fn stem(&self) -> &'static str {
        split_name(self.name).0
    }
}

/// A name's stem and unit.
pub(super) fn split_name(name: &str) -> (&str, Option<MetricUnit>) {
    let name = name.strip_suffix("_total").unwrap_or(name);
    name.strip_suffix("_seconds").map_or((name, None), |stem| (stem, Some(MetricUnit::Seconds)))
}

/// How the values of a [`MetricFamily`] behave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MetricKind {
    /// A total that only rises.
    Counter,
    /// A level at the moment of reading.
    Gauge,
    /// Every duration so far, counted in [`BUCKETS`](crate::BUCKETS).
    Histogram,
}

impl MetricKind {
    /// The word that Prometheus and OpenMetrics have for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
        }
    }
}

/// What the values of a [`MetricFamily`] are measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MetricUnit {
    /// A duration, or a Unix time.
    Seconds,
}

impl MetricUnit {
    /// The word that it adds to a name.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Seconds => "seconds",
        }
    }
}

/// A metric's value for one set of labels.
#[derive(Clone)]
pub struct MetricSeries {
    pub(super) value: StoredValue,
    pub(super) labels: Labels,
    pub(super) group: GroupId,
}

/// Changes when a name that was forgotten is used again, and its counters start from zero.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum GroupId {
    Pools(registry::GroupId),
    Executors(PoolId),
}

impl MetricSeries {
    /// Each label's key and unescaped value, `pool` first.
    pub fn labels(&self) -> impl Iterator<Item = (&'static str, &str)> {
        self.labels.iter()
    }

    /// The reading.
    pub fn value(&self) -> MetricValue<'_> {
        match &self.value {
            StoredValue::Integer(count) => MetricValue::Integer(*count),
            StoredValue::Float(number) => MetricValue::Float(*number),
            StoredValue::Histogram(all, index) => MetricValue::Histogram(&all[*index]),
        }
    }
}

impl fmt::Debug for MetricSeries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<_> = self.labels().collect();
        f.debug_struct("MetricSeries").field("labels", &labels).field("value", &self.value()).finish()
    }
}

/// The reading of a [`MetricSeries`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum MetricValue<'a> {
    /// A counter or gauge that counts things.
    Integer(u64),
    /// A counter or gauge that has fractions, as times do.
    Float(f64),
    /// The value of every series of a [`MetricKind::Histogram`], and of no other.
    Histogram(&'a Histogram),
}

impl MetricValue<'_> {
    /// A counter's or gauge's value. `None` for a histogram.
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Self::Integer(count) => Some(count as f64),
            Self::Float(number) => Some(number),
            Self::Histogram(_) => None,
        }
    }
}

/// A family's series share their histograms, and a pool's their names, so that a scrape does not allocate for each.
#[derive(Clone)]
pub(super) enum StoredValue {
    Integer(u64),
    Float(f64),
    Histogram(Arc<Vec<Histogram>>, usize),
}

/// The values of a metric's own labels, besides `pool` and the `task` of a per-task metric. Empty past their number.
pub(super) type OwnValues = [Cow<'static, str>; MOST_OWN_LABELS];
pub(super) const MOST_OWN_LABELS: usize = 2;

#[derive(Clone)]
pub(super) struct Labels {
    /// The pool's name and then its task names, with nothing between them.
    pub(super) names: Arc<str>,
    pub(super) pool_name_length: usize,
    /// Where in `names` the task's is.
    pub(super) task: Option<Range<usize>>,
    pub(super) own_keys: &'static [&'static str],
    pub(super) own_values: OwnValues,
}

impl Labels {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let task = self.task.clone().map(|place| ("task", &self.names[place]));
        let own = self.own_keys.iter().zip(&self.own_values).map(|(key, value)| (*key, &**value));
        iter::once(("pool", &self.names[..self.pool_name_length])).chain(task).chain(own)
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl Eq for Labels {}

impl Hash for Labels {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.iter().for_each(|(_, value)| value.hash(state));
    }
}

//! What the catalogue says of a metric, and how an exporter walks its series.

use std::time::{Duration, SystemTime};

use crate::clock::unix_seconds;
use crate::label::Label;
use crate::stats::{Counts, Histogram, Stats, TaskStats};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Counter,
    Gauge,
    Histogram,
}

impl Kind {
    #[cfg(any(test, feature = "prometheus"))]
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Histogram => "histogram",
        }
    }
}

pub(super) struct Metric {
    pub(super) name: &'static str,
    pub(super) kind: Kind,
    /// Its labels besides `pool` and `task`.
    pub(super) labels: &'static [&'static str],
    /// The contract: what it measures, when it moves, and what a rise means.
    pub(super) help: &'static str,
    pub(super) source: Source,
}

pub(super) enum Source {
    Pool(fn(&Stats, Sink<'_>)),
    /// Read for each task name, which becomes the label `task`.
    Task(fn(&TaskStats, Sink<'_>)),
}

/// A series' labels as keys and values, `pool` first.
pub(super) type Labels<'a> = &'a [(&'static str, &'a str)];

/// `pool`, `task` and two of the metric's own.
const MOST_LABELS: usize = 4;

impl Metric {
    /// Visits each series that this metric has for one pool name. Allocates nothing.
    pub(super) fn each_series(&self, stats: &Stats, mut visit: impl FnMut(Labels<'_>, Value<'_>)) {
        let mut emit = |task: Option<&str>, values: &[&'static str], value: Value<'_>| {
            debug_assert_eq!(values.len(), self.labels.len(), "{}", self.name);
            let (mut labels, mut count) = ([("pool", stats.name.as_str()); MOST_LABELS], 1);
            let own = self.labels.iter().copied().zip(values.iter().copied());
            for label in task.map(|task| ("task", task)).into_iter().chain(own) {
                labels[count] = label;
                count += 1;
            }
            visit(&labels[..count], value);
        };
        match self.source {
            Source::Pool(read) => read(stats, Sink(&mut |values, value| emit(None, values, value))),
            Source::Task(read) => {
                for task in &stats.tasks {
                    read(task, Sink(&mut |values, value| emit(Some(&task.name), values, value)));
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    Whole(u64),
    Seconds(f64),
    Histogram(&'a Histogram),
}

macro_rules! values {
    ($($source:ty => $convert:expr,)+) => {$(
        impl<'a> From<$source> for Value<'a> {
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )+};
}

values! {
    u64 => Self::Whole,
    usize => |count| Self::Whole(count as u64),
    Duration => |duration: Duration| Self::Seconds(duration.as_secs_f64()),
    SystemTime => |time| Self::Seconds(unix_seconds(time)),
    &'a Histogram => Self::Histogram,
}

/// Takes a metric's series: the values of its own labels, and the reading.
pub(super) struct Sink<'a>(&'a mut dyn FnMut(&[&'static str], Value<'_>));

impl Sink<'_> {
    pub(super) fn one<'v>(self, value: impl Into<Value<'v>>) {
        self.0(&[], value.into());
    }

    /// `None` leaves the series out, since a zero would say something false.
    pub(super) fn if_any<'v>(self, value: Option<impl Into<Value<'v>>>) {
        if let Some(value) = value {
            self.one(value);
        }
    }

    pub(super) fn each<L: Label + PartialEq>(self, counts: &Counts<L>) {
        counts.iter().for_each(|(label, count)| self.0(&[label.label()], count.into()));
    }

    pub(super) fn each_pair<A: Label + PartialEq, B: Label + PartialEq>(self, counts: &Counts<(A, B)>) {
        counts.iter().for_each(|((a, b), count)| self.0(&[a.label(), b.label()], count.into()));
    }
}

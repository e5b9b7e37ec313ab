//! What one recorder has been sent, so that the next round sends only the difference.

use std::collections::{HashMap, HashSet};
use std::mem;

use metrics::{Key, Label, Level, Metadata, Recorder, Unit};

use super::catalogue::CATALOGUE;
use super::metric::{Kind, Labels, Metric, Value};
use crate::registry::{Group, GroupId};
use crate::stats::Histogram;

static METADATA: Metadata<'static> = Metadata::new("glasspool", Level::INFO, Some(module_path!()));

#[derive(Default)]
pub(super) struct Sent {
    /// By id, not by name: a name that was forgotten and used again counts from zero.
    groups: HashMap<GroupId, Totals>,
    gauges: HashSet<Key>,
}

#[derive(Default)]
struct Totals {
    counters: HashMap<Key, u64>,
    histograms: HashMap<Key, Histogram>,
}

impl Sent {
    /// Handles are registered afresh each time: one that was kept would go dead at the exporter's idle timeout.
    pub(super) fn update(&mut self, recorder: &dyn Recorder, groups: Vec<Group>, with_histograms: bool) {
        let metrics = || CATALOGUE.iter().filter(|metric| with_histograms || metric.kind != Kind::Histogram);
        metrics().for_each(|metric| describe(recorder, metric));
        let mut earlier = mem::take(self);
        for group in groups {
            let (stats, mut totals) = (group.stats(), earlier.groups.remove(&group.id).unwrap_or_default());
            for metric in metrics() {
                metric.each_series(&stats, |labels, value| {
                    let key = key(metric, labels);
                    match (metric.kind, value) {
                        (_, Value::Histogram(histogram)) => totals.replay(recorder, key, histogram),
                        (Kind::Counter, Value::Whole(total)) => totals.raise(recorder, key, total),
                        // The facade counts in integers. The fraction goes out with the second that it completes.
                        (Kind::Counter, Value::Seconds(total)) => totals.raise(recorder, key, total as u64),
                        (_, Value::Whole(level)) => self.set(recorder, key, level as f64),
                        (_, Value::Seconds(level)) => self.set(recorder, key, level),
                    }
                });
            }
            self.groups.insert(group.id, totals);
        }
        // The facade cannot remove a series, and its last value would stand for ever.
        earlier.gauges.difference(&self.gauges).for_each(|key| recorder.register_gauge(key, &METADATA).set(0.0));
    }

    fn set(&mut self, recorder: &dyn Recorder, key: Key, level: f64) {
        recorder.register_gauge(&key, &METADATA).set(level);
        self.gauges.insert(key);
    }
}

impl Totals {
    /// `Counter::absolute` is a maximum, so it would freeze a counter that starts again.
    fn raise(&mut self, recorder: &dyn Recorder, key: Key, total: u64) {
        let counter = recorder.register_counter(&key, &METADATA);
        let sent = self.counters.entry(key).or_default();
        counter.increment(total.saturating_sub(*sent));
        *sent = total.max(*sent);
    }

    fn replay(&mut self, recorder: &dyn Recorder, key: Key, now: &Histogram) {
        let histogram = recorder.register_histogram(&key, &METADATA);
        let sent = self.histograms.entry(key).or_default();
        for (mean, count) in now.growth_since(sent) {
            histogram.record_many(mean, count.try_into().unwrap_or(usize::MAX));
        }
        sent.clone_from(now);
    }
}

fn key(metric: &Metric, labels: Labels<'_>) -> Key {
    let labels: Vec<_> = labels.iter().map(|&(key, value)| Label::new(key, value.to_owned())).collect();
    Key::from_parts(metric.name, labels)
}

fn describe(recorder: &dyn Recorder, metric: &Metric) {
    let (name, help) = (metric.name.into(), metric.help.into());
    let unit = metric.name.contains("_seconds").then_some(Unit::Seconds);
    match metric.kind {
        Kind::Counter => recorder.describe_counter(name, unit, help),
        Kind::Gauge => recorder.describe_gauge(name, unit, help),
        Kind::Histogram => recorder.describe_histogram(name, unit, help),
    }
}

//! What one recorder has been sent, so that the next round sends only the difference.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::ops::ControlFlow;

use super::family::{Labels, MetricFamily, MetricKind, MetricSeries, MetricValue};
use super::replay::Replay;
use crate::callback::{PanicGuard, Payload, catch};
use crate::registry::GroupId;

/// A recorder of any version of the facade. Each call registers its handle afresh: one that was kept would go dead at
/// the exporter's idle timeout.
pub(super) trait Recorder {
    fn describe(&self, family: &MetricFamily);
    fn increment(&self, series: &SeriesId, by: u64);
    fn set(&self, series: &SeriesId, level: f64);
    /// A function that records one sample, and breaks if the recorder does not want the series.
    fn histogram(&self, series: &SeriesId) -> impl FnMut(f64) -> ControlFlow<()>;
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SeriesId {
    pub(super) name: &'static str,
    pub(super) labels: Labels,
}

/// One reading on its way to the recorders, and what happened on the way.
pub(super) struct Round<'a> {
    families: &'a [MetricFamily],
    pub(super) found_recorder: bool,
    pub(super) first_panic: Option<Payload>,
}

impl<'a> Round<'a> {
    pub(super) fn new(families: &'a [MetricFamily]) -> Self {
        Self { families, found_recorder: false, first_panic: None }
    }

    /// Calls the recorder, so that its panic over one series does not hold up the others. `None` if it panicked.
    fn guard(&mut self, call: impl FnOnce()) -> Option<()> {
        catch(call).map_err(|payload| keep_first(&mut self.first_panic, payload)).ok()
    }
}

pub(super) fn keep_first(first: &mut Option<Payload>, payload: Payload) {
    match first {
        None => *first = Some(payload),
        // Dropping a payload runs user code too.
        Some(_) => PanicGuard::default().absorb(payload),
    }
}

/// A value counts as sent only once the recorder's call has returned.
#[derive(Default)]
pub(super) struct Sent {
    /// By id, not by name: a name that was forgotten and used again counts from zero.
    groups: HashMap<GroupId, Totals>,
    gauges: HashSet<SeriesId>,
}

#[derive(Default)]
struct Totals {
    counters: HashMap<SeriesId, u64>,
    histograms: HashMap<SeriesId, Replay>,
}

impl Sent {
    pub(super) fn update(&mut self, recorder: &impl Recorder, round: &mut Round<'_>) {
        let earlier_gauges = mem::take(&mut self.gauges);
        let mut groups = HashSet::new();
        for family in round.families {
            round.guard(|| recorder.describe(family));
            for series in &family.series {
                groups.insert(series.group);
                round.guard(|| self.send(recorder, family, series));
            }
        }
        self.groups.retain(|group, _| groups.contains(group));
        // The facade cannot remove a series, and its last value would stand for ever.
        for gauge in earlier_gauges {
            if !self.gauges.contains(&gauge) && round.guard(|| recorder.set(&gauge, 0.0)).is_none() {
                self.gauges.insert(gauge);
            }
        }
    }

    fn send(&mut self, recorder: &impl Recorder, family: &MetricFamily, series: &MetricSeries) {
        let id = SeriesId { name: family.name, labels: series.labels.clone() };
        let totals = self.groups.entry(series.group).or_default();
        match (family.kind, series.value()) {
            (_, MetricValue::Histogram(now)) => {
                totals.histograms.entry(id.clone()).or_default().catch_up(now, recorder.histogram(&id));
            }
            (MetricKind::Counter, MetricValue::Integer(total)) => totals.raise(recorder, id, total),
            // The facade counts in integers. The fraction goes out with the second that it completes.
            (MetricKind::Counter, MetricValue::Float(total)) => totals.raise(recorder, id, total as u64),
            (_, MetricValue::Integer(level)) => self.set(recorder, id, level as f64),
            (_, MetricValue::Float(level)) => self.set(recorder, id, level),
        }
    }

    fn set(&mut self, recorder: &impl Recorder, id: SeriesId, level: f64) {
        // Noted first, or a panic would make a gauge that still applies look like one that has gone.
        self.gauges.insert(id.clone());
        recorder.set(&id, level);
    }
}

impl Totals {
    /// `Counter::absolute` is a maximum, so it would freeze a counter that starts again.
    fn raise(&mut self, recorder: &impl Recorder, id: SeriesId, total: u64) {
        let sent = self.counters.entry(id.clone()).or_default();
        recorder.increment(&id, total.saturating_sub(*sent));
        *sent = total.max(*sent);
    }
}

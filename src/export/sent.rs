//! What one recorder has been sent, so that the next round sends only the difference.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::ops::ControlFlow;

use super::family::GroupId;
use super::family::{Labels, MetricFamily, MetricKind, MetricValue};
use super::pace::Pacing;
use super::replay::Replay;
use crate::callback::{PanicGuard, Payload, catch};
use crate::stats::Histogram;

/// A recorder of any version of the facade. Each call registers its handle afresh: one that was kept would go dead at
/// the exporter's idle timeout.
pub(super) trait Recorder {
    /// False for the facade's stand-in, which drops everything.
    fn is_installed(&self) -> bool;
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
    pacing: Pacing,
    pub(super) found_recorder: bool,
    pub(super) first_panic: Option<Payload>,
}

impl<'a> Round<'a> {
    pub(super) fn new(families: &'a [MetricFamily], pacing: Pacing) -> Self {
        Self { families, pacing, found_recorder: false, first_panic: None }
    }

    fn pacing_for(&self, recorder: &impl Recorder) -> Pacing {
        if recorder.is_installed() { self.pacing } else { Pacing::NONE }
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
    /// Sends first what would be missed most, since a recorder with a full queue drops the rest.
    pub(super) fn update(&mut self, recorder: &impl Recorder, round: &mut Round<'_>) {
        let (mut counters, mut gauges, mut histograms) = (Vec::new(), Vec::new(), Vec::new());
        let mut groups = HashSet::new();
        for family in round.families {
            round.guard(|| recorder.describe(family));
            for series in &family.series {
                let (group, id) = (series.group, SeriesId { name: family.name, labels: series.labels.clone() });
                groups.insert(group);
                match (family.kind, series.value()) {
                    (_, MetricValue::Histogram(now)) => histograms.push((group, id, now)),
                    (MetricKind::Counter, MetricValue::Integer(total)) => counters.push((group, id, total)),
                    // The facade counts in integers. The fraction goes out with the second that it completes.
                    (MetricKind::Counter, MetricValue::Float(total)) => counters.push((group, id, total as u64)),
                    (_, MetricValue::Integer(level)) => gauges.push((id, level as f64)),
                    (_, MetricValue::Float(level)) => gauges.push((id, level)),
                }
            }
        }
        self.groups.retain(|group, _| groups.contains(group));

        let unchanged = self.raise_counters(counters, recorder, round);
        self.set_gauges(gauges, recorder, round);
        // These create a series at zero, or keep it from the exporter's idle timeout. No count is lost with one.
        let mut bursts = round.pacing_for(recorder).bulk(unchanged.len() as u64);
        for id in unchanged {
            bursts.wait();
            round.guard(|| recorder.increment(&id, 0));
        }
        self.replay_histograms(histograms, recorder, round);
    }

    /// Gives back the counters that have not risen, unsent.
    fn raise_counters(
        &mut self,
        counters: Vec<(GroupId, SeriesId, u64)>,
        recorder: &impl Recorder,
        round: &mut Round<'_>,
    ) -> Vec<SeriesId> {
        let (mut unchanged, mut bursts) = (Vec::new(), round.pacing_for(recorder).increments());
        for (group, id, total) in counters {
            let sent = self.groups.entry(group).or_default().counters.entry(id.clone()).or_default();
            if total <= *sent {
                unchanged.push(id);
                continue;
            }
            bursts.wait();
            // `Counter::absolute` is a maximum, so it would freeze a counter that starts again.
            if round.guard(|| recorder.increment(&id, total - *sent)).is_some() {
                *sent = total;
            }
        }
        unchanged
    }

    fn set_gauges(&mut self, gauges: Vec<(SeriesId, f64)>, recorder: &impl Recorder, round: &mut Round<'_>) {
        let (mut gone, mut bursts) = (mem::take(&mut self.gauges), round.pacing_for(recorder).gauges());
        for (id, level) in gauges {
            bursts.wait();
            round.guard(|| recorder.set(&id, level));
            gone.remove(&id);
            self.gauges.insert(id);
        }
        // The facade cannot remove a series, and its last value would stand for ever.
        for id in gone {
            bursts.wait();
            if round.guard(|| recorder.set(&id, 0.0)).is_none() {
                self.gauges.insert(id);
            }
        }
    }

    fn replay_histograms(
        &mut self,
        histograms: Vec<(GroupId, SeriesId, &Histogram)>,
        recorder: &impl Recorder,
        round: &mut Round<'_>,
    ) {
        let samples = histograms.iter().map(|(group, id, now)| self.replay(*group, id).gain(now)).sum();
        let mut bursts = round.pacing_for(recorder).bulk(samples);
        for (group, id, now) in histograms {
            round.guard(|| {
                let mut record = recorder.histogram(&id);
                self.replay(group, &id).catch_up(now, |sample| {
                    record(sample)?;
                    bursts.wait();
                    ControlFlow::Continue(())
                });
            });
        }
    }

    fn replay(&mut self, group: GroupId, id: &SeriesId) -> &mut Replay {
        self.groups.entry(group).or_default().histograms.entry(id.clone()).or_default()
    }
}

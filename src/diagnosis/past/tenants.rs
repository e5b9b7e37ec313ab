//! Adding up what the heaviest tenants have done, in bounded memory.

use std::time::Duration;

use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::thresholds::tenants::{KEPT, LEAST_SHARE};
use crate::snapshot::TenantFlow;
use crate::sort::Sort;

/// A tenant that sent many of the tasks, or held much of the workers' time, in a [`Finding`](crate::Finding)'s last few
/// seconds or in an [`Episode`](crate::Episode).
///
/// A pool counts only for its heaviest tenants, so the figures may be too low. They are close for one that stands out.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct HeavyTenant {
    /// Its id as it displays, cut to 63 bytes.
    pub name: String,
    /// The tasks that it offered.
    pub arrived: u64,
    /// Those of them that were refused.
    pub refused: u64,
    /// The time for which its tasks held workers. In an episode, a run counts once it has ended.
    #[cfg_attr(feature = "serde", serde(rename = "busy_seconds", serialize_with = "crate::serialize::seconds"))]
    pub busy: Duration,
    /// Its share of the time that all tasks held workers, from 0 to 1.
    pub share: f64,
}

// Its share is never NaN.
impl Eq for HeavyTenant {}

impl std::fmt::Display for HeavyTenant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self { name, arrived, refused, .. }, percent) = (self, 100.0 * self.share);
        write!(f, "{name:?} ({arrived} sent, {refused} rejected, {percent:.0}% of the workers' time)")
    }
}

/// When it is full, the lightest tenant makes way for a new one.
#[derive(Clone, Debug, Default)]
pub(crate) struct TenantTotals(Vec<TenantFlow>);

impl TenantTotals {
    pub(crate) fn add(&mut self, flow: &TenantFlow) {
        if let Some(known) = self.0.iter_mut().find(|known| known.name == flow.name) {
            (known.arrived, known.refused) = (known.arrived + flow.arrived, known.refused + flow.refused);
            (known.finished, known.busy) = (known.finished + flow.finished, known.busy + flow.busy);
            return;
        }
        if self.0.len() == KEPT {
            let (arrived, busy) = (self.0.iter().map(|one| one.arrived).sum(), self.0.iter().map(|one| one.busy).sum());
            self.sort(arrived, Duration::as_secs_f64(&busy));
            self.0.pop();
        }
        self.0.push(flow.clone());
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &TenantFlow> {
        self.0.iter()
    }

    /// The few that stand out, the heaviest first. All tasks together were so many, and held workers for `busy` seconds.
    pub(crate) fn heaviest(mut self, arrived: u64, busy: f64) -> Vec<HeavyTenant> {
        // A run counts whole when it ends, so one that began earlier can make the parts more than the whole.
        let busy = busy.max(self.0.iter().map(|flow| flow.busy.as_secs_f64()).sum());
        self.sort(arrived, busy);
        let publish = |flow: &TenantFlow| HeavyTenant {
            name: flow.name.to_string(),
            arrived: flow.arrived,
            refused: flow.refused,
            busy: flow.busy,
            share: share(flow.busy.as_secs_f64(), busy),
        };
        self.0.iter().filter(|flow| weight(flow, arrived, busy) >= LEAST_SHARE).take(LISTED).map(publish).collect()
    }

    fn sort(&mut self, arrived: u64, busy: f64) {
        self.0.order_by(|a, b| weight(b, arrived, busy).total_cmp(&weight(a, arrived, busy)));
    }
}

impl<'a> Extend<&'a TenantFlow> for TenantTotals {
    fn extend<I: IntoIterator<Item = &'a TenantFlow>>(&mut self, flows: I) {
        flows.into_iter().for_each(|flow| self.add(flow));
    }
}

/// The larger of its shares of the tasks and of the time.
fn weight(flow: &TenantFlow, arrived: u64, busy: f64) -> f64 {
    share(flow.arrived as f64, arrived as f64).max(share(flow.busy.as_secs_f64(), busy))
}

fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heavy_outlast_any_number_of_light_ones() {
        let flow = |name: &str, arrived, millis| TenantFlow {
            name: name.into(),
            arrived,
            busy: Duration::from_millis(millis),
            ..TenantFlow::default()
        };
        let mut totals = TenantTotals::default();
        for number in 0..1_000 {
            totals.extend(&[flow(&number.to_string(), 10, 10), flow("flood", 89, 10), flow("slow", 1, 20)]);
        }
        assert_eq!(totals.iter().count(), KEPT);
        assert!(totals.clone().heaviest(100_000, 20.0).iter().map(|one| one.share).sum::<f64>() <= 1.0);
        let heaviest =
            Vec::from_iter(totals.heaviest(100_000, 40.0).into_iter().map(|one| (one.name, one.arrived, one.share)));
        assert_eq!(heaviest, [("flood".to_owned(), 89_000, 0.25), ("slow".to_owned(), 1_000, 0.5)]);
    }
}

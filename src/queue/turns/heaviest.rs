//! The tenants that send the most tasks or use the most time, in a fixed amount of memory.
//!
//! Tenants are spread over a few buckets, and each bucket holds a majority vote: a task of the tenant that has the bucket
//! adds to its lead, any other takes from it, and the bucket changes hands when the lead is gone. So a tenant that outweighs
//! the others of its bucket ends up with it. Its figures count from when it took the bucket, and are never too high.

use std::time::Duration;

use crate::sort::Sort;
use crate::task::Tenant;

const BUCKETS: usize = 64;
/// How many tenants are reported by each measure.
const REPORTED: usize = 8;

/// What a tenant has done since the last report, at least.
#[derive(Clone, Copy)]
pub(crate) struct TenantLoad {
    pub(crate) tenant: Tenant,
    /// Tasks offered, whether or not they were taken.
    pub(crate) arrived: u64,
    pub(crate) refused: u64,
    /// The runs that have ended, and their time.
    pub(crate) finished: u64,
    pub(crate) busy: Duration,
}

#[derive(Default)]
pub(super) struct Heaviest {
    by_tasks: Votes,
    by_time: Votes,
    /// Changes with each report, so that two heavy tenants do not keep sharing a bucket.
    round: u32,
}

/// For each bucket, its tenant and that tenant's lead.
#[derive(Default)]
struct Votes(Vec<Option<(TenantLoad, u64)>>);

impl Votes {
    /// Gives the tenant's figures if it has the bucket afterwards.
    #[inline]
    fn cast(&mut self, tenant: &Tenant, weight: u64, round: u32) -> Option<&mut TenantLoad> {
        if self.0.is_empty() {
            self.0.resize(BUCKETS, None);
        }
        let bucket = &mut self.0[tenant.key.0.get().rotate_right(round) as usize % BUCKETS];
        match bucket {
            Some((load, lead)) if load.tenant.key == tenant.key => *lead = lead.saturating_add(weight),
            Some((_, lead)) if *lead >= weight => {
                *lead -= weight;
                return None;
            }
            _ => {
                let lead = weight - bucket.as_ref().map_or(0, |(_, lead)| *lead);
                *bucket = Some((
                    TenantLoad { tenant: *tenant, arrived: 0, refused: 0, finished: 0, busy: Duration::ZERO },
                    lead,
                ));
            }
        }
        bucket.as_mut().map(|(load, _)| load)
    }

    fn take(&mut self) -> Vec<TenantLoad> {
        std::mem::take(&mut self.0).into_iter().flatten().map(|(load, _)| load).collect()
    }
}

impl Heaviest {
    #[inline]
    pub(super) fn count_arrival(&mut self, tenant: &Tenant, is_refused: bool) {
        if let Some(load) = self.by_tasks.cast(tenant, 1, self.round) {
            (load.arrived, load.refused) = (load.arrived + 1, load.refused + u64::from(is_refused));
        }
    }

    #[inline]
    pub(super) fn count_time(&mut self, tenant: &Tenant, nanos: u64) {
        if let Some(load) = self.by_time.cast(tenant, nanos, self.round) {
            (load.finished, load.busy) = (load.finished + 1, load.busy + Duration::from_nanos(nanos));
        }
    }

    /// The heaviest by tasks, and then any others that are among the heaviest by time.
    pub(super) fn take(&mut self) -> Vec<TenantLoad> {
        self.round = self.round.wrapping_add(7);
        let mut loads = self.by_tasks.take();
        for timed in self.by_time.take() {
            match loads.iter_mut().find(|load| load.tenant.key == timed.tenant.key) {
                Some(load) => (load.finished, load.busy) = (timed.finished, timed.busy),
                None => loads.push(timed),
            }
        }
        loads.order_by_key(|load| std::cmp::Reverse(load.busy));
        let least_busy = loads.get(REPORTED).map(|load| load.busy);
        loads.order_by_key(|load| std::cmp::Reverse(load.arrived));
        let is_heavy = |(place, load): &(usize, TenantLoad)| *place < REPORTED || Some(load.busy) > least_busy;
        loads.into_iter().enumerate().filter(is_heavy).map(|(_, load)| load).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_heavy_tenant_of_each_kind_is_found_among_many_and_never_overstated() {
        let (mut heaviest, flood, slow) = (Heaviest::default(), Tenant::of("flood"), Tenant::of("slow"));
        for number in 0..20_000_u64 {
            heaviest.count_arrival(&Tenant::of(number), false);
            heaviest.count_time(&Tenant::of(number), 1_000);
            if number % 5 == 0 {
                heaviest.count_arrival(&flood, true);
                heaviest.count_time(&slow, 5_000);
            }
        }
        let loads = heaviest.take();
        let slowest = loads.iter().max_by_key(|load| load.busy).unwrap();
        assert_eq!((loads[0].tenant.to_string(), slowest.tenant.to_string()), ("flood".into(), "slow".into()));
        assert!((3_900..=4_000).contains(&loads[0].refused) && loads[0].refused == loads[0].arrived);
        assert!((19..=20).contains(&slowest.busy.as_millis()) && loads.len() <= 2 * REPORTED);
        assert!(heaviest.take().is_empty());
    }
}

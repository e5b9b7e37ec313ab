//! Saying who: the heaviest tenants of any finding, and an overload that is one tenant's doing.

use std::sync::Arc;

use super::pressure::advise_shedding;
use crate::diagnosis::evidence::{blame, describe_queue};
use crate::diagnosis::past::{HeavyTenant, Span};
use crate::diagnosis::thresholds::RECENT;
use crate::diagnosis::thresholds::size::FULL;
use crate::diagnosis::thresholds::tenants::*;
use crate::diagnosis::words::{figure, percent, seconds};
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;
use crate::snapshot::TenantFlow;
use crate::sort::Sort;

/// The recent trouble, or all that is recent if none of it was trouble.
fn recent<'a>(&Evidence { pool, past, .. }: &Evidence<'a>) -> Option<Span<'a>> {
    Span::of(pool, past, RECENT, |tick| !tick.is_well()).or_else(|| Span::of(pool, past, RECENT, |_| true))
}

pub(in crate::diagnosis) fn heaviest(evidence: &Evidence) -> Vec<HeavyTenant> {
    recent(evidence).map(|span| heaviest_in(evidence, &span)).unwrap_or_default()
}

/// With the tasks that are still running, since those that hang never end.
fn heaviest_in(&Evidence { pool, past, .. }: &Evidence, span: &Span) -> Vec<HeavyTenant> {
    let mut totals = past.tenants_since(span.start);
    for (_, task) in pool.tasks() {
        let Some(name) = task.tenant.clone() else { continue };
        totals.add(&TenantFlow { name, busy: task.age.min(past.at() - span.start), ..TenantFlow::default() });
    }
    totals.heaviest(span.flow.arrived.into(), span.flow.busy.into())
}

/// One tenant that asks for most of the work, in a pool that could serve all the others.
pub(in crate::diagnosis) struct Flood {
    tenant: Arc<str>,
    own: Demand,
    others: Demand,
}

#[derive(Clone, Copy)]
struct Demand {
    per_second: f64,
    /// In seconds.
    run: f64,
}

impl Demand {
    fn threads(self) -> f64 {
        self.per_second * self.run
    }
}

impl Flood {
    /// `has_slowed` is whether runs are longer than usual, for another reason than a surge.
    pub(in crate::diagnosis) fn find(
        &Evidence { pool, past, .. }: &Evidence,
        span: &Span,
        has_slowed: bool,
    ) -> Option<Self> {
        let (all, totals) = (&span.flow, past.tenants_since(span.start));
        let split = |flow: &TenantFlow| {
            let (arrived, finished, busy) = (flow.arrived as f64, flow.finished as f64, flow.busy.as_secs_f64());
            let (their_tasks, their_runs) = (f64::from(all.arrived) - arrived, f64::from(all.finished) - finished);
            // The two counts are read a moment apart, so a tenant that is alone can seem to have company.
            let has_company = totals.iter().count() > 1 || their_tasks >= LEAST_SHARE * arrived;
            let own = Demand { per_second: arrived / span.seconds, run: busy / finished };
            let run = if their_runs >= FEWEST_RUNS {
                (f64::from(all.run_time) - busy).max(0.0) / their_runs
            } else {
                own.run
            };
            let others = Demand { per_second: their_tasks.max(0.0) / span.seconds, run };
            (has_company && finished >= FEWEST_RUNS).then(|| Self { tenant: flow.name.clone(), own, others })
        };
        let flood = totals.iter().filter_map(split).max_by(|a, b| a.share().total_cmp(&b.share()))?;
        let capacity = FULL * pool.threads as f64;
        let tips_it = (flood.others.threads()..flood.others.threads() + flood.own.threads()).contains(&capacity);
        // When everyone's tasks slow down, the largest customer is not to blame.
        (tips_it && flood.share() >= MOST && (flood.is_slow() || !has_slowed)).then_some(flood)
    }

    /// Of the work that is asked for.
    fn share(&self) -> f64 {
        self.own.threads() / (self.own.threads() + self.others.threads()).max(f64::MIN_POSITIVE)
    }

    fn is_slow(&self) -> bool {
        self.own.run >= FAR_LONGER * self.others.run
    }

    pub(in crate::diagnosis) fn why_no_size(&self) -> String {
        format!("the pool has enough threads for all but the tenant {:?}", self.tenant)
    }

    pub(super) fn report(&self, &Evidence { pool, .. }: &Evidence, span: &Span) -> Cause {
        let (Self { tenant, own, others }, share) = (self, percent(self.share()));
        let summary = format!("Tenant {tenant:?} asks for {share} of the work, and the pool cannot serve that much.");
        let mut finding = Finding::new(
            FindingCode::LoadSurged,
            summary,
            "Find why it sends so much, and whether it is retrying. The other tenants get their share of the workers \
             first.",
        );
        let describe = |demand: &Demand| {
            format!("{} tasks a second, which run for {}", figure(demand.per_second), seconds(demand.run))
        };
        let needed = format!("that is work for {} of the {} threads", figure(others.threads()), pool.threads);
        finding.evidence =
            vec![format!("it sends {}", describe(own)), format!("all others send {}: {needed}", describe(others))];
        finding.evidence.extend(describe_queue(pool));
        let mut loads: Vec<_> = span.loads.iter().filter(|load| load.flow.arrived > 0).collect();
        loads.order_by(|a, b| (b.per_second * b.run).total_cmp(&(a.per_second * a.run)));
        finding.culprits = blame(pool, loads.first().map(|load| &*load.now.name));
        if self.is_slow() && pool.config.limit_running_per_tenant.is_none() {
            finding.advice += LIMIT_IT;
        }
        advise_shedding(pool, &mut finding);
        finding.weighing(own.threads()).sized_if("If its load is legitimate")
    }
}

const LIMIT_IT: &str = " To keep one tenant's long tasks from holding every worker, set limit_running_per_tenant.";

/// Advises a limit if one tenant holds most of the workers with few of the tasks.
pub(super) fn advise_tenant_limit(evidence: &Evidence, finding: &mut Finding) {
    let Some(span) = recent(evidence).filter(|_| evidence.pool.config.limit_running_per_tenant.is_none()) else {
        return;
    };
    let hogs = |tenant: &HeavyTenant| {
        tenant.share >= MOST && FAR_LONGER * (tenant.arrived as f64) < tenant.share * f64::from(span.flow.arrived)
    };
    if let Some(HeavyTenant { name, share, .. }) = heaviest_in(evidence, &span).into_iter().find(hogs) {
        finding
            .evidence
            .push(format!("the tenant {name:?} has {} of the workers' time, with few of the tasks", percent(share)));
        finding.advice += LIMIT_IT;
    }
}

/// Whether one tenant sends most of the tasks, and not all. That may prove a flood once it has been measured.
pub(in crate::diagnosis) fn may_be_flooded(evidence: &Evidence) -> bool {
    recent(evidence).is_some_and(|span| {
        let totals = evidence.past.tenants_since(span.start);
        let all = totals.iter().map(|flow| flow.arrived).sum::<u64>() as f64;
        totals.iter().count() > 1 && totals.iter().any(|flow| flow.arrived as f64 >= MOST * all)
    })
}

/// A tenant that has as many tasks running as it may.
pub(in crate::diagnosis) fn at_its_limit<'a>(&Evidence { pool, .. }: &Evidence<'a>) -> Option<(&'a str, usize)> {
    let limit = pool.config.limit_running_per_tenant?;
    let running = || pool.tasks().filter_map(|(_, task)| task.tenant.as_deref());
    running().find(|tenant| running().filter(|other| other == tenant).count() >= limit).map(|tenant| (tenant, limit))
}

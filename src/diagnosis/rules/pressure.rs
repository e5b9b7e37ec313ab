//! Whether a pool is failing to keep up.
//!
//! A long queue is only one way that shows. A hand-off or a short queue turns work away while nothing waits long, and
//! `Block` moves the wait to the submitters. Each sign is first *suspected* from one snapshot, and then *confirmed* by
//! watching the workers, so that it ends with the overload.

use crate::diagnosis::Finding;
use crate::diagnosis::evidence::{Streak, describe_queue, streak};
use crate::diagnosis::past::Span;
use crate::diagnosis::thresholds::JUST_NOW;
use crate::diagnosis::thresholds::saturation::*;
use crate::diagnosis::words::time;
use crate::snapshot::{Happening, PoolKind, Snapshot};

/// The signs of overload that a pool shows.
#[derive(Clone, Copy, Debug)]
pub(in crate::diagnosis) struct Pressure {
    has_backlog: bool,
    holds_submitters: bool,
    /// Tasks that did not fit, or expired.
    refusals: Option<Streak>,
    /// Tasks that would have waited too long, or missed their deadline.
    shed: Option<Streak>,
}

impl Pressure {
    pub(super) fn suspected(pool: &Snapshot) -> Option<Self> {
        let (target, is_by_design) = (pool.config.wait_target, pool.config.expect_backlog);
        let refusals = streak(pool, |kind| match kind {
            Happening::Rejected | Happening::Expired => true,
            Happening::Diverted | Happening::Evicted => !is_by_design,
            _ => false,
        });
        // Each submitter that begins to wait leaves this event. With none left in a streak, it began long ago.
        let full = streak(pool, |kind| *kind == Happening::AtMaximum);
        let has_waiters = pool.blocked_submitters > 0 || full.as_ref().is_some_and(goes_on);
        let is_going_on = |streak: &Streak| streak.ended < JUST_NOW || goes_on(streak);
        let signs = Self {
            has_backlog: !is_by_design && pool.waiting() > 0 && pool.oldest_wait >= target,
            holds_submitters: !is_by_design && has_waiters && full.is_none_or(|full| full.began >= target),
            refusals: refusals.filter(is_going_on),
            // A deadline can also be too short for a pool that is idle.
            shed: streak(pool, |kind| *kind == Happening::Shed)
                .filter(|shed| is_going_on(shed) && !pool.has_a_free_worker()),
        };
        // Tasks behind a limit or a key fill the queue and expire in it, though workers are free.
        let is_only_held = pool.queued() > pool.waiting() && (pool.waiting() == 0 || pool.has_a_free_worker());
        signs.if_any().filter(|_| pool.threads > 0 && !is_only_held)
    }

    pub(in crate::diagnosis) fn confirmed(pool: &Snapshot, watched: &Span) -> Option<Self> {
        let (signs, busy) = (Self::suspected(pool)?, watched.occupancy().busy_share());
        let blocked = watched.submit_blocked.as_secs_f64() / watched.seconds;
        let is_refusing = |streak: &Streak| {
            watched.flow.overflow() > 0
                || watched.flow.expired > 0
                || busy >= if goes_on(streak) { BUSY_WHILE_REFUSING } else { ALWAYS_BUSY }
        };
        let signs = Self {
            // Very short tasks are seldom caught running.
            has_backlog: signs.has_backlog && (busy >= BUSY_WITH_A_BACKLOG || watched.flow.finished > 0),
            holds_submitters: signs.holds_submitters
                && (blocked >= BLOCKED_SHARE || busy >= ALWAYS_BUSY && blocked > 0.0),
            refusals: signs.refusals.filter(is_refusing),
            shed: signs.shed.filter(|_| busy >= ALWAYS_BUSY),
        };
        signs.if_any()
    }

    fn if_any(self) -> Option<Self> {
        (self.has_backlog || self.holds_submitters || self.turned_away().is_some()).then_some(self)
    }

    /// The longer of its streaks of refusals.
    pub(in crate::diagnosis) fn turned_away(&self) -> Option<Streak> {
        self.refusals.into_iter().chain(self.shed).max_by_key(|streak| streak.count)
    }

    pub(super) fn sheds_load(&self) -> bool {
        self.shed.is_some()
    }

    pub(super) fn describe(&self, pool: &Snapshot) -> impl Iterator<Item = String> {
        let line = |what: &str, kinds: &[Happening]| {
            let Streak { count, began, .. } =
                streak(pool, |kind| kinds.contains(kind)).filter(|_| self.refusals.is_some())?;
            Some(format!("tasks {what} in the last {}: {count}", time(began)))
        };
        let lost = line("rejected, evicted or expired", &[Happening::Rejected, Happening::Evicted, Happening::Expired]);
        let diverted = line("that did not fit, and went to their submitters or a handler,", &[Happening::Diverted]);
        let blocked =
            self.holds_submitters.then(|| format!("submitters keep waiting for room: {} now", pool.blocked_submitters));
        let shed = self.shed.map(|Streak { count, began, .. }| {
            format!(
                "tasks rejected at once in the last {}, since they would have started too late: {count}",
                time(began)
            )
        });
        [describe_queue(pool), shed, lost, diverted, blocked].into_iter().flatten()
    }
}

/// For a pool whose tasks wait too long.
pub(super) fn advise_shedding(pool: &Snapshot, finding: &mut Finding) {
    let config = &pool.config;
    let waits_long = pool.waiting() > 0 && pool.oldest_wait >= config.wait_target && !config.expect_backlog;
    let is_shedding = config.shed_load || streak(pool, |kind| *kind == Happening::Shed).is_some();
    if waits_long && !is_shedding && pool.kind != PoolKind::Scheduled {
        finding.advice += " If callers give up waiting, set shed_load(true), or give each task a deadline.";
    }
}

/// Whether the silence since the last event is no longer than the streak's own pace explains.
fn goes_on(streak: &Streak) -> bool {
    let usual_gap = || streak.began.saturating_sub(streak.ended).div_f64((streak.count - 1) as f64);
    streak.count > 1 && streak.ended <= SHORT_SILENCE.max(GAPS * usual_gap())
}

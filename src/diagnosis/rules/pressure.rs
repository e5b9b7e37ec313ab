//! Whether a pool is failing to keep up.
//!
//! A long queue is only one way that shows. A hand-off or a short queue turns work away while nothing waits long, and
//! `Block` moves the wait to the submitters. Each sign is first *suspected* from one look, and then *confirmed* by
//! watching the workers, so that it ends with the overload.

use std::time::Duration;

use crate::diagnosis::Sample;
use crate::diagnosis::evidence::{Streak, describe_queue, streak};
use crate::diagnosis::words::time;
use crate::event::EventKind;
use crate::label::{Outcome, RejectAction, RejectReason, StartFailure};
use crate::snapshot::Snapshot;

/// A silence this short does not end a streak.
const SHORT_SILENCE: Duration = Duration::from_millis(250);
/// How long a lone refusal counts, if the workers stay busy.
const LONE_REFUSAL: Duration = Duration::from_secs(1);

/// The signs of overload that a pool shows.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pressure {
    has_backlog: bool,
    holds_submitters: bool,
    /// Tasks rejected, evicted or expired.
    pub(super) refusals: Option<Streak>,
}

impl Pressure {
    pub(super) fn suspected(pool: &Snapshot) -> Option<Self> {
        let (target, is_by_design) = (pool.config.wait_target, pool.config.expect_backlog);
        let refusals = streak(pool, |kind| match kind {
            EventKind::TaskRejected { reason: RejectReason::Saturated, action, .. } => {
                !is_by_design || matches!(action, RejectAction::Returned | RejectAction::Discarded)
            }
            EventKind::TaskFinished { outcome: Outcome::Evicted, .. } => !is_by_design,
            EventKind::TaskFinished { outcome: Outcome::Expired, .. } => true,
            _ => false,
        });
        // Each submitter that begins to wait leaves this event. With none left in a streak, it began long ago.
        let full =
            streak(pool, |kind| matches!(kind, EventKind::WorkerStartFailed { reason: StartFailure::Limit, .. }));
        let has_waiters = pool.blocked_submitters > 0 || full.as_ref().is_some_and(goes_on);
        let signs = Self {
            has_backlog: !is_by_design && pool.waiting() > 0 && pool.oldest_wait >= target,
            holds_submitters: !is_by_design && has_waiters && full.is_none_or(|full| full.began >= target),
            refusals: refusals.filter(|streak| streak.ended < LONE_REFUSAL || goes_on(streak)),
        };
        // Tasks behind a limit or a key fill the queue and expire in it, though workers are free.
        let is_only_held = pool.queued() > pool.waiting() && (pool.waiting() == 0 || pool.has_a_free_worker());
        signs.if_any().filter(|_| pool.threads > 0 && !is_only_held)
    }

    pub(super) fn confirmed(pool: &Snapshot, sample: &Sample) -> Option<Self> {
        let (signs, busy, blocked) = (Self::suspected(pool)?, sample.busy_share(), sample.submit_blocked);
        // A pool with no queue to smooth its arrivals refuses work long before its workers are always busy.
        let is_refusing = |streak: &Streak| sample.turned_away > 0 || busy >= if goes_on(streak) { 0.25 } else { 0.9 };
        let signs = Self {
            // Very short tasks are seldom caught running.
            has_backlog: signs.has_backlog && (busy >= 0.5 || sample.completed > 0),
            holds_submitters: signs.holds_submitters
                && (blocked >= sample.length / 2 || busy >= 0.9 && !blocked.is_zero()),
            refusals: signs.refusals.filter(is_refusing),
        };
        signs.if_any()
    }

    fn if_any(self) -> Option<Self> {
        (self.has_backlog || self.holds_submitters || self.refusals.is_some()).then_some(self)
    }

    pub(super) fn describe(&self, pool: &Snapshot) -> impl Iterator<Item = String> {
        let refused = self.refusals.map(|Streak { count, began, .. }| {
            format!("tasks rejected, evicted or expired in the last {}: {count}", time(began))
        });
        let blocked =
            self.holds_submitters.then(|| format!("submitters keep waiting for room: {} now", pool.blocked_submitters));
        [describe_queue(pool), refused, blocked].into_iter().flatten()
    }
}

/// Whether the silence since the last event is no longer than the streak's own pace explains.
fn goes_on(streak: &Streak) -> bool {
    let usual_gap = || streak.began.saturating_sub(streak.ended).div_f64((streak.count - 1) as f64);
    streak.count > 1 && streak.ended <= SHORT_SILENCE.max(4 * usual_gap())
}

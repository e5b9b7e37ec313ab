//! Whether a pool is failing to keep up.
//!
//! A long queue is only one way that shows. A hand-off or a short queue turns work away while nothing waits long, and
//! `Block` moves the wait to the submitters. Each sign is first *suspected* from one look, and then *confirmed* by
//! watching the workers, so that it ends with the overload.

use std::time::Duration;

use super::evidence::Streak;
use super::{Evidence, Sample};
use crate::event::EventKind;
use crate::label::{Outcome, RejectReason, StartFailure};

/// A wait this long is a backlog.
const LONG_WAIT: Duration = Duration::from_millis(250);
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
    pub(super) fn suspected(pool: &Evidence) -> Option<Self> {
        let refusals = pool.streak(|kind| {
            matches!(
                kind,
                EventKind::TaskRejected { reason: RejectReason::Saturated, .. }
                    | EventKind::TaskFinished { outcome: Outcome::Evicted | Outcome::Expired, .. }
            )
        });
        // Each submitter that begins to wait leaves this event. With none left in a streak, it began long ago.
        let full = pool.streak(|kind| matches!(kind, EventKind::WorkerStartFailed { reason: StartFailure::Limit, .. }));
        let has_waiters = pool.stats.blocked_submitters > 0 || full.as_ref().is_some_and(goes_on);
        let signs = Self {
            has_backlog: pool.stats.oldest_queued >= LONG_WAIT,
            holds_submitters: has_waiters && full.is_none_or(|full| full.began >= LONG_WAIT),
            refusals: refusals.filter(|streak| streak.ended < LONE_REFUSAL || goes_on(streak)),
        };
        signs.if_any().filter(|_| pool.stats.threads > 0)
    }

    pub(super) fn confirmed(pool: &Evidence, sample: &Sample) -> Option<Self> {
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

    pub(super) fn describe(&self, pool: &Evidence) -> impl Iterator<Item = String> {
        let refused = self.refusals.map(|Streak { count, began, .. }| {
            format!("tasks rejected, evicted or expired in the last {began:.1?}: {count}")
        });
        let blocked = self
            .holds_submitters
            .then(|| format!("submitters keep waiting for room: {} now", pool.stats.blocked_submitters));
        [pool.describe_queue(), refused, blocked].into_iter().flatten()
    }
}

/// Whether the silence since the last event is no longer than the streak's own pace explains.
fn goes_on(streak: &Streak) -> bool {
    let usual_gap = || streak.began.saturating_sub(streak.ended).div_f64((streak.count - 1) as f64);
    streak.count > 1 && streak.ended <= LONG_WAIT.max(4 * usual_gap())
}

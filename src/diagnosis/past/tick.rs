//! What a pool did between two snapshots.

use std::ops::AddAssign;
use std::time::Duration;

use crate::snapshot::{NameSnapshot, NameTotals};

/// The pool as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tick {
    /// When it ended, by the monotonic clock.
    pub(crate) at: Duration,
    pub(crate) length: Duration,
    /// The longest wait for a worker that ended in it, or was still going on.
    pub(crate) wait: Duration,
    /// Tasks that lacked only a worker at its end.
    pub(crate) waiting: usize,
    pub(crate) cpu: Option<Duration>,
    pub(crate) submit_blocked: Duration,
    /// Refused for a limit, and run by the submitter or taken by a handler. No rule needs it by name.
    pub(crate) diverted_at_a_limit: u32,
    pub(crate) retired: u32,
    pub(crate) first_runs: u32,
    pub(crate) first_run_time: Duration,
    /// Every name's, added up.
    pub(crate) flow: Flow,
    /// Every worker was in a task at its end, and more tasks waited.
    pub(crate) is_full: bool,
    /// Tasks waited past the target, did not fit, or held their submitters up.
    pub(crate) is_behind: bool,
    /// It was behind in a way that its owner has not said to expect.
    pub(crate) is_harmed: bool,
    /// `CallerRuns` or `Block` held a submitter's thread.
    pub(crate) holds_callers: bool,
    /// Some name's runs were many times their usual length.
    pub(crate) is_slow: bool,
    /// Some name failed far more than usual.
    pub(crate) is_failing: bool,
}

impl Tick {
    pub(crate) fn start(&self) -> Duration {
        self.at.saturating_sub(self.length)
    }

    /// Whether the pool's speed cost something.
    pub(crate) fn is_costly(&self) -> bool {
        self.is_harmed || self.is_slow
    }

    pub(crate) fn is_well(&self) -> bool {
        !self.is_costly() && !self.is_failing
    }
}

/// The tasks of one name over some time. The fields are those of [`NameTotals`], and small, since many are kept.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Flow {
    /// Offered to the pool, whatever became of them.
    pub(crate) arrived: u32,
    /// Those of them that a limit or a key did not keep from the workers, and those that it let go meanwhile.
    pub(crate) runnable: u32,
    pub(crate) rejected: u32,
    pub(crate) diverted: u32,
    pub(crate) shed: u32,
    pub(crate) limited: u32,
    pub(crate) evicted: u32,
    pub(crate) expired: u32,
    pub(crate) finished: u32,
    pub(crate) failed: u32,
    pub(crate) abandoned: u32,
    /// In seconds.
    pub(crate) run_time: f32,
    pub(crate) busy: f32,
}

pub(super) fn gain(before: u64, now: u64) -> u32 {
    now.saturating_sub(before).try_into().unwrap_or(u32::MAX)
}

impl Flow {
    pub(super) fn since(before: &NameTotals, held_before: usize, now: &NameSnapshot) -> Self {
        let count = |field: fn(&NameTotals) -> u64| gain(field(before), field(&now.totals));
        let offered = count(|totals| totals.accepted + totals.rejected + totals.diverted);
        let (limited, evicted, expired) = (count(|t| t.limited), count(|t| t.evicted), count(|t| t.expired));
        let lost_while_held = if now.held + held_before > 0 { u64::from(evicted) + u64::from(expired) } else { 0 };
        Self {
            arrived: offered.saturating_add(count(|totals| totals.limited + totals.limited_and_diverted)),
            runnable: gain(now.held as u64 + lost_while_held, u64::from(offered) + held_before as u64),
            rejected: count(|totals| totals.rejected),
            diverted: count(|totals| totals.diverted),
            shed: count(|totals| totals.shed),
            limited,
            evicted,
            expired,
            finished: count(|totals| totals.finished),
            failed: count(|totals| totals.failed),
            abandoned: count(|totals| totals.abandoned),
            run_time: now.totals.run_time.saturating_sub(before.run_time).as_secs_f32(),
            busy: now.totals.busy.saturating_sub(before.busy).as_secs_f32(),
        }
    }

    /// Tasks that did not fit in the queue, or were shed.
    pub(crate) fn turned_away(&self) -> u32 {
        self.rejected.saturating_add(self.diverted).saturating_add(self.evicted)
    }

    /// Those of them that did not fit.
    pub(crate) fn overflow(&self) -> u32 {
        self.turned_away().saturating_sub(self.shed)
    }

    /// The mean of the runs that ended, in seconds.
    pub(crate) fn mean_run(&self) -> Option<f64> {
        (self.finished > 0).then(|| f64::from(self.run_time) / f64::from(self.finished))
    }
}

impl AddAssign for Flow {
    fn add_assign(&mut self, other: Self) {
        macro_rules! add {
            ($($count:ident)+) => { $(self.$count = self.$count.saturating_add(other.$count);)+ };
        }
        add!(arrived runnable rejected diverted shed limited evicted expired finished failed abandoned);
        self.run_time += other.run_time;
        self.busy += other.busy;
    }
}

impl std::iter::Sum for Flow {
    fn sum<I: Iterator<Item = Self>>(flows: I) -> Self {
        let mut total = Self::default();
        flows.for_each(|flow| total += flow);
        total
    }
}

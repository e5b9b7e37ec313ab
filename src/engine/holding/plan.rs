//! When a periodic job runs next.

use std::time::Duration;

use super::time::{Time, later};
use crate::clock::saturating_nanos;

/// What a fixed-rate or calendar job does about ticks that pass while it is waiting or running. Either way they are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MissedTicks {
    /// Leave them out, and run at the next tick that is still ahead.
    #[default]
    Skip,
    /// Run once for each, back to back, as Java does.
    CatchUp,
}

/// What a periodic job does after a run has panicked. Either way the panic is counted and reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AfterPanic {
    /// Run again at the next tick.
    #[default]
    Continue,
    /// End, as Java does.
    Stop,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cadence {
    /// With a period above zero.
    FixedRate(Duration),
    /// With a delay above zero.
    FixedDelay(Duration),
    /// The job's rule says.
    Calendar,
}

impl Cadence {
    pub(crate) fn period(self) -> Option<Duration> {
        match self {
            Self::FixedRate(period) | Self::FixedDelay(period) => Some(period),
            Self::Calendar => None,
        }
    }
}

/// A job's rhythm. An option that is `None` is the pool's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) cadence: Cadence,
    pub(crate) missed_ticks: Option<MissedTicks>,
    pub(crate) after_panic: Option<AfterPanic>,
}

impl Plan {
    /// After the run that was `due` has ended at `now`: when the next is due, and how many more ticks were missed.
    /// `None` for a calendar job.
    pub(super) fn next(&self, due: Time, now: Time, default: MissedTicks) -> Option<(Time, u64)> {
        let period = self.cadence.period()?;
        let tick = later(due, period);
        Some(match (self.cadence, self.missed_ticks.unwrap_or(default)) {
            (Cadence::FixedDelay(_), _) => (later(now, period), 0),
            _ if tick >= now => (tick, 0),
            (_, MissedTicks::CatchUp) => (tick, 1),
            (_, MissedTicks::Skip) => {
                let period = saturating_nanos(period);
                let missed = (now - tick).div_ceil(period);
                (tick.saturating_add(missed.saturating_mul(period)), missed)
            }
        })
    }
}

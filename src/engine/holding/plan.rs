//! When a periodic job runs next.

use std::time::Duration;

use super::time::{Time, later};
use crate::clock::saturating_nanos;

/// What a fixed-rate job does about ticks that pass while it is waiting or running. Either way they are counted.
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
    FixedRate,
    FixedDelay,
}

/// A job's rhythm. An option that is `None` is the pool's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) cadence: Cadence,
    /// Not zero.
    pub(crate) period: Duration,
    pub(crate) missed_ticks: Option<MissedTicks>,
    pub(crate) after_panic: Option<AfterPanic>,
}

impl Plan {
    /// After the run that was `due` has ended at `now`: when the next is due, and how many more ticks were missed.
    pub(super) fn next(&self, due: Time, now: Time, default: MissedTicks) -> (Time, u64) {
        let tick = later(due, self.period);
        match (self.cadence, self.missed_ticks.unwrap_or(default)) {
            (Cadence::FixedDelay, _) => (later(now, self.period), 0),
            (Cadence::FixedRate, _) if tick >= now => (tick, 0),
            (Cadence::FixedRate, MissedTicks::CatchUp) => (tick, 1),
            (Cadence::FixedRate, MissedTicks::Skip) => {
                let period = saturating_nanos(self.period);
                let missed = (now - tick).div_ceil(period);
                (tick.saturating_add(missed.saturating_mul(period)), missed)
            }
        }
    }
}

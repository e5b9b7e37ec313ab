//! How long a task may wait, and how long it may run.

use std::time::Duration;

use crate::clock::{Stamp, saturating_nanos};

/// Those that were given for one task. They override the pool's, and follow the task if it is offered to another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OwnTimeouts {
    pub(crate) queue: Option<Duration>,
    pub(crate) run: Option<Duration>,
}

/// Those in force for a task. They are fixed when it is accepted, so a change of the pool's applies to later tasks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Timeouts {
    pub(crate) queue: Timeout,
    pub(crate) run: Timeout,
}

/// A count of one of four units, in four bytes since every queued task has two. A round time is exact, and any other is
/// rounded up by at most a millionth.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Timeout(u32);

impl Timeout {
    pub(crate) const NONE: Self = Self(u32::MAX);
    const NANOS_IN_UNIT: [u64; 4] = [1, 1_000, 1_000_000, 1_000_000_000];

    /// One of over 34 years is none.
    pub(crate) fn new(time: Duration) -> Self {
        let in_unit = |unit: u32| {
            let count = u32::try_from(saturating_nanos(time).div_ceil(Self::NANOS_IN_UNIT[unit as usize])).ok()?;
            Some(Self(count.checked_mul(4)? + unit))
        };
        (0..4).find_map(in_unit).unwrap_or(Self::NONE)
    }

    pub(crate) fn at_most(self, time: Duration) -> Self {
        if self.after(Stamp(0), 1) <= Stamp(0).plus(time) { self } else { Self::new(time) }
    }

    /// When one of so many equal `parts` of it has passed since `start`.
    #[inline]
    pub(crate) fn after(self, start: Stamp, parts: u64) -> Stamp {
        let nanos = || u64::from(self.0 / 4) * Self::NANOS_IN_UNIT[self.0 as usize % 4];
        if self == Self::NONE { Stamp::NEVER } else { Stamp(start.0.saturating_add(nanos() / parts)) }
    }
}

impl Timeouts {
    pub(crate) const NONE: Self = Self { queue: Timeout::NONE, run: Timeout::NONE };

    pub(crate) fn overridden_by(self, own: OwnTimeouts) -> Self {
        Self { queue: own.queue.map_or(self.queue, Timeout::new), run: own.run.map_or(self.run, Timeout::new) }
    }

    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.queue.0) << 32 | u64::from(self.run.0)
    }

    #[inline]
    pub(crate) fn from_bits(bits: u64) -> Self {
        Self { queue: Timeout((bits >> 32) as u32), run: Timeout(bits as u32) }
    }
}

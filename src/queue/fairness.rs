//! Choosing among priorities: the highest goes first, but none is passed over more than 16 times in a row. If two
//! reach that together, the higher goes first and the other next.

use super::LANES;

const PATIENCE: u8 = 16;

/// How many times in a row each lane has been passed over while it had something waiting.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct PassedOver([u8; 4]);

impl PassedOver {
    /// The priority to serve among those that are waiting, if any is. Records the choice.
    #[inline(always)]
    pub(super) fn next(&mut self, is_waiting: [bool; LANES]) -> Option<usize> {
        let chosen = self.overdue(is_waiting).or_else(|| is_waiting.iter().position(|&is_waiting| is_waiting));
        self.record(chosen, is_waiting);
        chosen
    }

    #[inline(always)]
    pub(super) fn overdue(self, is_waiting: [bool; LANES]) -> Option<usize> {
        (1..LANES).find(|&lane| is_waiting[lane] && self.0[lane] >= PATIENCE)
    }

    #[inline(always)]
    pub(super) fn record(&mut self, chosen: Option<usize>, is_waiting: [bool; LANES]) {
        for (lane, count) in self.0.iter_mut().enumerate().take(LANES).skip(1) {
            *count = if is_waiting[lane] && chosen != Some(lane) { count.saturating_add(1) } else { 0 };
        }
    }

    pub(super) fn serve(&mut self, lane: usize) {
        self.0[lane] = 0;
    }

    #[inline]
    pub(super) fn from_bits(bits: u32) -> Self {
        Self(bits.to_ne_bytes())
    }

    #[inline]
    pub(super) fn to_bits(self) -> u32 {
        u32::from_ne_bytes(self.0)
    }
}

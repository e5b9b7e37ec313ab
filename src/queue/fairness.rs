//! Choosing among priorities: the highest goes first, but none is passed over more than 16 times in a row. If two
//! reach that together, the higher goes first and the other next.

use super::LANES;

const PATIENCE: u8 = 16;

/// How many times in a row each lane has been passed over while it had something waiting, in a byte each.
///
/// They are not an array: reading a word whose bytes have only just been written one by one stalls the CPU.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct PassedOver(pub(super) u32);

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
        (1..LANES).find(|&lane| is_waiting[lane] && self.count(lane) >= PATIENCE)
    }

    #[inline(always)]
    pub(super) fn record(&mut self, chosen: Option<usize>, is_waiting: [bool; LANES]) {
        let passed = (1..LANES).filter(|&lane| is_waiting[lane] && chosen != Some(lane));
        self.0 = passed.map(|lane| u32::from(self.count(lane).saturating_add(1)) << (8 * lane)).sum();
    }

    pub(super) fn serve(&mut self, lane: usize) {
        self.0 &= !(0xFF << (8 * lane));
    }

    #[inline(always)]
    fn count(self, lane: usize) -> u8 {
        (self.0 >> (8 * lane)) as u8
    }
}

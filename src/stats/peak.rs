//! The deepest that the queue has been in the last minute. Reading it resets nothing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::clock::Stamp;

const SLICE_NANOS: u64 = 5_000_000_000;
/// A minute of whole slices, and the one in progress.
const SLICES: u64 = 13;
const DEPTH_BITS: u32 = 36;
const DEPTH_MASK: u64 = (1 << DEPTH_BITS) - 1;

/// Each word is a slice's number above its peak, so that one `fetch_max` both replaces an old slice and raises a peak.
#[derive(Debug, Default)]
pub(crate) struct Peak([AtomicU64; SLICES as usize]);

impl Peak {
    pub(crate) fn record(&self, now: Stamp, depth: usize) {
        let slice = now.0 / SLICE_NANOS;
        let (slot, word) = (&self.0[(slice % SLICES) as usize], slice << DEPTH_BITS | DEPTH_MASK.min(depth as u64));
        if word > slot.load(Relaxed) {
            slot.fetch_max(word, Relaxed);
        }
    }

    pub(crate) fn read(&self, now: Stamp) -> usize {
        let slice = now.0 / SLICE_NANOS;
        let recent = self.0.iter().map(|slot| slot.load(Relaxed)).filter(|word| (word >> DEPTH_BITS) + SLICES > slice);
        recent.map(|word| word & DEPTH_MASK).max().unwrap_or(0) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_peak_lasts_a_minute_however_often_it_is_read() {
        let (peak, at) = (Peak::default(), |seconds: u64| Stamp(seconds * 1_000_000_000));
        peak.record(at(4), 900);
        peak.record(at(30), 40);
        assert_eq!([30, 30, 64, 65, 94, 95].map(|second| peak.read(at(second))), [900, 900, 900, 40, 40, 0]);
        peak.record(at(66), 7);
        assert_eq!(peak.read(at(100)), 7);
    }
}

//! A future's way to spin: it wakes itself once, and its executor polls it again after its other tasks.
//!
//! If the result has come by then, no other thread has had to wake the executor, which costs more than a small task. For
//! longer tasks the extra poll is waste. So each thread pays for its tries from a credit, which grows with those that succeed.

use std::cell::Cell;
use std::task::Context;

/// A thread with no credit earns one for each wait, so this is how seldom it tries.
const COST: u32 = 64;
/// Tries keep up for as long as one in four succeeds.
const REWARD: u32 = 4 * COST;
/// The most tries that are wasted when tasks become slow.
const MOST_CREDIT: u32 = 256 * COST;

super::per_thread! {
    static CREDIT: Cell<u32> = Cell::new(0);
}

#[derive(Default, PartialEq)]
pub(crate) enum SecondLook {
    #[default]
    Untried,
    Asked,
    Over,
}

impl SecondLook {
    /// For a future that is not ready. True if it will be polled again, and so need not leave its waker anywhere.
    #[inline]
    pub(crate) fn ask(&mut self, context: &Context<'_>) -> bool {
        let is_asked = *self == Self::Untried && CREDIT.with(spend);
        *self = if is_asked { Self::Asked } else { Self::Over };
        if is_asked {
            context.waker().wake_by_ref();
        }
        is_asked
    }

    /// For a future that has found itself ready.
    #[inline]
    pub(crate) fn note_ready(&mut self) {
        if std::mem::replace(self, Self::Over) == Self::Asked {
            CREDIT.with(|credit| credit.set(MOST_CREDIT.min(credit.get() + REWARD)));
        }
    }
}

#[inline]
fn spend(credit: &Cell<u32>) -> bool {
    let left = credit.get().checked_sub(COST);
    credit.set(left.unwrap_or(credit.get() + 1));
    left.is_some()
}

#[cfg(all(test, not(any(glasspool_loom, glasspool_shuttle))))]
mod tests {
    use std::task::Waker;

    use super::*;

    /// How many of these waits get a second look, where each says whether it would be ready by then.
    fn tries(waits: impl Iterator<Item = bool>) -> usize {
        let context = Context::from_waker(Waker::noop());
        let is_tried = |&is_quick: &bool| {
            let mut look = SecondLook::default();
            let is_asked = look.ask(&context);
            assert!(is_quick || !look.ask(&context), "it must leave its waker at the second poll");
            look.note_ready();
            is_asked
        };
        waits.filter(is_tried).count()
    }

    #[test]
    fn tries_follow_what_has_lately_paid() {
        let (slow, quick) = (|count| std::iter::repeat_n(false, count), |count| std::iter::repeat_n(true, count));
        assert_eq!(tries(slow(6_500)), 100);
        assert_eq!(tries(quick(10_064)), 10_000);
        assert_eq!(tries(slow(256 + 6_500)), 256 + 100);
    }
}

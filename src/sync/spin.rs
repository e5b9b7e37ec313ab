//! Waiting briefly without parking, since parking and waking cost more than a small task.
//!
//! Both ways to do that can backfire. Spinning is waste when the thread that we wait for needs our core. Yielding helps
//! then, but beside a busy thread one yield gives a whole time slice away. So each thread remembers how they went, and
//! leaves out what has not been paying.

use std::cell::Cell;
use std::time::Duration;

use super::Pace;
use super::counter::counter_nanos;

/// How long a spin lasts, in the CPU's pauses.
const PAUSES: usize = 192;
/// How long a thread stands back from a lock when it may not yield, in the same pauses.
const STEP_BACK: usize = 48;
/// After spins that fail one after another, up to this many are left out before the next is tried.
const MOST_SPINS_SKIPPED: u32 = 64;
/// A yield that takes longer than this has given away a time slice. Linux's shortest is 0.7 ms, and a thread that only
/// works off a batch for us usually takes less.
const SLOW_YIELD_NANOS: u64 = 600_000;
/// After a slow yield there is none for this many times as long as it took, which bounds the share of time lost.
const YIELD_BAN_FACTOR: u64 = 100;
const LONGEST_YIELD_BAN_NANOS: u64 = 1_000_000_000;
/// A slow yield after this many quick ones was bad luck. Beside a busy thread, the next is slow too.
const QUICK_YIELDS_TO_EXCUSE: u32 = 16;

/// A thread that finds a lock taken again within this time has not got out of the way.
const REPEAT_NANOS: u64 = 10_000;
const MOST_REPEATS: u32 = 2;
const SLEEP: Duration = Duration::from_micros(20);
/// So many collisions, each within this time of the last, are two threads taking turns at a lock and not chance.
const CLOSE_COLLISIONS: (u32, u64) = (4, 3_000);

impl Pace {
    /// The pauses between two polls, and the yields that follow the spin.
    fn pauses_and_yields(self) -> (usize, usize) {
        match self {
            Self::Eager => (4, 6),
            Self::Patient => (96, 6),
            Self::Yielding => (96, 40),
        }
    }
}

/// A series of events, each soon after the last.
struct Series {
    last: Cell<u64>,
    repeats: Cell<u32>,
}

impl Series {
    const fn new() -> Self {
        Self { last: Cell::new(0), repeats: Cell::new(0) }
    }

    /// Adds one that happens now, and says how many came before it.
    fn extend(&self, longest_gap_nanos: u64) -> u32 {
        let now = counter_nanos();
        let is_repeat = now.saturating_sub(self.last.replace(now)) < longest_gap_nanos;
        self.repeats.set(if is_repeat { self.repeats.get().saturating_add(1) } else { 0 });
        self.repeats.get()
    }
}

struct Experience {
    spins_to_skip: Cell<u32>,
    last_skip: Cell<u32>,
    no_yield_until: Cell<u64>,
    /// Since the last slow one.
    quick_yields: Cell<u32>,
    stood_back: Series,
    collided: Series,
}

std::thread_local! {
    static EXPERIENCE: Experience = const {
        Experience {
            spins_to_skip: Cell::new(0),
            last_skip: Cell::new(0),
            no_yield_until: Cell::new(0),
            quick_yields: Cell::new(0),
            stood_back: Series::new(),
            collided: Series::new(),
        }
    };
}

/// Polls `ready` for a few microseconds at most. False if the caller should park.
#[inline]
pub(crate) fn spin_until(ready: impl FnMut() -> bool) -> bool {
    spin_at(Pace::Eager, ready)
}

#[inline]
pub(crate) fn spin_at(pace: Pace, mut ready: impl FnMut() -> bool) -> bool {
    let (pauses, yields) = pace.pauses_and_yields();
    EXPERIENCE.with(|experience| {
        // Callers come back in crowds, so spins that have failed say little about the next.
        let is_tried = pace == Pace::Yielding || !experience.skips_a_spin();
        is_tried && experience.spin(pauses, &mut ready) || experience.yield_until(yields, &mut ready)
    })
}

/// For a thread that has found a lock taken. False if that keeps happening.
pub(super) fn is_chance_collision() -> bool {
    EXPERIENCE.with(|experience| experience.collided.extend(CLOSE_COLLISIONS.1) < CLOSE_COLLISIONS.0)
}

/// Leaves a lock to its holder for a moment, and for longer if this thread keeps finding locks taken.
pub(super) fn stand_back() {
    EXPERIENCE.with(|experience| {
        let has_yielded = experience.try_yield();
        if experience.stood_back.extend(REPEAT_NANOS) >= MOST_REPEATS {
            std::thread::sleep(SLEEP);
        } else if !has_yielded {
            (0..STEP_BACK).for_each(|_| std::hint::spin_loop());
        }
    });
}

/// Says that this thread's pool has just had a long run of work. So a time slice that it gave away went to its own
/// producer, and was not lost.
pub(crate) fn note_long_run() {
    EXPERIENCE.with(|experience| experience.no_yield_until.set(0));
}

impl Experience {
    #[inline]
    fn skips_a_spin(&self) -> bool {
        self.spins_to_skip.replace(self.spins_to_skip.get().saturating_sub(1)) > 0
    }

    #[inline]
    fn spin(&self, pauses: usize, ready: &mut impl FnMut() -> bool) -> bool {
        let is_ready = (0..PAUSES / pauses).any(|_| {
            (0..pauses).for_each(|_| std::hint::spin_loop());
            ready()
        });
        self.last_skip.set(if is_ready { 0 } else { (2 * self.last_skip.get() + 1).min(MOST_SPINS_SKIPPED) });
        self.spins_to_skip.set(self.last_skip.get() / 4);
        is_ready
    }

    fn yield_until(&self, yields: usize, ready: &mut impl FnMut() -> bool) -> bool {
        (0..yields).take_while(|_| self.try_yield()).any(|_| ready())
    }

    /// False if yields are left out for now.
    fn try_yield(&self) -> bool {
        let before = counter_nanos();
        if before < self.no_yield_until.get() {
            return false;
        }
        std::thread::yield_now();
        let after = counter_nanos();
        let took = after.saturating_sub(before);
        if took <= SLOW_YIELD_NANOS {
            self.quick_yields.set(self.quick_yields.get().saturating_add(1));
        } else if self.quick_yields.replace(0) < QUICK_YIELDS_TO_EXCUSE {
            self.no_yield_until.set(after + took.saturating_mul(YIELD_BAN_FACTOR).min(LONGEST_YIELD_BAN_NANOS));
        }
        true
    }
}

//! The control word: the run state and the worker count, which must change together.
//!
//! ```text
//! Running ──shutdown──▶ Shutdown ──no workers, no work──▶ Tidying ──the hook has run──▶ Terminated
//!    │                     │ shutdown_now                    ▲
//!    └────shutdown_now────▶ Stop ─────────no workers─────────┘
//! ```
//!
//! Beside the workers it counts those of them that are still *starting*, and *holds*: threads in the middle of
//! something that must be over before the pool is tidied.

use crate::label::{Label, RunState, StartFailure};
use crate::sync::{AtomicU64, SeqCst};

const WORKER: u64 = 1;
const STARTING: u64 = 1 << 20;
const HOLD: u64 = 1 << 40;
const FIELD_MASK: u64 = (1 << 20) - 1;
const STATE_SHIFT: u32 = 60;

#[derive(Default)]
pub(super) struct Ctl(AtomicU64);

#[derive(Clone, Copy)]
pub(super) struct CtlWord(u64);

impl CtlWord {
    pub(super) fn state(self) -> RunState {
        RunState::ALL[(self.0 >> STATE_SHIFT) as usize]
    }

    #[inline]
    pub(super) fn is_running(self) -> bool {
        self.0 >> STATE_SHIFT == 0
    }

    /// Those that are starting included.
    #[inline]
    pub(super) fn workers(self) -> usize {
        (self.0 & FIELD_MASK) as usize
    }

    /// Whether a worker exists whose start can no longer fail.
    #[inline]
    pub(super) fn has_live_worker(self) -> bool {
        self.0 & FIELD_MASK > (self.0 / STARTING) & FIELD_MASK
    }
}

fn bare(state: RunState) -> u64 {
    (state.index() as u64) << STATE_SHIFT
}

impl Ctl {
    #[inline]
    pub(super) fn load(&self) -> CtlWord {
        CtlWord(self.0.load(SeqCst))
    }

    fn update(&self, next: impl Fn(CtlWord) -> Option<u64>) -> Result<CtlWord, CtlWord> {
        self.0.fetch_update(SeqCst, SeqCst, |word| next(CtlWord(word))).map(CtlWord).map_err(CtlWord)
    }

    /// Moves forward to `to`, and gives the state that was left. Tidying is reached only with no workers and no holds.
    pub(super) fn advance(&self, to: RunState) -> Option<RunState> {
        let step = |word: CtlWord| {
            let counts = word.0 - bare(word.state());
            (word.state() < to && (to != RunState::Tidying || counts == 0)).then_some(bare(to) | counts)
        };
        self.update(step).ok().map(CtlWord::state)
    }

    /// Reserves a place for a starting worker, with a hold, if there are fewer than `bound` and the state is at most
    /// `latest`.
    pub(super) fn reserve_worker(&self, bound: usize, latest: RunState) -> Result<(), StartFailure> {
        let reserve = |word: CtlWord| {
            (word.state() <= latest && word.workers() < bound).then(|| word.0 + WORKER + STARTING + HOLD)
        };
        match self.update(reserve) {
            Ok(_) => Ok(()),
            Err(word) if word.state() > latest => Err(StartFailure::Shutdown),
            Err(_) => Err(StartFailure::Limit),
        }
    }

    pub(super) fn confirm_worker(&self) {
        self.0.fetch_sub(STARTING, SeqCst);
    }

    pub(super) fn roll_back_worker(&self) {
        self.0.fetch_sub(WORKER + STARTING, SeqCst);
    }

    /// Swaps a worker's place for a hold, if there are more than `floor`.
    pub(super) fn release_worker_above(&self, floor: usize) -> bool {
        self.update(|word| (word.workers() > floor).then(|| word.0 - WORKER + HOLD)).is_ok()
    }

    /// Undoes `release_worker_above`, unless others have filled the pool to `bound` meanwhile.
    pub(super) fn retake_worker(&self, bound: usize) -> bool {
        self.update(|word| (word.workers() < bound).then(|| word.0 + WORKER - HOLD)).is_ok()
    }

    pub(super) fn add_hold(&self) {
        self.0.fetch_add(HOLD, SeqCst);
    }

    pub(super) fn remove_hold(&self) {
        self.0.fetch_sub(HOLD, SeqCst);
    }
}

//! Tasks that a pool has taken and that cannot run yet.
//!
//! | waiting for | component | procedures |
//! |---|---|---|
//! | Their time | [`Timers`] | `schedule`, `periodic` |
//! | An earlier task of their key, or a place under their name's limit | [`Turns`] | `turn_taking`, `late_check` |
//!
//! Either way a task moves to the queue when its wait is over, and is from then on like any other. If it is withdrawn as it
//! moves, it moves all the same, as a tombstone: whoever withdrew it misses it here, and treats it as queued.

mod held;
pub(crate) mod late_check;
pub(crate) mod periodic;
mod plan;
pub(crate) mod schedule;
mod time;
mod timer_map;
mod timers;
pub(super) mod turn_taking;
mod turns;

pub(crate) use periodic::Periodic;
pub use periodic::PeriodicEnd;
pub use plan::{AfterPanic, MissedTicks};
pub(crate) use plan::{Cadence, Plan};
pub(crate) use time::Due;
pub(crate) use timers::TimerOptions;
pub(super) use timers::Timers;
pub(super) use turns::{Turn, Turns};

use crate::config::Config;
use crate::task::Names;

pub(super) struct Holding {
    /// Only a scheduled pool has them.
    timers: Option<Box<Timers>>,
    pub(super) turns: Turns,
    pub(super) key_check: late_check::KeyCheck,
}

impl Holding {
    pub(super) fn new(timer: Option<TimerOptions>, config: &Config, names: &Names) -> Self {
        let turns = Turns::default();
        turns.set_limits(config, names, |_| turns::Existing::default());
        Self { timers: timer.map(|options| Box::new(Timers::new(options))), turns, key_check: Default::default() }
    }

    #[inline]
    pub(super) fn timers(&self) -> Option<&Timers> {
        self.timers.as_deref()
    }
}

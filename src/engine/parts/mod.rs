//! The engine's components. Each owns its fields and its lock, knows nothing of the [`Engine`](super::Engine), and answers
//! with a value that says what to do next.

mod alarm;
mod blocked;
mod budget;
mod control_word;
mod decision;
mod desk;
mod idle;
mod limits;
mod progress;
mod shedding;
mod spawner;
mod state;
mod workers;

pub(super) use alarm::{Alarm, Chore};
pub(super) use blocked::{BlockedSubmitters, Kind, Submitter};
pub(super) use budget::take_one_thread;
pub(super) use decision::{Attempt, Decider, Decision};
pub(super) use desk::{Desk, InContext, Seat};
pub(super) use idle::{IdleWorkers, Sleeper};
pub(super) use limits::{Limits, MeasuredFor, Sizes, validate};
pub(super) use progress::{Milestone, Progress};
pub(super) use shedding::{Reading, Shedding};
pub(super) use spawner::{Role, Spawner, ThreadOptions, short_name};
pub(super) use state::{State, TerminatedHook};
pub(super) use workers::{LockedWorkers, Worker, WorkerSet};

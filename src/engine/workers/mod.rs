//! The worker threads.
//!
//! | file | job | in Java |
//! |---|---|---|
//! | `set` | The workers that are alive | `workers` |
//! | `spawner`, `spawn`, `budget`, `recovery` | Starting one, and what follows if that fails | `addWorker` |
//! | `worker_loop`, `idle` | Finding the next task, or sleeping | `getTask` |
//! | `run`, `inline` | Running one task | `runWorker` |
//! | `exit` | Leaving | `processWorkerExit` |

mod budget;
mod exit;
mod idle;
pub(super) mod inline;
pub(super) mod recovery;
mod run;
mod set;
pub(crate) mod spawn;
mod spawner;
mod worker_loop;

pub(super) use idle::IdleWorkers;
pub(super) use set::{Worker, WorkerSet};
pub(crate) use spawner::ThreadOptions;
pub(super) use spawner::{Role, Spawner};

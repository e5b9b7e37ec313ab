//! What the OS says that a pool's workers are doing.

use std::sync::Arc;
use std::time::Duration;

use crate::raw::Activity;

/// One look at each of a pool's workers, or at some of them if it has many.
#[derive(Clone, Debug, Default)]
pub(crate) struct Glance {
    pub(crate) at: Duration,
    /// How many were looked at, idle ones included.
    pub(crate) workers: usize,
    /// Those that were in a task.
    pub(crate) looks: Vec<Look>,
}

#[derive(Clone, Debug)]
pub(crate) struct Look {
    /// The OS's id of the thread, or zero.
    pub(crate) thread: u32,
    pub(crate) task: Arc<str>,
    /// `None` if the OS told nothing.
    pub(crate) activity: Option<Activity>,
    /// Whether the pool knows what it waits for: another task, or room in a queue.
    pub(crate) waits_for_a_pool: bool,
}

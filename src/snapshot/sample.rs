//! What the monitor reads of a pool beside its counters: its threads, its CPUs, and the pools that it waits for.

use std::sync::Arc;
use std::time::Duration;

use super::{SinceLastTick, Snapshot};
use crate::raw::{Activity, Cores};
use crate::stacks::Stack;

/// All that one tick reads.
#[derive(Clone, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Sample {
    pub(crate) pool: Snapshot,
    pub(crate) since_last_tick: SinceLastTick,
    /// The pools that its workers wait for, and those that theirs do. Waits that changed meanwhile are left out.
    pub(crate) others: Vec<Snapshot>,
    pub(crate) cpu: Cpu,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Cpu {
    /// The workers' own.
    pub(crate) cores: Cores,
    /// `None` until it has been read twice.
    pub(crate) machine: Option<MachineLoad>,
}

/// What all processes have asked of all CPUs in the last second or two.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct MachineLoad {
    /// The share of their time that went on work of normal priority.
    pub(crate) busy: f64,
    /// Threads on a core or waiting for one.
    pub(crate) runnable: f64,
}

/// One sample of each of a pool's workers, or of some of them if it has many.
#[derive(Clone, Debug, Default)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct WorkerSamples {
    pub(crate) at: Duration,
    /// How many were sampled, idle ones included.
    pub(crate) workers: usize,
    /// Those that were in a task, or long in their start hook.
    pub(crate) busy: Vec<WorkerSample>,
    /// Whether their stacks were asked for.
    pub(crate) has_stacks: bool,
    /// Other threads that hold a lock that the workers wait for. They have no task and no age.
    pub(crate) outsiders: Vec<WorkerSample>,
}

#[derive(Clone, Debug, Default)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct WorkerSample {
    /// Its number in the pool, and its thread's name.
    pub(crate) worker: u64,
    pub(crate) thread: Arc<str>,
    pub(crate) task: Arc<str>,
    pub(crate) age: Duration,
    /// `None` if the OS told nothing.
    pub(crate) activity: Option<Activity>,
    /// Whether the pool knows what it waits for: another task, or room in a queue.
    pub(crate) waits_for_a_pool: bool,
    pub(crate) stack: Option<Arc<Stack>>,
    /// Those of the locks that workers wait for to which a live guard of its points.
    pub(crate) points_to: Vec<u64>,
}

impl Cpu {
    pub(crate) const UNREAD: Self =
        Self { cores: Cores { count: usize::MAX, quota: None, is_throttled: false }, machine: None };
}

impl Sample {
    /// With nothing read but `pool`.
    pub(crate) fn of(pool: Snapshot) -> Self {
        Self { pool, since_last_tick: SinceLastTick::default(), others: Vec::new(), cpu: Cpu::UNREAD }
    }
}

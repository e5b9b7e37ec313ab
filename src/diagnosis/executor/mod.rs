//! Saying what is wrong with an executor that is not ours, from pings, tokio's counters and samples of its threads.

mod attribution;
mod blocked;
mod links;
mod role;
mod stalled;
#[cfg(test)]
mod tests;
pub(crate) mod thresholds;

use std::time::Duration;

pub(crate) use attribution::{Blocked, Flavor, Look, SeenThread, Suspicion};
pub(super) use blocked::runtime_blocked;
pub(crate) use links::{TroubledExecutor, point_to_executors};
pub(crate) use role::{Role, is_like_a_member, starts_in_tokio};
pub(super) use stalled::executor_stalled;

use super::Past;
use crate::host_thread::PoolCall;
use crate::label::ExecutorKind;

/// All that one tick reads of a watched executor, beside the samples of its threads.
#[derive(Clone, Debug)]
pub(crate) struct ExecutorSample {
    pub(crate) at: Duration,
    pub(crate) kind: ExecutorKind,
    /// For how long no ping has been answered, or zero if the last was.
    pub(crate) unanswered: Duration,
    /// How many in a row it has dropped without running them.
    pub(crate) dropped: u32,
    /// Zero unless it is a tokio runtime.
    pub(crate) workers: usize,
    /// For how long each worker that is not parked has shown no progress, if that is long. The longest come first.
    pub(crate) stuck: Vec<Duration>,
    /// What the last few seconds' looks at the workers found, oldest first. None are taken while all is well.
    pub(crate) looks: Vec<Count>,
    /// What its threads have done since a ping was late.
    pub(crate) threads: ThreadsMeanwhile,
    pub(crate) samples_computing: bool,
}

/// What one look at a runtime's workers found.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Count {
    pub(crate) at: Duration,
    pub(crate) blocked: usize,
    pub(crate) call: Option<PoolCall>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ThreadsMeanwhile {
    /// Those that have never run a ping, and were found by their likeness to one that has.
    pub(crate) inferred: usize,
    /// Those that have used any CPU in the last second.
    pub(crate) moving: usize,
    /// How many cores they have used.
    pub(crate) cores: f64,
}

/// Whether a rule has a use for the threads' stacks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StacksWanted {
    No,
    /// It has some, which grow old.
    Again,
    /// It cannot go on without them.
    Now,
}

#[derive(Clone, Copy)]
pub(crate) struct ExecutorEvidence<'a> {
    pub(crate) sample: &'a ExecutorSample,
    /// It ends with `sample`. Its samples are of the threads that were blocked, or of all those of a stalled executor.
    pub(crate) past: &'a Past,
}

impl ExecutorEvidence<'_> {
    pub(crate) fn wants_stacks(&self) -> StacksWanted {
        match self.sample.kind {
            ExecutorKind::Tokio => blocked::wants_stacks(self),
            ExecutorKind::TokioBlocking | ExecutorKind::Other => stalled::wants_stacks(self),
        }
    }
}

impl ExecutorSample {
    pub(crate) fn new(kind: ExecutorKind, at: Duration) -> Self {
        Self {
            at,
            kind,
            unanswered: Duration::ZERO,
            dropped: 0,
            workers: 0,
            stuck: Vec::new(),
            looks: Vec::new(),
            threads: ThreadsMeanwhile::default(),
            samples_computing: false,
        }
    }

    /// Whether any of the latest looks found a worker blocked.
    pub(crate) fn was_just_blocked(&self) -> bool {
        self.looks.iter().rev().take(thresholds::LATEST_LOOKS).any(|look| look.blocked > 0)
    }

    /// How many workers the looks after `start` found blocked, on average.
    pub(crate) fn blocked_since(&self, start: Duration) -> f64 {
        let looks = self.looks.iter().filter(|look| look.at > start);
        looks.clone().map(|look| look.blocked).sum::<usize>() as f64 / looks.count().max(1) as f64
    }

    /// For a finding about threads that compute, and that has no stacks.
    fn how_to_name_the_function(&self) -> &'static str {
        if self.samples_computing {
            ""
        } else {
            " With watch::Builder::sample_computing, this would name the function."
        }
    }
}

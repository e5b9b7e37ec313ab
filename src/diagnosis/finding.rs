//! What a diagnosis gives back.

use std::fmt;
use std::panic::Location;

use crate::label::labelled;

labelled! {
    /// The kind of a [`Finding`]. Causes come before their symptoms, and findings are listed in this order.
    #[non_exhaustive]
    pub enum FindingCode {
        /// Every worker waits for a task that needs a worker of the same pool.
        SelfDeadlock = "self_deadlock",
        /// The OS or the thread factory does not start the threads that the pool asks for.
        SpawnFailing = "spawn_failing",
        /// A task has run for longer than [`stuck_after`](crate::Config::stuck_after).
        StuckTask = "stuck_task",
        /// Work queues up while the maximum cannot be reached.
        NeverGrows = "never_grows",
        /// The pool cannot keep up, and its tasks are computing.
        SaturatedCpu = "saturated_cpu",
        /// The pool cannot keep up, and its tasks are waiting.
        SaturatedBlocked = "saturated_blocked",
        /// The pool cannot keep up, and the OS does not tell whether its tasks compute or wait.
        Saturated = "saturated",
        /// A periodic job has failed twice or more in a row, or a panic has stopped it.
        ScheduleFailing = "schedule_failing",
    }
}

/// Something that is wrong with a pool now. It prints as a short report of several lines.
///
/// Match on the [`code`](Self::code). The texts are for people, and their wording may change.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Finding {
    /// Its kind.
    pub code: FindingCode,
    /// What is wrong, in a sentence.
    pub summary: String,
    /// What was seen, a fact to a line.
    pub evidence: Vec<String>,
    /// The tasks to look at: up to five, those that hold the most workers first.
    pub culprits: Vec<Culprit>,
    /// What to change.
    pub advice: String,
    /// A size to try, where more threads would help.
    pub suggested_threads: Option<usize>,
}

/// The tasks of one name from one call site.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Culprit {
    /// Their name, as the metrics have it.
    pub name: String,
    /// Where they were submitted.
    #[cfg_attr(feature = "serde", serde(serialize_with = "crate::serialize::display"))]
    pub call_site: &'static Location<'static>,
    /// How many of them are running.
    pub running: usize,
    /// How many are queued. In a queue of over 1,000, a name's count is split among call sites as its oldest tasks are.
    pub queued: usize,
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.code, self.summary)?;
        self.evidence.iter().try_for_each(|fact| writeln!(f, "  - {fact}"))?;
        self.culprits.iter().try_for_each(|culprit| writeln!(f, "  look at: {culprit}"))?;
        write!(f, "  advice: {}", self.advice)
    }
}

impl fmt::Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} from {} ({} running, {} queued)", self.name, self.call_site, self.running, self.queued)
    }
}

//! What a diagnosis gives back.

use std::fmt;
use std::panic::Location;

use super::{HeavyTenant, Size};
use crate::label::FindingCode;
use crate::stacks::Stack;

/// Something that is wrong with a pool, or with a [watched](crate::watch) executor, now. It prints as a short report of several lines.
///
/// Match on the [`code`](Self::code). The texts are for people, and their wording may change.
///
/// See [`ThreadPool::diagnose`](crate::ThreadPool::diagnose) for an example.
///
/// Messages, labels, paths and peers in the texts are quoted, and cut to a bounded length. With the feature `serde`, a
/// finding serializes with its fields' names as keys.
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
    /// The tasks to look at: up to five, the one most to blame first.
    pub culprits: Vec<Culprit>,
    /// Up to five tenants that stood out in the last few seconds, the heaviest first.
    ///
    /// Only the first finding of a list has them.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
    pub tenants: Vec<HeavyTenant>,
    /// Where the threads that it concerns were, like stacks grouped: up to five, the commonest first. Empty where stacks
    /// say nothing about the cause, or cannot be read.
    pub stacks: Vec<Stack>,
    /// What to change.
    pub advice: String,
    /// A size that would serve the load, unless something shows that more threads would not help. For tasks that wait, it
    /// is an experiment: the pool cannot see how much the thing that they wait on can take.
    ///
    /// It is the sum over task names of arrivals × run time, plus 25 to 100% to work off the queue. Arrivals include
    /// rejected tasks and leave out held ones, and each blocked submitter adds a thread. All of a pool's findings give
    /// the same size. In the first second of trouble, or with the monitor off, it is a first guess from the queue.
    /// Tasks that have slowed get no size for their first 3.5 s, since the signs of a full dependency take that long to
    /// show.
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
    /// How many are queued. A name's count is split among call sites as its oldest 1,000 tasks are, or, where the
    /// monitor made the finding, put down to the name's latest call site.
    pub queued: usize,
    /// The labels of those that have run longest: up to five.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
    pub labels: Vec<String>,
}

/// A finding as its rule gives it. What it says of more threads is added when it is read, so that all the findings of a
/// moment, or of an episode, agree.
#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub(super) finding: Finding,
    /// How bad it is beside others of its code.
    pub(crate) weight: f64,
    /// If it takes a size: what must be so for more threads to help, such as "If the load is legitimate".
    pub(super) size_condition: Option<&'static str>,
}

impl Finding {
    pub(super) fn new(code: FindingCode, summary: impl Into<String>, advice: impl Into<String>) -> Self {
        let (summary, advice) = (summary.into(), advice.into());
        Self {
            code,
            summary,
            evidence: vec![],
            culprits: vec![],
            tenants: vec![],
            stacks: vec![],
            advice,
            suggested_threads: None,
        }
    }

    pub(super) fn weighing(self, weight: f64) -> Cause {
        Cause { finding: self, weight, size_condition: None }
    }
}

impl Cause {
    pub(super) fn sized_if(self, condition: &'static str) -> Self {
        Self { size_condition: Some(condition), ..self }
    }

    pub(crate) fn code(&self) -> FindingCode {
        self.finding.code
    }

    pub(crate) fn summary(&self) -> &str {
        &self.finding.summary
    }

    /// The name of the tasks that are most to blame.
    pub(crate) fn task(&self) -> Option<&str> {
        self.finding.culprits.first().map(|culprit| culprit.name.as_str())
    }

    pub(crate) fn has_stacks(&self) -> bool {
        !self.finding.stacks.is_empty()
    }

    pub(crate) fn takes_a_size(&self) -> bool {
        self.size_condition.is_some()
    }
}

/// The findings as they are shown, each with its size. A symptom does not repeat the stacks of its cause, and
/// only the first has the tenants.
pub(crate) fn publish<'a>(causes: impl IntoIterator<Item = (&'a Cause, &'a Size)>) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for (cause, size) in causes {
        let mut finding = cause.finding.clone();
        cause.size_condition.inspect(|condition| size.advise(condition, &mut finding));
        if finding.code.is_saturation() && findings.iter().any(|earlier| !earlier.stacks.is_empty()) {
            finding.stacks.clear();
        }
        finding.tenants.retain(|_| findings.is_empty());
        findings.push(finding);
    }
    findings
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", self.code, self.summary)?;
        self.evidence.iter().try_for_each(|fact| writeln!(f, "  - {fact}"))?;
        self.culprits.iter().try_for_each(|culprit| writeln!(f, "  look at: {culprit}"))?;
        self.tenants.iter().try_for_each(|tenant| writeln!(f, "  tenant: {tenant}"))?;
        for stack in &self.stacks {
            writeln!(f, "  stack: {}", stack.to_string().replace('\n', "\n  "))?;
        }
        write!(f, "  advice: {}", self.advice)
    }
}

impl fmt::Display for Culprit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} from {} ({} running, {} queued)", self.name, self.call_site, self.running, self.queued)?;
        let separator = |place| if place == 0 { ":" } else { "," };
        self.labels.iter().enumerate().try_for_each(|(place, label)| write!(f, "{} {label:?}", separator(place)))
    }
}

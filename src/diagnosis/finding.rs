//! What a diagnosis gives back.

use std::fmt;
use std::panic::Location;

use crate::label::FindingCode;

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
    /// The tasks to look at: up to five, the one most to blame first.
    pub culprits: Vec<Culprit>,
    /// What to change.
    pub advice: String,
    /// A size that would cure it, where more threads would.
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

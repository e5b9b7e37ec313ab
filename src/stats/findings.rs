//! What the metrics show of a pool's findings.

use std::time::Duration;

use crate::label::{FindingCode, Label};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FindingStats {
    /// Each finding that holds, with the name of its first culprit or an empty one. No pair occurs twice.
    pub(crate) active: Vec<(FindingCode, String)>,
    /// For how long each code has held, by its index.
    pub(crate) time_by_code: [Duration; FindingCode::ALL.len()],
    pub(crate) suggested_threads: Option<usize>,
}

impl FindingStats {
    pub(super) fn add_counters(&mut self, other: &Self) {
        self.time_by_code.iter_mut().zip(other.time_by_code).for_each(|(sum, time)| *sum += time);
    }

    pub(super) fn add_gauges(&mut self, other: &Self) {
        for finding in &other.active {
            if !self.active.contains(finding) {
                self.active.push(finding.clone());
            }
        }
        self.suggested_threads = self.suggested_threads.max(other.suggested_threads);
    }
}

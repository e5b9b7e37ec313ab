//! The periodic jobs, as the diagnosis sees them.

use crate::engine::Core;
use crate::stats::JobHealth;

impl Core {
    /// The jobs whose last run did not succeed, with their names.
    pub(in crate::engine) fn troubled_jobs(&self) -> Vec<(String, JobHealth)> {
        let Some(timer) = &self.timer else { return Vec::new() };
        let book = timer.book.lock();
        let troubled = book.health.jobs().filter(|job| job.failures_in_a_row > 0);
        troubled.map(|job| (self.names().label(job.name).to_string(), job.clone())).collect()
    }
}

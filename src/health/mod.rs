//! What a registry does with the monitor's findings: it keeps them for [`Health`], logs them and records them.

mod board;
mod exit;
mod post;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::board::Board;
use crate::diagnosis::Finding;
use crate::label::FindingCode;

/// The findings that held in a registry when [`Registry::health`](crate::Registry::health) was called.
///
/// It prints as `ok`, or as a line for each finding, and one more if it is [stale](Self::stale_for).
///
/// ```
/// use glasspool::{Registry, ThreadPool};
///
/// let _pool = ThreadPool::single("mail").build()?;
/// let health = Registry::global().health();
/// for (pool, finding) in health.findings() {
///     eprintln!("{pool}: {}", finding.summary);
/// }
/// assert!(health.is_healthy() && !health.is_stalled());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct Health {
    /// In the order of the names.
    troubled: Vec<Arc<Troubled>>,
    stale_for: Option<Duration>,
    record_fault: Option<String>,
    record_losses: u64,
}

/// A pool or a watched executor that has findings.
#[derive(Debug)]
struct Troubled {
    name: Arc<str>,
    findings: Vec<Finding>,
}

impl Health {
    /// Each finding with the name of its pool or watched executor, in the order of the names, and causes first.
    pub fn findings(&self) -> impl Iterator<Item = (&str, &Finding)> {
        self.troubled.iter().flat_map(|it| it.findings.iter().map(|finding| (&*it.name, finding)))
    }

    /// Whether there is no finding.
    pub fn is_healthy(&self) -> bool {
        self.troubled.is_empty()
    }

    /// Whether a pool or a watched executor is stalled or deadlocked, so that more work would only wait.
    ///
    /// This suits a readiness probe better than [`is_healthy`](Self::is_healthy). Overload tends to reach every replica at
    /// once, and to take one out makes it worse for the rest.
    pub fn is_stalled(&self) -> bool {
        use FindingCode::*;
        self.findings()
            .any(|(_, finding)| matches!(finding.code, Stalled | SelfDeadlock | PoolDeadlock | ExecutorStalled))
    }

    /// The age of these findings, if the monitor's last round was over four seconds ago: its thread is held up, the OS
    /// refuses it one, or stacks take that long to read. The pools may have changed in any way since.
    pub fn stale_for(&self) -> Option<Duration> {
        self.stale_for
    }

    /// How many episodes and changes the record has had to leave out.
    pub fn record_losses(&self) -> u64 {
        self.record_losses
    }

    /// Why the record cannot be written, while it cannot. That harms no pool, so it is no finding.
    pub fn record_fault(&self) -> Option<&str> {
        self.record_fault.as_deref()
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |(name, finding): (&str, &Finding)| format!("{name}: {}: {}", finding.code, finding.summary);
        f.write_str(&if self.is_healthy() {
            "ok".into()
        } else {
            Vec::from_iter(self.findings().map(line)).join("\n")
        })?;
        self.stale_for.map_or(Ok(()), |age| write!(f, "\nstale: the monitor's last round was {age:.0?} ago"))
    }
}

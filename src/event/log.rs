//! Lifecycle events as `tracing` events, under the target `glasspool`.

use super::{Event, EventKind};
use crate::label::{Outcome, RejectAction, RejectReason, StartFailure};

/// `is_news` is false for a repeat in a storm, which is logged only at debug level.
pub(super) fn log(event: &Event, is_news: bool) {
    macro_rules! at {
        ($level:ident) => {
            tracing::$level!(
                target: "glasspool",
                pool = event.pool(),
                sequence = event.sequence(),
                label = event.label(),
                "{}",
                event.kind()
            )
        };
    }
    match event.kind() {
        EventKind::TaskAccepted { .. } | EventKind::TaskStarted { .. } => {}
        EventKind::TaskFinished { outcome, .. } if !outcome.is_notable() => {}
        EventKind::StateChanged { .. } | EventKind::Reconfigured { .. } => at!(info),
        // The registry logs these whole.
        EventKind::FindingBegan { .. } | EventKind::FindingEnded { .. } => {}
        EventKind::LoadShedding { is_on: true } => at!(warn),
        EventKind::Resized { .. } | EventKind::LoadShedding { .. } => at!(info),
        _ if !is_news => at!(debug),
        EventKind::TaskFinished { outcome: Outcome::Panicked, .. }
        | EventKind::CallerRunFailed { outcome: Outcome::Panicked, .. } => at!(error),
        EventKind::TaskFinished { outcome: Outcome::Failed, .. }
        | EventKind::CallerRunFailed { outcome: Outcome::Failed, .. } => at!(warn),
        EventKind::RunTimedOut { .. } => at!(warn),
        EventKind::WorkerStartFailed { reason: StartFailure::Spawn, .. } => at!(error),
        EventKind::TaskRejected { reason: RejectReason::Shutdown, .. }
        | EventKind::TaskRejected { action: RejectAction::CallerRan | RejectAction::Handled, .. } => at!(info),
        EventKind::TaskRejected { .. }
        | EventKind::TaskFinished { outcome: Outcome::Evicted | Outcome::Expired, .. } => {
            at!(warn)
        }
        _ => at!(debug),
    }
}

pub(super) fn warn_of_dropped_job(pool: &str, job: &str) {
    let advice = "keep the pool or the job's handle for as long as it should run";
    tracing::warn!(target: "glasspool", pool, "periodic job {job:?} has ended, because its pool was dropped: {advice}");
}

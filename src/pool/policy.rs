//! Carrying out a [`Rejection`] policy.

use std::panic::resume_unwind;

use super::ThreadPool;
use crate::callback::{Hook, catch};
use crate::config::{Queue, Rejection, RejectionHandler};
use crate::engine::Refused;
use crate::label::{RejectAction, RejectReason};
use crate::sync::{Deadline, now};
use crate::task::Rejected;

impl ThreadPool {
    /// `own` is the task's policy, if it has one. `cutoff` cuts short a wait for room.
    #[cold]
    pub(super) fn apply_policy(
        &self,
        refused: Refused,
        own: Option<&Rejection>,
        cutoff: Deadline,
    ) -> Result<(), Rejected> {
        let core = &self.0;
        let policy = || own.cloned().unwrap_or_else(|| core.rejection());
        let refused = match policy() {
            Rejection::Block(limit) if refused.reason == RejectReason::Saturated && !limit.is_zero() => {
                self.wait_for_room(refused, policy, cutoff)
            }
            _ => {
                core.note_refusal(refused.reason);
                Some(refused)
            }
        };
        let Some(refused) = refused else { return Ok(()) };

        match (policy(), refused.reason) {
            (Rejection::Custom(handler), _) if core.id().depth(Hook::RejectionHandler) == 0 => {
                self.handle(refused, &handler)
            }
            (_, RejectReason::Shutdown) => Err(core.reject(refused, RejectAction::Returned)),
            (Rejection::CallerRuns, _) => {
                core.reject(refused, RejectAction::CallerRan).into_task().run();
                Ok(())
            }
            (Rejection::Discard, _) => {
                core.discard(refused);
                Ok(())
            }
            (Rejection::DiscardOldest, RejectReason::Saturated) if core.config().queue != Queue::Handoff => {
                core.displace(refused.entry).map_err(|refused| core.reject(refused, RejectAction::Returned))
            }
            _ => Err(core.reject(refused, RejectAction::Returned)),
        }
    }

    /// `None` once the task has been taken. The wait also ends if the pool is given another policy.
    fn wait_for_room(&self, refused: Refused, policy: impl Fn() -> Rejection, cutoff: Deadline) -> Option<Refused> {
        let core = &self.0;
        let refused = core.offer_spinning(refused.entry).err()?;
        core.note_refusal(refused.reason);
        if refused.reason != RejectReason::Saturated {
            return Some(refused);
        }
        let start = now();
        let deadline = || match policy() {
            Rejection::Block(limit) => Deadline::from_start(start, limit).min(cutoff),
            _ => Deadline::At(start),
        };
        core.offer_blocking(refused.entry, deadline).err()
    }

    fn handle(&self, refused: Refused, handler: &RejectionHandler) -> Result<(), Rejected> {
        let (core, name, reason) = (&self.0, refused.entry.name(), refused.reason);
        let in_handler = core.id().enter(Hook::RejectionHandler);
        let answer = catch(|| handler.0(core.package(refused), self));
        drop(in_handler);
        let action = if matches!(answer, Ok(Err(_))) { RejectAction::Returned } else { RejectAction::Handled };
        core.report_rejection(name, reason, action);
        answer.unwrap_or_else(|payload| {
            core.shield().count_panic();
            resume_unwind(payload)
        })
    }
}

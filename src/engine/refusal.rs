//! The engine's part in the rejection policies: counting a refusal, and evicting to make room.

use super::unrun::Removed;
use super::{Core, Refused};
use crate::event::EventKind;
use crate::label::{RejectAction, RejectReason, StartFailure};
use crate::queue::Husks;
use crate::sync::yield_now;
use crate::task::{Body, Entry, NameId, Rejected, Task, Unrun};

impl Core {
    /// Reports the worker that a refused offer would have needed. A failed spawn has reported itself.
    pub(crate) fn note_refusal(&self, reason: RejectReason) {
        match reason {
            RejectReason::Saturated => self.report_start_failure(StartFailure::Limit, None),
            RejectReason::Shutdown => self.report_start_failure(StartFailure::Shutdown, None),
            RejectReason::SpawnFailed => {}
        }
    }

    pub(crate) fn report_rejection(&self, name: NameId, reason: RejectReason, action: RejectAction) {
        self.ledger.count_rejected(name, reason, action);
        let posted = self.hub.post(EventKind::TaskRejected { task: self.names().label(name), reason, action });
        if reason != RejectReason::Shutdown {
            self.note_overload(name, reason);
        }
        self.announce([posted]);
    }

    /// Wraps a refused task for its owner, without counting it.
    pub(crate) fn package(&self, refused: Refused) -> Rejected {
        Rejected::new(self.name.clone(), refused.reason, Task::from_entry(refused.entry, self.names()))
    }

    pub(crate) fn reject(&self, refused: Refused, action: RejectAction) -> Rejected {
        self.report_rejection(refused.entry.name(), refused.reason, action);
        self.package(refused)
    }

    pub(crate) fn discard(&self, Refused { entry, reason }: Refused) {
        self.report_rejection(entry.name(), reason, RejectAction::Discarded);
        if let Body::Tracked(task) = &entry.body {
            task.control().withdraw().map(|_| task.abandon(Unrun::Discarded, false, &self.shield));
        }
        self.shield.discard(entry);
    }

    /// Queues `entry` in place of the oldest task of the lowest priority.
    pub(crate) fn displace(&self, mut entry: Entry) -> Result<(), Refused> {
        self.note_overload(entry.name(), RejectReason::Saturated);
        loop {
            // Taken first, so that nobody else gets the victim's place.
            let ticket = self.gate.take_unlimited();
            let ctl = self.ctl.load();
            let mut husks = Husks::new();
            let victim = (ctl.is_running() && ctl.workers() > 0).then(|| self.remove_victim(&mut husks)).flatten();
            if let Some(victim) = victim {
                self.enqueue(entry, ticket);
                self.conclude(victim, false);
                self.discard_husks(husks);
                return Ok(());
            }
            self.give_back_ticket();
            self.discard_husks(husks);
            match self.offer(entry) {
                Err(refused) if refused.reason == RejectReason::Saturated => entry = refused.entry,
                settled => return settled,
            }
            // The queue is full of tasks that have tickets and are not yet pushed.
            yield_now();
        }
    }

    fn remove_victim(&self, husks: &mut Husks) -> Option<Removed> {
        loop {
            match self.remove(self.queue.pop_victim()?, Unrun::Evicted) {
                Ok(victim) => return Some(victim),
                Err(husk) => husks.push(husk),
            }
        }
    }
}

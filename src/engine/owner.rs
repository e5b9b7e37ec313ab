//! What a task asks of its pool: to end it when it is withdrawn, to count it when its caller runs it, and to follow
//! a chain of waits through it.

use std::sync::Arc;

use super::completion::{self, Counters, Origin, Recorded};
use super::{Engine, circle, help, spawn};
use crate::callback::PoolId;
use crate::clock::Clock;
use crate::host_thread::PoolCall;
use crate::stats::HeldBy;
use crate::sync::Driven;
use crate::task::{Attachments, CallerRun, DropReason, Owner, Place, Position, RunOnCaller};
use crate::task::{RunContext, SlotId, Tracked, drop_unrun};

impl Owner for Engine {
    fn id(&self) -> PoolId {
        self.id
    }

    fn clock(&self) -> &Clock {
        &self.clock
    }

    fn as_driven(&self) -> Option<Arc<dyn Driven>> {
        self.driven()
    }

    fn end_withdrawn(&self, task: &dyn Tracked, place: Place, attachments: Attachments, why: DropReason) {
        let mut timers = None;
        let found = match place.position {
            // They stay locked until it is counted, or the pool could end first.
            Position::Timer(key) => timers.insert(self.timers().lock()).remove(key).map(|timed| timed.origin()),
            Position::Slot(id) => {
                self.queue.with_turns(|turns, capacity| turns.remove(id, capacity)).map(|_| Origin::Queue)
            }
            Position::Lane => None,
        };
        if found.is_none() {
            self.queue.count_tombstones(1);
        }
        let recorded = Recorded::new(self, place.name, &attachments, why, found.unwrap_or(Origin::Queue));
        drop(timers);
        let context = attachments.into_context();
        recorded.finish(self, |events| drop_unrun(task, context, why, &self.guard, || self.notify(events)));
        match place.position {
            Position::Slot(_) => spawn::start_for_backlog(self, 0),
            _ if found.is_none() => self.queue.sweep_if_crowded(),
            _ => {}
        }
    }

    fn account_for(&self, CallerRun { name, site, label }: CallerRun, run: RunOnCaller<'_>) {
        let _held = self.counters.rare().callers.hold_this_thread(HeldBy::CallerRuns, name, site);
        let _call = PoolCall::CallerRuns.enter();
        run(&self.guard, &mut |ending| {
            self.notify(completion::record(self, Counters::Caller, (name, label.as_ref()), ending))
        });
    }

    fn in_the_way(&self, slot: Option<SlotId>, has_helper: bool) -> Option<Vec<Arc<RunContext>>> {
        circle::in_the_way(self, slot, has_helper)
    }

    fn help_towards(&self, task: &dyn Tracked) -> bool {
        help::run_behind(self, task)
    }
}

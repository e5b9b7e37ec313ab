//! What a task asks of its pool: to end it when it is withdrawn, and to count it when its caller runs it.

use std::cell::Cell;

use super::completion::{self, Counters, Origin, Recorded};
use super::{Engine, release, spawn};
use crate::callback::PoolId;
use crate::host_thread::PoolCall;
use crate::stats::HeldBy;
use crate::task::{Attachments, CallerRun, DropReason, NameId, Owner, Place, Position, RunOnCaller};
use crate::task::{Tracked, Turn, drop_unrun};

crate::sync::per_thread! {
    /// The name under whose limit the innermost caller's run on this thread counts.
    static CALLERS_PLACE: Cell<Option<(PoolId, NameId)>> = Cell::new(None);
}

impl Owner for Engine {
    fn id(&self) -> PoolId {
        self.id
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

    fn account_for(&self, CallerRun { name, site, turn, mut label }: CallerRun, run: RunOnCaller<'_>) {
        let held = self.counters.rare().callers.hold_this_thread(HeldBy::CallerRuns, name, site);
        let _call = PoolCall::CallerRuns.enter();
        let outer = turn.map(|turn| CALLERS_PLACE.with(|place| place.replace(Some((self.id, turn.name)))));
        run(&self.guard, &mut |ending| {
            self.notify(completion::record(self, Counters::Caller, (name, label.take()), ending))
        });
        drop(held);
        if let Some((turn, outer)) = turn.zip(outer) {
            let has_place = CALLERS_PLACE.with(|place| place.replace(outer)).is_some();
            if has_place { release::pass_on(self, turn) } else { release::pass_key_on(self, turn) }
        }
    }
}

/// For a map or a scope that starts a task of this name. If a caller's run on this thread has a place under that name's
/// limit, the pool gets it back: no worker could run the task for it, so the limit would close a circle.
#[inline]
pub(crate) fn give_up_place(engine: &Engine, name: NameId) {
    if CALLERS_PLACE.with(|place| place.get() == Some((engine.id, name)) && place.take().is_some()) {
        release::pass_on(engine, Turn { name, key: None });
    }
}

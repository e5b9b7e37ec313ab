//! The tasks of one scope that have found no room in the pool.
//!
//! A task that starts another must not wait for room, since only the end of such tasks may make any. So the new one waits
//! here, and a *feeder* stands among the pool's blocked submitters in its place. The feeder is a future with no executor:
//! whoever makes room wakes it, and so polls it.
//!
//! Each key has a line and a feeder of its own, as have the tasks with no key of each name and tenant, so a task that is over a limit holds
//! up no other. One thread at a time moves a task from a line to the pool, which keeps the order of each key.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use super::tasks::TaskId;
use crate::engine::admission::{self, Refused};
use crate::engine::spawn::Caller;
use crate::engine::{Engine, waiting};
use crate::nesting::with_stack_room;
use crate::queue::Obstacle;
use crate::sync::Mutex;
use crate::task::{Entry, Key, NameId, Ticket};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Line {
    Key(Key),
    /// With its tenant.
    Name(NameId, Option<Key>),
}

impl Line {
    pub(super) fn of(entry: &Entry) -> Self {
        let Ticket { name, key, tenant } = entry.ticket();
        key.map_or(Self::Name(name, tenant), Self::Key)
    }
}

pub(super) struct Backlog {
    engine: Arc<Engine>,
    state: Mutex<State>,
    /// Hears of each task that has left, and gets it if the pool refused it for good.
    on_left: Box<dyn Fn(TaskId, Option<Refused>) + Send + Sync>,
}

#[derive(Default)]
struct State {
    tasks: BTreeMap<(Line, TaskId), Entry>,
    /// With the tasks that are on their way to the pool.
    line_of: BTreeMap<TaskId, Line>,
    moving: BTreeSet<Line>,
    fed: BTreeSet<Line>,
}

impl State {
    fn first(&self, line: Line) -> Option<TaskId> {
        self.tasks.range((line, 0)..=(line, TaskId::MAX)).next().map(|((_, id), _)| *id)
    }
}

impl Backlog {
    pub(super) fn new(
        engine: Arc<Engine>,
        on_left: impl Fn(TaskId, Option<Refused>) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { engine, state: Mutex::default(), on_left: Box::new(on_left) })
    }

    pub(super) fn len(&self) -> usize {
        self.state.lock().line_of.len()
    }

    pub(super) fn has(&self, line: Line) -> bool {
        let state = self.state.lock();
        state.first(line).is_some() || state.moving.contains(&line)
    }

    pub(super) fn push(self: &Arc<Self>, id: TaskId, entry: Entry) {
        let (line, mut state) = (Line::of(&entry), self.state.lock());
        state.tasks.insert((line, id), entry);
        state.line_of.insert(id, line);
        drop(state);
        self.ensure_feeder(line);
    }

    /// Puts the task in the pool, room or not, or else the first of its key that must go before it. False if it is not here.
    pub(super) fn insist_on(self: &Arc<Self>, id: TaskId) -> bool {
        let Some(line) = self.state.lock().line_of.get(&id).copied() else { return false };
        let chosen = matches!(line, Line::Name(..)).then_some(id);
        let has_moved = self.move_one(line, chosen, |entry| admission::insist(&self.engine, entry)) == Ok(true);
        self.ensure_feeder(line);
        has_moved
    }

    /// Offers the chosen task, or else the line's first. `Ok(false)` if it is not here, or another thread is moving one.
    fn move_one(
        &self,
        line: Line,
        chosen: Option<TaskId>,
        offer: impl FnOnce(Entry) -> Result<(), Refused>,
    ) -> Result<bool, Obstacle> {
        let mut state = self.state.lock();
        let id = chosen.or_else(|| state.first(line)).filter(|_| !state.moving.contains(&line));
        let Some(((_, id), entry)) = id.and_then(|id| state.tasks.remove_entry(&(line, id))) else { return Ok(false) };
        state.moving.insert(line);
        drop(state);
        let answer = offer(entry);
        let mut state = self.state.lock();
        state.moving.remove(&line);
        if let Err(Refused { entry, obstacle: Some(obstacle), .. }) = answer {
            state.tasks.insert((line, id), entry);
            return Err(obstacle);
        }
        state.line_of.remove(&id);
        drop(state);
        (self.on_left)(id, answer.err());
        Ok(true)
    }

    /// Whether the feeder has work. While another thread moves a task it has none, and that thread starts the next feeder.
    fn claim_feeding(&self, line: Line, is_feeder: bool) -> bool {
        let state = &mut *self.state.lock();
        if !is_feeder && state.fed.contains(&line) {
            return false;
        }
        let has_work = state.first(line).is_some() && !state.moving.contains(&line);
        _ = if has_work { state.fed.insert(line) } else { state.fed.remove(&line) };
        has_work
    }

    fn ensure_feeder(self: &Arc<Self>, line: Line) {
        if !self.claim_feeding(line, false) {
            return;
        }
        let this = self.clone();
        let feed = async move {
            let offer = |entry| admission::offer(&this.engine, entry, Caller::MustNotBlock);
            while this.claim_feeding(line, true) {
                // It goes to the back for each task, so that other feeders get their share of the room.
                waiting::when_room(&this.engine, || this.move_one(line, None, offer)).await;
            }
        };
        Arc::new(Feeder(Mutex::new((Some(Box::pin(feed)), false)))).wake();
    }
}

type Feeding = Pin<Box<dyn Future<Output = ()> + Send>>;

/// The future, unless a thread is polling it, and whether it has been woken since that poll began.
struct Feeder(Mutex<(Option<Feeding>, bool)>);

impl Wake for Feeder {
    fn wake(self: Arc<Self>) {
        let (waker, mut state) = (Waker::from(self.clone()), self.0.lock());
        state.1 = true;
        while let Some(mut feeding) = state.1.then(|| state.0.take()).flatten() {
            state.1 = false;
            drop(state);
            // A feeder that leaves its line wakes the next, and so on.
            if with_stack_room(|| feeding.as_mut().poll(&mut Context::from_waker(&waker))).is_ready() {
                return;
            }
            state = self.0.lock();
            state.0 = Some(feeding);
        }
    }
}

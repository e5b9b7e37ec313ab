//! The tasks of each name: how many are ready, and which of them goes next.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::slots::{List, Slots};
use super::usual::Usual;
use crate::queue::{Capacity, LANES, PassedOver, Taker};
use crate::task::{NameId, Permit, SlotId};

/// The tasks of one tenant, name and priority that are behind no key, in order.
#[derive(Default)]
pub(super) struct Line {
    pub(super) tasks: List,
    pub(super) len: usize,
}

impl Line {
    /// Gives the list that the task must leave.
    #[inline]
    pub(super) fn shorten(&mut self) -> &mut List {
        self.len -= 1;
        &mut self.tasks
    }
}

/// The claim of a line's first task to go next. The least wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Bid {
    /// The worker time that its tenant has had.
    pub(super) service: u64,
    pub(super) rank: Permit,
    pub(super) task: SlotId,
}

/// The tasks of one name and priority.
#[derive(Default)]
pub(super) struct Level {
    pub(super) by_age: List,
    /// For the tasks that have no tenant.
    pub(super) line: Line,
    /// Those of the tenants that are under their limit.
    pub(super) bids: BTreeSet<Bid>,
    /// How many tasks are in all the lines.
    pub(super) in_line: usize,
    /// The latest task to have come from a lane. The next belongs just after it.
    pub(super) last_adopted: Option<SlotId>,
}

impl Level {
    #[inline(always)]
    fn has_bid(&self) -> bool {
        self.line.len + self.bids.len() > 0
    }
}

#[derive(Default)]
pub(super) struct NameState {
    pub(super) running_limit: Option<usize>,
    pub(super) queued_limit: Option<usize>,
    /// The workers whose runs began before it had a limit, and so have no turn. They count until they are seen to be over.
    pub(super) earlier_runs: Vec<Arc<Taker>>,
    pub(super) running: usize,
    pub(super) queued: usize,
    /// The tasks in its lines that their tenants' limit has room for. A tenant's room counts once for each of its lines,
    /// so this can be too high, but it is zero exactly when none could start.
    pub(super) eligible: usize,
    pub(super) ready: usize,
    pub(super) held: usize,
    /// A bit for each priority at which a task may start.
    offered: u64,
    pub(super) levels: [Level; LANES],
    pub(super) passed_over: PassedOver,
    pub(super) usual: Usual,
}

impl NameState {
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.running_limit.map_or(usize::MAX, |limit| limit.saturating_sub(self.running + self.earlier_runs.len()))
    }

    /// The priority that a limited name serves next, and the counts after that.
    pub(super) fn due_lane(&self) -> (usize, PassedOver) {
        let mut after = self.passed_over;
        (after.next(self.levels.each_ref().map(Level::has_bid)).unwrap_or(0), after)
    }
}

#[derive(Default)]
pub(super) struct Names {
    /// As long as the highest name that has needed one.
    states: Vec<NameState>,
    /// For each priority, a bit for each name of which a task may start.
    offering: [u64; LANES],
    /// A bit for each priority at which the best bid may have changed.
    pub(super) changed: u64,
    pub(super) ready: usize,
    pub(super) held: usize,
    pub(super) is_closed: bool,
}

/// The places of the bits that are set, lowest first.
#[inline(always)]
pub(super) fn bits(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

impl Names {
    #[inline]
    pub(super) fn open(&mut self, name: NameId) -> &mut NameState {
        if self.states.len() <= name.index() {
            self.states.resize_with(name.index() + 1, NameState::default);
        }
        self.get_mut(name)
    }

    /// It must have been opened.
    #[inline(always)]
    pub(super) fn get_mut(&mut self, name: NameId) -> &mut NameState {
        &mut self.states[name.index()]
    }

    #[inline]
    pub(super) fn get(&self, name: NameId) -> Option<&NameState> {
        self.states.get(name.index())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (NameId, &NameState)> {
        self.states.iter().enumerate().map(|(index, state)| (NameId::from_index(index), state))
    }

    /// Works out how many tasks of a name are ready, and at which priorities.
    #[inline(always)]
    pub(super) fn recount(&mut self, name: NameId, capacity: &Capacity) {
        let state = &mut self.states[name.index()];
        let ready = state.eligible.min(state.room()).min(if self.is_closed { state.ready } else { usize::MAX });
        self.ready = self.ready + ready - std::mem::replace(&mut state.ready, ready);
        let held = state.queued - ready;
        if held != state.held {
            let before = self.held;
            self.held = before + held - std::mem::replace(&mut state.held, held);
            capacity.change_held(before, self.held);
        }
        let offered = match state.running_limit {
            _ if ready == 0 => 0,
            // The queue's own fairness cannot see a priority that a limit passes over, so a limited name has its own.
            Some(_) => 1 << state.due_lane().0,
            None => (0..LANES).map(|lane| u64::from(state.levels[lane].has_bid()) << lane).sum(),
        };
        let before = std::mem::replace(&mut state.offered, offered);
        self.changed |= before | offered;
        bits(before ^ offered).for_each(|lane| self.offering[lane] ^= 1 << name.index());
    }

    /// `service` is that of the tasks with no tenant.
    #[inline(always)]
    pub(super) fn best_bid(&self, lane: usize, service: u64, slots: &Slots) -> Option<Bid> {
        let mut best = None;
        let mut consider = |bid: Bid| best = Some(best.map_or(bid, |best: Bid| best.min(bid)));
        for level in bits(self.offering[lane]).map(|name| &self.states[name].levels[lane]) {
            if let Some(task) = level.line.tasks.first {
                consider(Bid { service, rank: slots.rank_in_line(task), task });
            }
            if !level.bids.is_empty() {
                level.bids.first().inspect(|&&bid| consider(bid));
            }
        }
        best
    }
}

//! Questions about the waiting tasks: what holds one up, and which is the oldest.

use super::names::NameState;
use super::slots::Order;
use super::{Holder, Turn, Turns};
use crate::clock::Stamp;
use crate::queue::Obstacle;
use crate::task::{Entry, NameId, Permit, SlotId, Ticket};

/// What a new task may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Ready,
    /// It must be held, if there is room. If there is none, this is what it waits for.
    Behind(Obstacle),
    OverLimit(Obstacle),
}

/// What must happen before a task can start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Needs {
    /// This task must start: itself, or an earlier one of its key.
    Start(SlotId),
    /// The same, and that task's name or tenant is at its running limit.
    Room(SlotId),
    /// A run of its key must end.
    End,
}

impl Turns {
    /// For a task of this priority that asks to be taken.
    #[inline]
    pub(crate) fn judge(&self, ticket: Ticket, lane: usize) -> Standing {
        let is_full = |queued: usize, limit: Option<usize>| limit.is_some_and(|limit| queued >= limit);
        if let Some(name) = self.names.get(ticket.name).filter(|name| name.queued_limit.is_some()) {
            // Tenants share a name's places as they do the queue's.
            let own = if self.tenants.are_in_use { self.in_line_by_tenant(ticket, name) } else { 0 };
            if is_full(name.queued + own, name.queued_limit) {
                let obstacle = if own > 0 {
                    Obstacle::Tenant(ticket.tenant, ticket.name, lane)
                } else {
                    Obstacle::Name(ticket.name)
                };
                return Standing::OverLimit(obstacle);
            }
        }
        match self.standing(ticket, lane) {
            Standing::Behind(obstacle @ Obstacle::Key(_))
                if self.queued_per_key.is_some()
                    && self.of_key(ticket.key).is_some_and(|of_key| is_full(of_key.queued, self.queued_per_key)) =>
            {
                Standing::OverLimit(obstacle)
            }
            standing => standing,
        }
    }

    /// Whatever the limits on queued tasks.
    #[inline]
    pub(crate) fn standing(&self, Ticket { name, key, tenant }: Ticket, lane: usize) -> Standing {
        let room = self.tenants.room(tenant);
        if let Some(key) = key.filter(|_| self.of_key(key).is_some()) {
            Standing::Behind(Obstacle::Key(key))
        } else if room != usize::MAX && self.tenants.get(tenant).is_some_and(|account| account.in_line() >= room) {
            Standing::Behind(Obstacle::Tenant(tenant, name, lane))
        } else if self.names.get(name).is_some_and(|name| name.eligible >= name.room()) {
            Standing::Behind(Obstacle::Name(name))
        } else {
            Standing::Ready
        }
    }

    fn in_line_by_tenant(&self, ticket: Ticket, name: &NameState) -> usize {
        let lines = self.tenants.get(ticket.tenant).into_iter().flat_map(|account| &account.lines);
        match ticket.tenant {
            Some(_) => lines.filter(|own| own.name == ticket.name).map(|own| own.line.len).sum(),
            None => name.levels.iter().map(|level| level.line.len).sum(),
        }
    }

    /// How many places in the queue this task must leave free: a tenant may fill no more than it leaves to the others.
    #[inline]
    pub(crate) fn kept_for_others(&self, ticket: Ticket) -> usize {
        if self.tenants.are_in_use {
            self.tenants.queued_by(ticket.tenant, self.names.ready + self.names.held)
        } else {
            0
        }
    }

    /// `None` if the task has left.
    pub(crate) fn needs(&self, id: SlotId) -> Option<Needs> {
        let Some(first) = self.of_key(self.slots.find(id)?.ticket().key).map_or(Some(id), |of_key| of_key.front) else {
            return Some(Needs::End);
        };
        let ticket = self.slots.find(first).filter(|_| !self.names.is_closed)?.ticket();
        let has_room = self.names.get(ticket.name)?.room() > 0 && self.tenants.room(ticket.tenant) > 0;
        Some(if has_room { Needs::Start(first) } else { Needs::Room(first) })
    }

    /// The runs that keep a task from starting, each with its turn if that is what fills a limit. None do if it lacks only a worker.
    pub(crate) fn runs_in_the_way(&self, id: SlotId) -> Option<Vec<(Holder, Option<Turn>)>> {
        match self.needs(id)? {
            Needs::Start(_) => Some(Vec::new()),
            Needs::End => Some(vec![(self.runs.of_key(self.slots.find(id)?.ticket().key?)?.holder.clone(), None)]),
            Needs::Room(first) => {
                let Ticket { name, tenant, .. } = self.slots.find(first)?.ticket();
                let full_name = self.names.get(name).filter(|name| name.room() == 0);
                let is_tenant_full = self.tenants.room(tenant) == 0;
                let fills_a_limit =
                    |run: Ticket| full_name.is_some() && run.name == name || is_tenant_full && run.tenant == tenant;
                let runs = self.runs.distinct().filter(|(_, run)| run.has_place && fills_a_limit(run.ticket));
                let mut runs = Vec::from_iter(runs.map(|(turn, run)| (run.holder.clone(), Some(turn))));
                let earlier = full_name.iter().flat_map(|name| &name.earlier_runs);
                runs.extend(earlier.map(|worker| (Holder::Worker(worker.number), None)));
                Some(runs)
            }
        }
    }

    /// The oldest task of this priority that is part of `obstacle`, and its permit.
    pub(in crate::queue) fn oldest(&self, lane: usize, obstacle: Obstacle) -> Option<(Permit, SlotId)> {
        let ranked = |id: Option<SlotId>| {
            let entry = &self.slots.find(id?)?.entry;
            Some(entry.tag.permit()).filter(|_| entry.tag.lane() == lane).zip(id)
        };
        let levels = self.names.iter().map(|(_, name)| &name.levels[lane]);
        match obstacle {
            Obstacle::Full => levels.filter_map(|level| ranked(level.by_age.first)).min(),
            Obstacle::Name(name) => ranked(self.names.get(name)?.levels[lane].by_age.first),
            Obstacle::Key(key) => {
                let of_key = self.keys.get(key)?;
                ranked(of_key.front).or_else(|| ranked(of_key.behind.as_ref()?[lane].first))
            }
            Obstacle::Tenant(_, _, own_lane) if lane < own_lane => None,
            Obstacle::Tenant(tenant, name, _) => {
                // If a name is at its limit on queued tasks, only one of that name makes room.
                let is_limited = self.names.get(name).is_some_and(|name| name.queued_limit.is_some());
                let of_tenant =
                    self.tenants.get(tenant).into_iter().flat_map(|it| &it.lines).map(|own| (own.name, &own.line));
                let of_the_rest = self.names.iter().map(|(id, name)| (id, &name.levels[lane].line));
                let lines = of_tenant.chain(of_the_rest.filter(|_| tenant.is_none()));
                lines
                    .filter(|(id, _)| !is_limited || *id == name)
                    .filter_map(|(_, line)| ranked(line.tasks.first))
                    .min()
            }
        }
    }

    /// Where to begin a walk through each list of tasks by age.
    pub(in crate::queue) fn oldest_of_each(&self) -> Vec<SlotId> {
        self.names.iter().flat_map(|(_, name)| &name.levels).filter_map(|level| level.by_age.first).collect()
    }

    /// A task, whether it is held, and the next of its name and priority.
    pub(in crate::queue) fn describe(&self, id: SlotId) -> Option<(&Entry, bool, Option<SlotId>)> {
        let slot = self.slots.find(id)?;
        Some((&slot.entry, self.needs(id) != Some(Needs::Start(id)), slot.next(Order::Age)))
    }

    pub(crate) fn held_by_name(&self) -> Vec<(NameId, usize)> {
        self.names.iter().map(|(id, name)| (id, name.held)).collect()
    }

    /// The earliest that a ready task was accepted, among those that are next for their name.
    pub(in crate::queue) fn oldest_ready(&self) -> Option<Stamp> {
        let levels = self.names.iter().filter(|(_, name)| name.ready > 0).flat_map(|(_, name)| &name.levels);
        let firsts = levels.flat_map(|level| [level.line.tasks.first, level.bids.first().map(|bid| bid.task)]);
        firsts.filter_map(|id| Some(self.slots.find(id?)?.entry.stamp)).min()
    }
}

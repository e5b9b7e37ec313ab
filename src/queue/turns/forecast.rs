//! How long a new task would wait. There is an estimate for each thing that it may wait for, and the highest counts.

use std::time::Duration;

use super::names::NameState;
use super::{Lengths, Turns};
use crate::clock::{Clock, Stamp};
use crate::task::{NameId, Ticket};

/// Some waiting tasks.
#[derive(Clone, Copy, Default)]
struct Backlog {
    tasks: usize,
    nanos: f64,
}

impl Backlog {
    fn add(&mut self, tasks: usize, each_nanos: u64) {
        (self.tasks, self.nanos) = (self.tasks + tasks, self.nanos + tasks as f64 * each_nanos as f64);
    }

    /// Their time and that of one more like them, which is how much must be done before a place is free after them.
    fn with_one_more_nanos(self) -> f64 {
        self.nanos + self.nanos / self.tasks.max(1) as f64
    }

    /// Until the last of them has started, where so many may run at once and so many do.
    fn wait_nanos(self, places: usize, running: usize) -> f64 {
        let must_wait = (self.tasks + running).saturating_sub(places).min(self.tasks);
        self.nanos * must_wait as f64 / (self.tasks * places).max(1) as f64
    }
}

impl Turns {
    /// Has runs timed from now on. `history` has each name's count of runs so far, and their shortest and mean length.
    pub(crate) fn begin_measuring(&mut self, history: Vec<(NameId, u64, (Duration, Duration))>, clock: Clock) {
        let now = clock.now();
        history.into_iter().for_each(|(name, runs, lengths)| self.names.open(name).usual.seed(runs, lengths, now));
        (self.is_measuring, self.clock) = (true, clock);
    }

    /// From now on no tenant may fill the queue against the others.
    pub(crate) fn expect_tenants(&mut self) {
        self.tenants.are_in_use = true;
    }

    pub(crate) fn expect_deadlines(&mut self) {
        self.has_deadlines = true;
    }

    /// How long this task is likely to run. Its name's mean may be that of other tenants, so its own tenant's takes its place.
    pub(crate) fn lengths(&self, ticket: Ticket, now: Stamp) -> Lengths {
        let of_name = self.names.get(ticket.name).map(|name| name.usual.lengths(now)).unwrap_or_default();
        let own = self.tenants.get(ticket.tenant).and_then(|account| account.usage.usual_nanos);
        let mean = ticket.tenant.map_or(of_name.mean, |_| own.map_or(of_name.shortest, Duration::from_nanos));
        Lengths { mean, ..of_name }
    }

    /// For a task that has a worker free and less time than its name's shortest run. False if it is to be tried even so.
    pub(crate) fn may_refuse(&mut self, name: NameId, now: Stamp) -> bool {
        self.names.open(name).usual.may_refuse(now)
    }

    pub(in crate::queue) fn mean_run_nanos(&self, name: NameId) -> u64 {
        self.names.get(name).map_or(0, |name| name.usual.mean_nanos())
    }

    /// For a new task of this priority, in a pool of so many workers.
    pub(crate) fn expected_wait(&self, ticket: Ticket, lane: usize, workers: usize) -> Duration {
        let (account, usage) = (self.tenants.get(ticket.tenant), self.tenants.usage(ticket.tenant));
        let own_usual =
            |name: &NameState| account.and_then(|it| it.usage.usual_nanos).unwrap_or(name.usual.mean_nanos());
        // What is ahead of it for a worker, what is for its name's limit, and its own tenant's part of the first.
        let (mut all, mut of_name, mut own) = <(Backlog, Backlog, Backlog)>::default();
        for (id, name) in self.names.iter().filter(|(_, name)| name.queued > 0) {
            let (level, lines) = (&name.levels[lane], account.map_or(&[][..], |account| &account.lines));
            let (own_tasks, has_bid) = match lines.iter().find(|own| (own.name, own.lane) == (id, lane)) {
                Some(own) => (own.line.len, own.bid.is_some()),
                None if ticket.tenant.is_none() => (level.line.len, level.line.len > 0),
                None => (0, false),
            };
            // Every other tenant gets about one run for each of this one's.
            let rivals = level.bids.len() + usize::from(level.line.len > 0) - usize::from(has_bid);
            let higher = name.levels[..lane].iter().map(|level| level.in_line).sum::<usize>().min(name.eligible);
            let others = higher + (level.in_line - own_tasks).min((own_tasks + 1).saturating_mul(rivals));
            if name.running_limit.is_none() {
                own.add(own_tasks, own_usual(name));
                all.add(own_tasks, own_usual(name));
                all.add(others, name.usual.mean_nanos());
            } else if id == ticket.name {
                of_name.add(own_tasks, own_usual(name));
                of_name.add(others, name.usual.mean_nanos());
            }
        }
        let name = self.names.get(ticket.name);
        let estimates = [
            Some(all.wait_nanos(workers, self.runs.len())),
            name.and_then(|name| Some(of_name.wait_nanos(name.running_limit?.min(workers), name.running))),
            usage.and_then(|usage| Some(own.with_one_more_nanos() / f64::from(usage.shares[lane].workers?))),
            account.zip(self.tenants.running_limit).map(|(it, limit)| own.wait_nanos(limit, it.usage.running)),
            self.of_key(ticket.key).zip(name).map(|(of_key, name)| of_key.queued as f64 * own_usual(name) as f64),
        ];
        Duration::from_nanos(estimates.into_iter().flatten().fold(0.0, f64::max) as u64)
    }
}

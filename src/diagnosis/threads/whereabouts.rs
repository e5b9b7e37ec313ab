//! Threads that have been at one thing for long: where they are, and who keeps them there.

use std::time::Duration;

use super::locks::{Lock, awaited_lock, distinct, holds, is_one_lock};
use super::places::{Place, Wait, wait_of};
use super::{stacks_of, tally};
use crate::diagnosis::Finding;
use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::thresholds::threads::NEARLY_ALL;
use crate::raw::Activity;
use crate::snapshot::{WorkerSample, WorkerSamples};
use crate::stacks::Stack;

/// They are listed within one sentence.
const PLACES_LISTED: usize = 3;

pub(in crate::diagnosis) struct Whereabouts<'a> {
    /// How many were asked for. In a large pool, not all have been seen.
    wanted: usize,
    seen: Vec<Seen<'a>>,
    /// The different locks that they have been at whenever they were seen.
    locks: Vec<u64>,
    /// The latest round that has stacks.
    latest: Option<&'a WorkerSamples>,
}

#[derive(Clone, Copy)]
struct Seen<'a> {
    /// One that shows what the thread has mostly been doing, and the latest of that kind that has a stack.
    usual: &'a WorkerSample,
    stacked: Option<&'a WorkerSample>,
    /// It was seen more than once, and always doing that.
    is_still: bool,
}

/// `workers` are numbers, each with the time from which its samples count. The rounds are oldest first.
pub(in crate::diagnosis) fn whereabouts<'a>(
    workers: &[(u64, Duration)],
    rounds: impl DoubleEndedIterator<Item = &'a WorkerSamples> + Clone,
    stack_rounds: impl DoubleEndedIterator<Item = &'a WorkerSamples> + Clone,
) -> Whereabouts<'a> {
    let follow = |&(worker, since): &(u64, Duration)| {
        let own = |round: &'a WorkerSamples| round.busy.iter().find(|one| one.worker == worker && round.at >= since);
        let (mut samples, mut stacked) =
            (rounds.clone().rev().filter_map(own), stack_rounds.clone().rev().filter_map(own));
        let counts = tally(samples.clone().chain(stacked.clone()).map(|sample| &sample.activity));
        let &(activity, count) = counts.first()?;
        let usual = samples.by_ref().chain(stacked.clone()).find(|sample| sample.activity == *activity)?;
        let kind = |sample: &WorkerSample| sample.activity.as_ref().map(std::mem::discriminant);
        let stacked = stacked.find(|sample| sample.stack.is_some() && kind(sample) == kind(usual));
        Some(Seen { usual, stacked, is_still: counts.len() == 1 && count > 1 })
    };
    let seen: Vec<_> = workers.iter().filter_map(follow).collect();
    let locks = distinct(seen.iter().filter(|seen| seen.is_still).filter_map(Seen::lock));
    Whereabouts { wanted: workers.len(), seen, locks, latest: stack_rounds.clone().next_back() }
}

impl<'a> Seen<'a> {
    fn stack(&self) -> Option<&'a Stack> {
        self.stacked?.stack.as_deref()
    }

    fn lock(&self) -> Option<Lock> {
        awaited_lock(self.usual, self.stack())
    }

    fn is_at(&self, lock: u64) -> bool {
        matches!(self.lock(), Some(Lock::At(address)) if is_one_lock(address, lock))
    }
}

impl<'a> Whereabouts<'a> {
    pub(in crate::diagnosis) fn is_computing(&self) -> bool {
        self.is_nearly_all(self.seen.iter().filter(|seen| seen.usual.activity == Some(Activity::Runnable)).count())
    }

    fn is_nearly_all(&self, count: usize) -> bool {
        count > 0 && count as f64 >= NEARLY_ALL * self.seen.len() as f64
    }

    /// What they have done for `time`, such as "waited 8s in a read from 10.0.0.7:5432". `None` unless they are all alike.
    pub(in crate::diagnosis) fn deed(&self, time: &str) -> Option<String> {
        if self.is_deadlock() {
            let (count, places) = (self.locks.len(), self.list()?);
            return Some(format!("waited {time} at {count} different locks, which is a likely deadlock: {places}"));
        }
        let shared =
            |places: Vec<(Place<'a>, usize)>| places.into_iter().next().filter(|(_, n)| self.is_nearly_all(*n));
        let places = || self.seen.iter().map(|seen| self.place(seen));
        let place = shared(tally(places())).or_else(|| {
            let has_stacks = places().any(|place| place.function.is_some());
            let waits = shared(tally(places().map(|place| Place { function: None, ..place })));
            // The list of their functions says more than that they all wait on something.
            waits.filter(|(place, _)| !has_stacks || place.wait.as_ref().is_some_and(|wait| !wait.is_vague))
        });
        if self.is_computing() {
            let function = place.and_then(|(place, _)| place.function);
            return Some(format!(
                "computed for {time}{}",
                function.map_or_else(String::new, |name| format!(" in {name}"))
            ));
        }
        Some(format!("waited {time} {}", place?.0.words()?))
    }

    /// The commonest places, such as "3 at one lock; 1 in a write to a pipe".
    pub(in crate::diagnosis) fn list(&self) -> Option<String> {
        let places = tally(self.seen.iter().filter_map(|seen| self.place(seen).words()));
        let mut listed: Vec<_> =
            places.iter().take(PLACES_LISTED).map(|(words, count)| format!("{count} {words}")).collect();
        let others: usize = places.iter().skip(PLACES_LISTED).map(|(_, count)| count).sum();
        listed.extend((others > 0).then(|| format!("{others} elsewhere")));
        let part = if self.seen.len() < self.wanted { format!("of {} seen, ", self.seen.len()) } else { String::new() };
        (!listed.is_empty()).then(|| part + &listed.join("; "))
    }

    fn place(&self, seen: &Seen<'a>) -> Place<'a> {
        let words = match self.locks.iter().position(|&lock| seen.is_at(lock)) {
            Some(place) if self.locks.len() > 1 => Some(format!("at lock {}", place + 1)),
            Some(_) if self.seen.iter().filter(|other| other.is_at(self.locks[0])).count() > 1 => {
                Some("at one lock".to_owned())
            }
            _ => None,
        };
        Place::new(seen.stack(), words.map(|words| Wait { words, is_vague: false }).or_else(|| wait_of(seen.usual)))
    }

    /// Whoever holds each of the locks is, for all that shows, waiting for another of them.
    fn is_deadlock(&self) -> bool {
        let may_be_released = |&lock: &u64| match self.holder(lock) {
            Some(holder) => awaited_lock(holder, holder.stack.as_deref()).is_none(),
            None => self.is_alone_elsewhere(lock),
        };
        self.locks.len() > 1 && !self.locks.iter().any(may_be_released)
    }

    /// Whether just one task that has the name of the lock's waiters is at no lock. That is too little to name it by.
    fn is_alone_elsewhere(&self, lock: u64) -> bool {
        let is_alike =
            |seen: &&Seen| self.seen.iter().any(|other| other.is_at(lock) && other.usual.task == seen.usual.task);
        self.seen.iter().filter(|seen| seen.lock().is_none()).filter(is_alike).count() == 1
    }

    /// A thread that has a guard for the lock. Of the readers of a `RwLock`, it is the worker with the oldest task.
    fn holder(&self, lock: u64) -> Option<&'a WorkerSample> {
        self.latest.and_then(|round| round.busy.iter().chain(&round.outsiders).find(|sample| holds(sample, lock)))
    }

    /// Like ones grouped, the commonest first.
    pub(in crate::diagnosis) fn stacks(&self) -> Vec<Stack> {
        stacks_of(self.seen.iter().filter_map(|seen| seen.stacked)).into_iter().take(LISTED).collect()
    }

    /// Adds their stacks, what is known of the locks' holders, and what to do, which by default is `remedy`.
    pub(in crate::diagnosis) fn explain(&self, remedy: &str, finding: &mut Finding) {
        let holders: Vec<_> = self.locks.iter().take(LISTED).map(|&lock| self.holder(lock)).collect();
        for (number, holder) in holders.iter().enumerate().filter_map(|(at, held)| Some((at + 1, (*held)?))) {
            let lock = if self.locks.len() > 1 { format!("lock {number}") } else { "the lock".to_owned() };
            let place = Place::new(holder.stack.as_deref(), wait_of(holder)).words();
            let place = place.map_or_else(String::new, |words| format!(", {words}"));
            finding.evidence.push(format!(
                "the likely holder of {lock} is the thread {:?}{place}: it has the lock's guard",
                holder.thread
            ));
        }
        let is_outside = |holder: &&WorkerSample| !self.seen.iter().any(|seen| seen.usual.thread == holder.thread);
        finding.stacks = self.stacks();
        let outside = stacks_of(holders.iter().flatten().copied().filter(is_outside));
        finding.stacks.truncate(LISTED - outside.len());
        finding.stacks.extend(outside);

        let at_locks = self.seen.iter().filter(|seen| seen.lock().is_some()).count();
        let unplaced = self.seen.iter().filter(|seen| seen.lock() == Some(Lock::Unplaced));
        let advice = if self.is_computing() {
            "Look for a loop that does not end."
        } else if self.is_deadlock() {
            "Take those locks in the same order everywhere. A deadlock lasts until the process is restarted."
        } else if holders.iter().any(Option::is_some) {
            "Fix what the holder is blocked on, and do not hold the lock across that call."
        } else if self.is_nearly_all(at_locks) && tally(unplaced.map(Seen::stack)).len() > 1 {
            "Find who holds the lock. If these stacks take two locks in different orders, it is a deadlock."
        } else if self.is_nearly_all(at_locks) {
            "Find who holds the lock: a thread that computes or waits elsewhere, a guard that was leaked, or a task that takes it twice."
        } else {
            remedy
        };
        finding.advice = format!("{advice} {}", finding.advice).trim().to_owned();
    }
}

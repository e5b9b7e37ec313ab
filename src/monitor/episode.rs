//! The stretches in which a pool had a finding or lost work.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::wall_time;
use crate::diagnosis::thresholds::{JUST_NOW, LISTED, episode::*};
use crate::diagnosis::{self, Cause, Finding, Flow, HeavyTenant, Past, Size, TenantTotals, Tick};
#[cfg(feature = "serde")]
use crate::serialize::{seconds, timestamp};
use crate::sort::Sort;

const EPISODES_KEPT: usize = 16;

/// A stretch of time in which a pool had a finding or lost work. Every count in it is its own.
///
/// Trouble that returns within five seconds belongs to the same episode.
///
/// See [`ThreadPool::episodes`](crate::ThreadPool::episodes) for an example.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Episode {
    /// When the trouble began, which is a little before it had a name.
    #[cfg_attr(feature = "serde", serde(serialize_with = "timestamp"))]
    pub start: SystemTime,
    /// When it was last seen. `None` until the episode is known to be over.
    #[cfg_attr(feature = "serde", serde(serialize_with = "timestamp"))]
    pub end: Option<SystemTime>,
    /// Each code that was found, as it read at its worst, with the stacks of that moment.
    ///
    /// The first stands for the episode: causes come before symptoms, and what lasted before what was brief.
    pub findings: Vec<Finding>,
    /// The names that lost work, those that lost the most first.
    pub lost: Vec<LostWork>,
    /// The longest that a task waited for a worker.
    #[cfg_attr(feature = "serde", serde(rename = "longest_wait_seconds", serialize_with = "seconds"))]
    pub longest_wait: Duration,
    /// Up to five names that held the workers, those that held them longest first.
    pub holders: Vec<WorkerTime>,
    /// Up to five tenants that stood out in it, the heaviest first.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
    pub tenants: Vec<HeavyTenant>,
}

/// The tasks of one name that came to nothing in an [`Episode`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct LostWork {
    /// Their name, as the metrics have it.
    pub task: String,
    /// Rejected by the running pool, and returned or dropped. Those that the submitter ran or a handler took are not lost.
    pub rejected: u64,
    /// Dropped to make room for newer ones.
    pub evicted: u64,
    /// Waited past their queue timeout.
    pub expired: u64,
    /// Ran, and failed or panicked.
    pub failed: u64,
}

/// How long the tasks of one name held workers in an [`Episode`].
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct WorkerTime {
    /// Their name, as the metrics have it.
    pub task: String,
    /// Added up over the workers.
    #[cfg_attr(feature = "serde", serde(rename = "busy_seconds", serialize_with = "seconds"))]
    pub busy: Duration,
    /// Their share of the time that all tasks held workers, from 0 to 1.
    pub share: f64,
}

#[derive(Debug)]
struct Record {
    start: Duration,
    end: Duration,
    findings: Vec<Worst>,
    sizes: Sizes,
    longest_wait: Duration,
    /// With the seconds for which each held workers.
    names: Vec<(Arc<str>, LostWork, f64)>,
    arrived: u64,
    tenants: TenantTotals,
}

/// A finding at its worst.
#[derive(Debug)]
struct Worst {
    cause: Cause,
    /// What was said of more threads then.
    size: Size,
    lasted: Duration,
}

/// What has been said of more threads in an episode, and for how long.
#[derive(Debug, Default)]
struct Sizes {
    latest: (Size, Duration),
    longest: (Size, Duration),
    in_favour: Duration,
    against: Duration,
}

#[derive(Debug, Default)]
pub(super) struct Episodes {
    /// Oldest first.
    records: VecDeque<Record>,
    is_open: bool,
    /// How many there have been.
    count: u64,
}

impl Episodes {
    pub(super) fn is_open(&self) -> bool {
        self.is_open
    }

    /// The first is number 1.
    pub(super) fn open_number(&self) -> Option<u64> {
        self.is_open.then_some(self.count)
    }

    pub(super) fn latest(&self) -> Option<Episode> {
        self.records.back().map(|record| record.publish(self.is_open))
    }

    /// Takes in the latest tick of `past`, at whose end the findings `seen` held.
    pub(super) fn record<'a>(
        &mut self,
        past: &Past,
        seen: impl Iterator<Item = &'a Cause>,
        size: &Size,
        evicts_by_design: bool,
    ) {
        let Some(tick) = past.ticks().next() else { return };
        let (flow, mut seen) = (&tick.flow, seen.peekable());
        let has_lost =
            flow.rejected > 0 || flow.limited > 0 || flow.expired > 0 || flow.evicted > 0 && !evicts_by_design;
        if !(seen.peek().is_some() || has_lost || self.is_open && tick.is_harmed) {
            self.is_open &= self.records.back().is_some_and(|record| tick.at - record.end < QUIET);
            return;
        }
        // The ticks since trouble was last seen are inside the episode, now that it has gone on.
        let since = match self.records.back().filter(|_| self.is_open) {
            Some(open) => open.end,
            None => self.open(past, tick),
        };
        let Some(record) = self.records.back_mut() else { return };
        let ticks = past.ticks().take_while(|tick| tick.at > since);
        record.end = tick.at;
        record.longest_wait = ticks.clone().map(|tick| tick.wait).fold(record.longest_wait, Duration::max);
        for name in past.names() {
            record.count(&name.name, name.flows().take(ticks.clone().count()).copied().sum());
        }
        record.tenants.extend(past.tenants_since(since).iter());
        record.sizes.add(size, tick.length);
        seen.for_each(|cause| record.keep_if_worst(cause, size, tick.length));
    }

    /// Begins an episode where the trouble that leads up to `tick` began, and returns that time.
    fn open(&mut self, past: &Past, tick: &Tick) -> Duration {
        let (mut start, earliest) = (tick.start(), self.records.back().map_or(Duration::ZERO, |last| last.end));
        let is_stalled = |tick: &Tick| tick.flow.finished == 0 && tick.flow.busy > 0.0;
        for earlier in past.ticks().filter(|tick| tick.start() >= earliest && (!tick.is_well() || is_stalled(tick))) {
            if earlier.at + JUST_NOW >= start {
                start = earlier.start();
            }
        }
        if self.records.len() == EPISODES_KEPT {
            self.records.pop_front();
        }
        self.records.push_back(Record {
            start,
            end: start,
            findings: Vec::new(),
            sizes: Sizes::default(),
            longest_wait: Duration::ZERO,
            names: Vec::new(),
            arrived: 0,
            tenants: TenantTotals::default(),
        });
        (self.is_open, self.count) = (true, self.count + 1);
        start
    }

    /// For a pool that has terminated, in which nothing more can happen.
    pub(super) fn close(&mut self) {
        self.is_open = false;
    }

    /// Oldest first.
    pub(super) fn list(&self) -> Vec<Episode> {
        let is_open = |place: usize| self.is_open && place + 1 == self.records.len();
        self.records.iter().enumerate().map(|(place, record)| record.publish(is_open(place))).collect()
    }
}

impl Sizes {
    fn add(&mut self, size: &Size, time: Duration) {
        if size.is_against_threads() {
            self.against += time;
            // A bottleneck takes some seconds to show, and the sizes that were given until then were wrong.
            if matches!(size, Size::Bottleneck { .. }) {
                *self = Self { against: self.against, ..Self::default() };
            }
        } else if size.threads().is_some() {
            let before = if self.latest.0.threads() == size.threads() { self.latest.1 } else { Duration::ZERO };
            (self.latest, self.in_favour) = ((size.clone(), before + time), self.in_favour + time);
            if self.latest.1 >= self.longest.1 {
                self.longest = self.latest.clone();
            }
        }
    }

    /// What a finding is to say that said `own` at its worst. An episode has one size, the one that stood longest, and
    /// none if much of it spoke against more threads.
    fn agreed<'a>(&'a self, own: &'a Size) -> &'a Size {
        match self.against.as_secs_f64() < DOUBT * self.in_favour.as_secs_f64() {
            true => &self.longest.0,
            false if own.is_against_threads() => own,
            false => &Size::Unmeasured,
        }
    }
}

impl Record {
    fn count(&mut self, name: &Arc<str>, flow: Flow) {
        let place = self.names.iter().position(|(known, ..)| known == name);
        if place.is_none() && flow.arrived == 0 && flow.busy == 0.0 && flow.evicted == 0 && flow.expired == 0 {
            return;
        }
        let place =
            place.unwrap_or_else(|| (self.names.len(), self.names.push((name.clone(), LostWork::default(), 0.0))).0);
        let (_, lost, busy) = &mut self.names[place];
        lost.rejected += u64::from(flow.rejected) + u64::from(flow.limited);
        lost.evicted += u64::from(flow.evicted);
        lost.expired += u64::from(flow.expired);
        lost.failed += u64::from(flow.failed);
        *busy += f64::from(flow.busy);
        self.arrived += u64::from(flow.arrived);
    }

    fn keep_if_worst(&mut self, cause: &Cause, size: &Size, time: Duration) {
        let Some(known) = self.findings.iter_mut().find(|known| known.cause.code() == cause.code()) else {
            // A stall is a slowdown until it has lasted, so the first seconds of what it replaces were its own.
            let earlier = self.findings.iter_mut().filter(|known| cause.code().replaces(known.cause.code()));
            let lead =
                earlier.filter(|known| known.lasted <= QUIET).map(|known| std::mem::take(&mut known.lasted)).max();
            let lasted = time + lead.unwrap_or_default();
            return self.findings.push(Worst { cause: cause.clone(), size: size.clone(), lasted });
        };
        known.lasted += time;
        let weight = known.cause.weight.max(cause.weight);
        // Of two that are about as bad, the later rests on more evidence. One with stacks says more than any without.
        let is_as_bad = cause.weight >= AS_BAD * weight;
        if (cause.has_stacks(), is_as_bad) > (known.cause.has_stacks(), false) {
            (known.cause, known.size) = (cause.clone(), size.clone());
        }
        known.cause.weight = weight;
    }

    /// By rank, but causes that lasted under half as long as another come after it, and the briefest after the symptoms.
    fn findings(&self) -> Vec<Finding> {
        let mut all: Vec<_> = self.findings.iter().collect();
        let least = all.iter().map(|worst| worst.lasted).max().unwrap_or_default().mul_f64(TITLE_SHARE);
        let causes = all.iter().filter(|worst| !worst.cause.code().is_saturation());
        let longest_cause = causes.map(|worst| worst.lasted).max().unwrap_or_default();
        all.order_by_key(|Worst { cause, lasted, .. }| {
            (*lasted < least, cause.code().is_saturation(), *lasted < longest_cause / 2, cause.code().rank())
        });
        diagnosis::publish(all.into_iter().map(|worst| (&worst.cause, self.sizes.agreed(&worst.size))))
    }

    fn publish(&self, is_open: bool) -> Episode {
        let findings = self.findings();
        let total = |lost: &LostWork| lost.rejected + lost.evicted + lost.expired + lost.failed;
        let losers = self.names.iter().filter(|(_, lost, _)| total(lost) > 0);
        let mut lost: Vec<_> = losers.map(|(name, lost, _)| LostWork { task: name.to_string(), ..*lost }).collect();
        lost.order_by_key(|lost| std::cmp::Reverse(total(lost)));
        let all: f64 = self.names.iter().map(|(.., busy)| busy).sum();
        let holder = |(name, _, busy): &(Arc<str>, _, f64)| WorkerTime {
            task: name.to_string(),
            busy: Duration::from_secs_f64(*busy),
            share: busy / all,
        };
        let mut holders: Vec<_> = self.names.iter().filter(|(.., busy)| *busy > 0.0).map(holder).collect();
        holders.order_by_key(|holder| std::cmp::Reverse(holder.busy));
        holders.truncate(LISTED);
        let tenants = self.tenants.clone().heaviest(self.arrived, all);
        let end = (!is_open).then(|| wall_time(self.end));
        Episode { start: wall_time(self.start), end, findings, lost, longest_wait: self.longest_wait, holders, tenants }
    }
}

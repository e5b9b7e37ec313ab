//! The monitor's hold on an executor that is not ours.
//!
//! [`watch`](crate::watch) sends the pings. The monitor only reads what came of them, so it never calls the host's code.

mod directory;
mod pings;
mod queue;
mod runtime;
mod threads;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

#[cfg(feature = "http")]
pub(crate) use self::directory::ExecutorReport;
use self::directory::Totals;
pub(crate) use self::directory::{ExecutorStats, Executors, Gauges, QueueStats};
pub(crate) use self::pings::{Pings, Ticket};
use self::queue::Queue;
use self::runtime::Runtime;
#[cfg_attr(not(feature = "tokio"), allow(unused_imports))]
pub(crate) use self::runtime::{Scheduler, SharedScheduler, WorkerCounters};
use super::cpu::CpuLimits;
use super::listener::{Listener, Notice};
use super::stacks::{StackSampler, look_for_holders};
use super::thread::{self, Source};
use super::tracker::Tracker;
use super::{Episode, now, pauses};
use crate::diagnosis::executor::{ExecutorEvidence, ExecutorSample, StacksWanted, TroubledExecutor};
use crate::diagnosis::thresholds::JUST_NOW;
use crate::diagnosis::{Finding, Past, Tick};
use crate::label::ExecutorKind;
use crate::raw::{Process, ProcessLock, ThreadProbe};
use crate::snapshot::PoolId;

/// A rule that waits for stacks gets this many readings in as many ticks. They are then as rare as any.
const QUICK_READINGS: u32 = 12;
/// Stacks are read again after this long, or later, to take no more than one part in this many of the monitor's time.
const STACKS_KEPT_FOR: Duration = Duration::from_secs(1);
const STACKS_KEPT_AT_MOST: Duration = Duration::from_secs(4);
const DUTY: u32 = 500;
/// The names that a reader has learned are kept for this long, since it takes a pass over the program to learn them again.
const READER_KEPT_FOR: Duration = Duration::from_secs(10);

/// The executors that have a finding. A forked child has none of its parent's.
static TROUBLED: ProcessLock<BTreeMap<PoolId, (Process, TroubledExecutor)>> = ProcessLock::new(BTreeMap::new());

pub(super) fn troubled(except: Option<PoolId>) -> Vec<TroubledExecutor> {
    let all = TROUBLED.lock();
    let others = all.iter().filter(|(id, (process, _))| Some(**id) != except && process.is_current());
    others.map(|(_, (_, executor))| executor.clone()).collect()
}

pub(crate) struct Spec {
    pub(crate) name: Arc<str>,
    pub(crate) kind: ExecutorKind,
    /// For a tokio runtime's workers.
    pub(crate) scheduler: Option<SharedScheduler>,
    pub(crate) samples_computing: bool,
    pub(crate) listener: Arc<dyn Listener>,
}

pub(crate) struct Executor {
    id: PoolId,
    name: Arc<str>,
    pub(crate) kind: ExecutorKind,
    pub(crate) pings: Arc<Pings>,
    process: Process,
    samples_computing: bool,
    listener: Arc<dyn Listener>,
    totals: Arc<Mutex<Totals>>,
    has_ended: AtomicBool,
    /// Whether a runtime's workers are to be sampled between the ticks too.
    is_wary: AtomicBool,
    /// Only the monitor's threads lock this. They ask the OS under it, so what others read has locks of its own.
    threads: Threads,
    observer: Mutex<Observer>,
    tracker: Mutex<Tracker>,
    gauges: Mutex<Gauges>,
}

struct Observer {
    last_delay: Duration,
    wanted: StacksWanted,
    /// When it was last seen to be well. Stacks from before then say nothing of a later trouble.
    well_at: Duration,
    /// `None` unless stacks were wanted lately.
    stacks: Option<StackReadings>,
}

enum Threads {
    Runtime(Mutex<Runtime>),
    Queue(Mutex<Queue>),
}

struct StackReadings {
    sampler: StackSampler,
    at: Duration,
    cost: Duration,
    /// How many in a row a rule has waited for.
    awaited: u32,
}

impl Executor {
    fn new(spec: Spec, totals: Arc<Mutex<Totals>>) -> Self {
        let (Spec { name, kind, scheduler, samples_computing, listener }, pings) = (spec, Arc::<Pings>::default());
        let threads = match scheduler {
            Some(scheduler) => Threads::Runtime(Runtime::new(scheduler, pings.clone(), samples_computing).into()),
            None => Threads::Queue(Queue::new(kind, pings.clone(), samples_computing).into()),
        };
        Self {
            id: PoolId::next(),
            name,
            kind,
            pings,
            process: Process::current(),
            samples_computing,
            listener,
            totals,
            has_ended: false.into(),
            is_wary: false.into(),
            threads,
            observer: Mutex::new(Observer {
                last_delay: Duration::ZERO,
                wanted: StacksWanted::No,
                well_at: Duration::ZERO,
                stacks: None,
            }),
            tracker: Mutex::new(Tracker::new(Past::new(now()))),
            gauges: Mutex::default(),
        }
    }

    /// Its findings end in the monitor's next tick, and it is then let go.
    pub(crate) fn end(&self) {
        self.has_ended.store(true, Relaxed);
    }

    /// In a forked child it has, since its threads stayed with the parent, where they may have held its locks.
    pub(crate) fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed) || !self.process.is_current()
    }

    /// Whether more pings would help, since they show which threads still answer. It also tries again to start a monitor
    /// that the OS has refused.
    pub(crate) fn wants_more_pings(&self) -> bool {
        thread::start_if_refused();
        self.is_wary.load(Relaxed) || self.pings.dropped_in_a_row() > 0
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        if self.has_ended() { Vec::new() } else { self.tracker.lock().findings() }
    }

    pub(crate) fn episodes(&self) -> Vec<Episode> {
        if self.process.is_current() { self.tracker.lock().episodes.list() } else { Vec::new() }
    }

    fn tell_listener(&self) {
        let notice = Notice::if_due(&mut self.tracker.lock());
        if let Some(notice) = notice {
            notice.send(&*self.listener, &|| self.tracker.lock().points());
        }
    }

    /// Gives the tracker its tick, and shows what came of that.
    fn judge(&self, sample: &ExecutorSample, answered: &[Duration], observer: &mut Observer) {
        let mut tracker = self.tracker.lock();
        let (at, before) = (sample.at, tracker.time_by_code);
        let wait = answered.iter().copied().fold(sample.unanswered, Duration::max);
        let is_slow =
            wait >= at - tracker.past.at() || !sample.stuck.is_empty() || sample.blocked_since(tracker.past.at()) > 0.0;
        let tick = Tick { at, length: pauses::time_between(tracker.past.at(), at), wait, is_slow, ..Tick::default() };
        tracker.troubled_executors = if tracker.active.is_empty() { Vec::new() } else { troubled(Some(self.id)) };
        tracker.follow_executor(sample, tick);
        observer.wanted = ExecutorEvidence { sample, past: &tracker.past }.wants_stacks();
        if observer.wanted == StacksWanted::No && tracker.active.is_empty() {
            tracker.past.forget_stacks();
            observer.well_at = at;
        }
        let troubled =
            tracker.active.begun().next().map(|cause| TroubledExecutor::new(self.name.clone(), sample, cause));
        let after = tracker.time_by_code;
        drop(tracker);

        observer.last_delay = answered.last().copied().unwrap_or(observer.last_delay);
        let workers = (self.kind == ExecutorKind::Tokio).then_some(sample.workers);
        let blocked = if troubled.is_some() { sample.blocked_since(at.saturating_sub(JUST_NOW)) } else { 0.0 };
        *self.gauges.lock() =
            Gauges { ping: observer.last_delay.max(sample.unanswered), workers, blocked: workers.map(|_| blocked) };
        self.totals.lock().add(
            self.kind,
            answered,
            after.into_iter().zip(before).map(|(after, before)| after - before),
        );
        match troubled {
            Some(troubled) => TROUBLED.lock().insert(self.id, (self.process, troubled)),
            None => TROUBLED.lock().remove(&self.id),
        };
    }
}

impl Source for Executor {
    fn tick(&self, _: &mut CpuLimits) -> bool {
        let mut observer = self.observer.lock();
        if self.has_ended() {
            observer.stacks = None;
            self.tracker.lock().stop();
            TROUBLED.lock().remove(&self.id);
            drop(observer);
            self.tell_listener();
            return false;
        }
        let at = now();
        let delays = self.pings.take_delays(at);
        let mut sample = ExecutorSample {
            unanswered: delays.unanswered,
            dropped: delays.dropped,
            samples_computing: self.samples_computing,
            ..ExecutorSample::new(self.kind, at)
        };
        let round = match &self.threads {
            Threads::Runtime(runtime) => runtime.lock().tick(&mut sample),
            Threads::Queue(queue) => queue.lock().tick(&mut sample),
        };
        round.into_iter().for_each(|round| self.tracker.lock().past.add_samples(round));
        // Workers that wait for a core give cause for a look too, and one in each tick is enough to clear them.
        self.is_wary.store(!sample.stuck.is_empty() || sample.was_just_blocked(), Relaxed);
        self.judge(&sample, &delays.answered, &mut observer);
        drop(observer);
        self.tell_listener();
        true
    }

    fn wants_more_samples(&self) -> bool {
        self.is_wary.load(Relaxed)
    }

    fn sample_workers(&self) -> usize {
        let Threads::Runtime(runtime) = &self.threads else { return 0 };
        let round = runtime.lock().sample_threads();
        let count = round.workers;
        self.tracker.lock().past.add_samples(round);
        count
    }

    fn are_stacks_due(&self) -> bool {
        let (Observer { wanted, stacks, .. }, at) = (&mut *self.observer.lock(), now());
        if *wanted == StacksWanted::No {
            stacks.take_if(|last| last.at + READER_KEPT_FOR < at);
            return false;
        }
        let new =
            || StackReadings { sampler: StackSampler::new(), at: Duration::ZERO, cost: Duration::ZERO, awaited: 0 };
        let readings = stacks.get_or_insert_with(new);
        readings.awaited = if *wanted == StacksWanted::Now { readings.awaited.saturating_add(1) } else { 0 };
        (1..=QUICK_READINGS).contains(&readings.awaited)
            || at >= readings.at + (DUTY * readings.cost).clamp(STACKS_KEPT_FOR, STACKS_KEPT_AT_MOST)
    }

    fn read_stacks(&self) {
        let Some(shared) = self.observer.lock().stacks.as_ref().map(|it| it.sampler.reader()) else { return };
        let used = || ThreadProbe::of_this_thread().and_then(ThreadProbe::cpu_time).unwrap_or_default();
        let (mut reader, start, before) = (shared.lock(), now(), used());
        let (mut round, probes) = match &self.threads {
            Threads::Runtime(runtime) => Runtime::read_stacks(runtime, &mut reader),
            Threads::Queue(queue) => Queue::read_stacks(queue, &mut reader),
        };
        look_for_holders(&mut reader, &mut round, &probes);
        let Observer { well_at, stacks: Some(readings), .. } = &mut *self.observer.lock() else { return };
        (readings.at, readings.cost) = (start, used().saturating_sub(before));
        if *well_at <= start {
            self.tracker.lock().past.add_samples(round);
        }
    }
}

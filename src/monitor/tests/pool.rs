//! A pool simulated a millisecond at a time, so that minutes of history take no clock and no thread.

use std::collections::VecDeque;
use std::panic::Location;
use std::time::Duration;

use crate::config::{Config, Queue, Rejection};
use crate::diagnosis::{Finding, Past};
use crate::event::EventKind;
use crate::label::{FindingCode, ResizeReason};
use crate::monitor::tracker::Tracker;
use crate::raw::{Activity, Cores};
use crate::snapshot::{Cpu, Failure, HeldCaller, MachineLoad, NameSnapshot, Pause, RunningTask, Sample, SinceLastTick};
use crate::snapshot::{NameTotals, Snapshot, TenantFlow, WorkerSample, WorkerSamples};
use crate::stacks::Stack;

pub(super) const MS: Duration = Duration::from_millis(1);
/// Stands for an address that is each thread's own.
pub(super) const OWN_WORD: u64 = 0;
pub(super) const HUNG: u32 = 1_000_000;

/// How the tasks of one name behave for the time being. Times are in milliseconds.
#[derive(Clone)]
pub(super) struct Tasks {
    pub(super) name: &'static str,
    /// `batch` of them arrive every `gap`.
    pub(super) gap: u32,
    pub(super) batch: u32,
    pub(super) run: u32,
    /// Whether `run` is spent at something that serves one at a time.
    pub(super) is_serial: bool,
    /// The share of a run that is spent on a core.
    pub(super) cpu: f64,
    /// What the OS says of a worker, given its place among the busy ones.
    pub(super) seen: fn(usize) -> Option<Activity>,
    /// The functions that it is in, innermost first.
    pub(super) stack: fn(usize) -> &'static [&'static str],
    /// Every so many fail, or are abandoned. Zero for none.
    pub(super) failing: u64,
    pub(super) abandoned: u64,
    /// Whether they are for a tenant, which has their name.
    pub(super) has_a_tenant: bool,
}

pub(super) fn tasks(name: &'static str, gap: u32, run: u32) -> Tasks {
    let seen = |_| Some(Activity::Sleeping);
    Tasks {
        name,
        gap,
        batch: 1,
        run,
        is_serial: false,
        cpu: 0.0,
        seen,
        stack: |_| &[],
        failing: 0,
        abandoned: 0,
        has_a_tenant: false,
    }
}

struct Run {
    kind: usize,
    age: u32,
    /// The milliseconds of service that it has had.
    served: f64,
    is_first: bool,
    worker: usize,
}

pub(super) struct Simulated {
    pub(super) pool: Snapshot,
    pub(super) cores: Cores,
    pub(super) machine: Option<MachineLoad>,
    /// Other threads that hold a lock.
    pub(super) outsiders: Vec<WorkerSample>,
    pub(super) stack_readings: usize,
    /// What a new thread adds to its first run. Threads retire only if this is not zero.
    pub(super) start_up: u32,
    pub(super) tracker: Tracker,
    pub(super) events: Vec<EventKind>,
    /// When, in seconds, and to what.
    pub(super) steps: Vec<(u64, usize, ResizeReason)>,
    now: u32,
    queue: VecDeque<(usize, u32)>,
    runs: Vec<Run>,
    /// Idle threads, by when each became so.
    idle: Vec<u32>,
    news: SinceLastTick,
    /// Each name's, at the last tick.
    earlier_totals: Vec<NameTotals>,
}

impl Simulated {
    pub(super) fn new(threads: usize, configure: impl FnOnce(&mut Config)) -> Self {
        let mut pool = Snapshot::blank(threads);
        configure(&mut pool.config);
        Self {
            pool,
            cores: Cores { count: 4, quota: None, is_throttled: false },
            machine: None,
            outsiders: Vec::new(),
            stack_readings: 0,
            start_up: 0,
            tracker: Tracker::new(Past::new(Duration::ZERO)),
            events: Vec::new(),
            steps: Vec::new(),
            now: 0,
            queue: VecDeque::new(),
            runs: Vec::new(),
            idle: Vec::new(),
            news: SinceLastTick::default(),
            earlier_totals: Vec::new(),
        }
    }

    /// Each name keeps its place in `kinds` from one call to the next.
    pub(super) fn play(&mut self, seconds: u32, kinds: &[Tasks]) -> &mut Self {
        self.play_millis(1_000 * seconds, kinds)
    }

    pub(super) fn play_millis(&mut self, millis: u32, kinds: &[Tasks]) -> &mut Self {
        let known = self.pool.names.len();
        self.pool.names.extend(kinds.iter().skip(known).map(|kind| NameSnapshot::blank(kind.name)));
        for _ in 0..millis {
            self.now += 1;
            self.work(kinds);
            for (number, kind) in kinds.iter().enumerate() {
                (0..if self.now % kind.gap == 0 { kind.batch } else { 0 }).for_each(|_| self.submit(number, kind));
            }
            self.dispatch(kinds);
            if self.now % 250 == 0 {
                self.tick(kinds);
            } else if self.now % 62 == 0 && crate::diagnosis::needs_samples(&self.pool, &self.tracker.past) {
                self.sample(kinds, false);
            }
        }
        self
    }

    /// The runs in progress go on, whatever their name does next.
    pub(super) fn make_runs_endless(&mut self) -> &mut Self {
        self.runs.iter_mut().for_each(|run| run.served = f64::NEG_INFINITY);
        self
    }

    /// Lets the `count` oldest runs end.
    pub(super) fn release(&mut self, count: usize) -> &mut Self {
        self.runs.iter_mut().take(count).for_each(|run| run.served = f64::INFINITY);
        self
    }

    /// The whole process stands still.
    pub(super) fn pause(&mut self, seconds: u32) -> &mut Self {
        self.now += 1_000 * seconds;
        for run in &mut self.runs {
            run.age += 1_000 * seconds;
            self.pool.names[run.kind].totals.busy += 1_000 * seconds * MS;
        }
        self.pool.pause = Some(Pause { end: self.now * MS, length: 1_000 * seconds * MS });
        self
    }

    fn work(&mut self, kinds: &[Tasks]) {
        let sharing = self.runs.iter().filter(|run| kinds[run.kind].is_serial).count() as f64;
        for mut run in std::mem::take(&mut self.runs) {
            let (kind, totals) = (&kinds[run.kind], &mut self.pool.names[run.kind].totals);
            (run.age, run.served) = (run.age + 1, run.served + if kind.is_serial { 1.0 / sharing } else { 1.0 });
            totals.busy += MS;
            self.pool.totals.cpu = self.pool.totals.cpu.map(|cpu| cpu + MS.mul_f64(kind.cpu));
            if run.served < f64::from(kind.run + self.start_up * u32::from(run.is_first)) {
                self.runs.push(run);
                continue;
            }
            (totals.finished, totals.run_time) = (totals.finished + 1, totals.run_time + run.age * MS);
            let is_one_of = |every| totals.finished.checked_rem(every) == Some(0);
            let (has_failed, is_abandoned) = (is_one_of(kind.failing), is_one_of(kind.abandoned));
            (totals.failed, totals.abandoned) =
                (totals.failed + u64::from(has_failed), totals.abandoned + u64::from(is_abandoned));
            let name = &mut self.pool.names[run.kind];
            name.longest_run = name.longest_run.max(Some(run.age * MS));
            name.long_run = name.long_run.or(name.longest_run);
            let totals = &name.totals;
            if has_failed {
                let message = if totals.failed == 1 { "the cause" } else { "a consequence" };
                self.news.failures.push(Failure { name: kind.name.into(), message: message.into(), count: 1 });
            }
            if run.is_first {
                self.pool.totals.first_runs += 1;
                self.pool.totals.first_run_time += run.age * MS;
            }
            self.idle.push(self.now);
        }
        let before = self.idle.len();
        self.idle.retain(|since| self.start_up == 0 || (self.now - since) * MS < self.pool.config.keep_alive);
        self.pool.totals.retired += (before - self.idle.len()) as u64;
    }

    fn submit(&mut self, number: usize, kind: &Tasks) {
        let (totals, config) = (&mut self.pool.names[number].totals, &self.pool.config);
        let capacity = if let Queue::Bounded(capacity) = config.queue { capacity } else { usize::MAX / 2 };
        if self.queue.len() + self.runs.len() < capacity + self.pool.size {
            totals.accepted += 1;
            return self.queue.push_back((number, self.now));
        }
        match config.rejection {
            Rejection::CallerRuns => {
                totals.diverted += 1;
                let (thread, task, site) = ("reactor".into(), kind.name.into(), Location::caller());
                self.pool.callers =
                    vec![HeldCaller { thread, task, site, ran_it: true, time: totals.diverted as u32 * kind.run * MS }];
            }
            Rejection::DiscardOldest => {
                (totals.accepted, totals.evicted) = (totals.accepted + 1, totals.evicted + 1);
                self.queue.pop_front();
                self.queue.push_back((number, self.now));
            }
            _ => totals.rejected += 1,
        }
    }

    fn is_held(&self, kinds: &[Tasks], number: usize) -> bool {
        let limit = self.pool.config.limit_running.get(kinds[number].name);
        limit.is_some_and(|&limit| self.runs.iter().filter(|run| run.kind == number).count() >= limit)
    }

    fn dispatch(&mut self, kinds: &[Tasks]) {
        while self.runs.len() < self.pool.size {
            let Some(place) = self.queue.iter().position(|&(kind, _)| !self.is_held(kinds, kind)) else { break };
            let (kind, since) = self.queue.remove(place).unwrap();
            self.news.longest_wait = self.news.longest_wait.max((self.now - since) * MS);
            let worker = (0..).find(|worker| self.runs.iter().all(|run| run.worker != *worker)).unwrap();
            self.runs.push(Run { kind, age: 0, served: 0.0, is_first: self.idle.pop().is_none(), worker });
        }
    }

    fn sample(&mut self, kinds: &[Tasks], has_stacks: bool) {
        let sample = |(place, run): (usize, &Run)| {
            let (kind, worker) = (&kinds[run.kind], run.worker as u64);
            let (mut activity, functions) = ((kind.seen)(place), (kind.stack)(place));
            if let Some(Activity::Futex { address: address @ OWN_WORD, .. }) = &mut activity {
                *address = (worker + 1) << 20;
            }
            let stack = (has_stacks && !functions.is_empty()).then(|| Stack::of_functions(functions).into());
            let (thread, task) = (format!("w{worker}").into(), kind.name.into());
            WorkerSample { worker, thread, task, age: run.age * MS, activity, stack, ..WorkerSample::default() }
        };
        let busy: Vec<_> = self.runs.iter().enumerate().map(sample).collect();
        let (workers, outsiders) = (self.pool.threads.max(busy.len()), self.outsiders.clone());
        self.tracker.add_samples(WorkerSamples { at: self.now * MS, workers, busy, has_stacks, outsiders });
        self.stack_readings += usize::from(has_stacks);
    }

    fn tick(&mut self, kinds: &[Tasks]) {
        let age = |&(_, since): &(usize, u32)| (self.now - since) * MS;
        self.pool.oldest_wait =
            self.queue.iter().find(|task| !self.is_held(kinds, task.0)).map(age).unwrap_or_default();
        for number in 0..kinds.len() {
            let (is_held, name) = (self.is_held(kinds, number), &mut self.pool.names[number]);
            let queued = || self.queue.iter().filter(|task| task.0 == number);
            let ages = || self.runs.iter().filter(|run| run.kind == number).map(|run| run.age * MS);
            (name.running, name.oldest_running) = (ages().count(), ages().max().unwrap_or_default());
            (name.waiting, name.held) = if is_held { (0, queued().count()) } else { (queued().count(), 0) };
            name.oldest_held = queued().next().filter(|_| is_held).map(age).unwrap_or_default();
        }
        (self.pool.at, self.pool.threads) = (self.now * MS, self.pool.size.max(self.runs.len()));
        self.pool.detail.workers = Snapshot::blank(self.pool.threads).detail.workers;
        let idle = Vec::from_iter(
            (0..).filter(|&n| self.runs.iter().all(|run| run.worker as u64 != n)).take(self.pool.threads),
        );
        let numbers = self.runs.iter().map(|run| run.worker as u64).chain(idle);
        self.pool.detail.workers.iter_mut().zip(numbers).for_each(|(worker, number)| worker.number = number);
        for (worker, run) in self.pool.detail.workers.iter_mut().zip(&self.runs) {
            let (name, tenant) =
                (kinds[run.kind].name, kinds[run.kind].has_a_tenant.then(|| kinds[run.kind].name.into()));
            worker.task = Some(RunningTask { tenant, ..RunningTask::blank(name, run.age * MS) });
        }
        self.count_tenants(kinds);
        self.pool.detail.recent_run_time = kinds.iter().map(|kind| kind.run * MS).max();
        let (since_last_tick, cpu) = (std::mem::take(&mut self.news), Cpu { cores: self.cores, machine: self.machine });
        let mut sample = Sample { since_last_tick, cpu, ..Sample::of(self.pool.clone()) };
        if let Some(pause) = self.pool.pause {
            sample.pool.leave_out(pause);
            sample.pool.leave_out_of_detail();
        }
        self.tracker.record(&sample);
        if crate::diagnosis::needs_samples(&sample.pool, &self.tracker.past) {
            self.sample(kinds, false);
        }
        let actions = self.tracker.judge(&sample);
        if !self.tracker.needing_stacks().is_empty() {
            self.sample(kinds, true);
        }
        self.events.extend(actions.events);
        if let Some((size, reason)) = actions.resize {
            self.pool.size = size;
            self.steps.push((self.pool.at.as_secs(), size, reason));
        }
    }

    fn count_tenants(&mut self, kinds: &[Tasks]) {
        self.earlier_totals.resize(self.pool.names.len(), NameTotals::default());
        for ((kind, name), earlier) in kinds.iter().zip(&self.pool.names).zip(&mut self.earlier_totals) {
            let (then, now) = (std::mem::replace(earlier, name.totals), name.totals);
            self.news.tenants.extend(kind.has_a_tenant.then(|| TenantFlow {
                name: kind.name.into(),
                arrived: now.accepted + now.rejected - then.accepted - then.rejected,
                refused: now.rejected - then.rejected,
                finished: now.finished - then.finished,
                busy: now.run_time - then.run_time,
            }));
        }
    }

    pub(super) fn findings(&self) -> Vec<Finding> {
        crate::diagnosis::publish(self.tracker.active.begun().map(|cause| (cause, &self.tracker.size)))
    }

    /// Every cause that has ever begun, in order. Saturation goes with most, and is left out.
    pub(super) fn causes_so_far(&self) -> Vec<FindingCode> {
        let began =
            |event: &EventKind| if let EventKind::FindingBegan { code, .. } = event { Some(*code) } else { None };
        self.events.iter().filter_map(began).filter(|code| !code.is_saturation()).collect()
    }
}

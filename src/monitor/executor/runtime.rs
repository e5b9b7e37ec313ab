//! Following a tokio runtime's workers: its counters in every tick, and its threads when those give cause.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::pings::Pings;
use super::threads::{self, Thread};
use crate::diagnosis::executor::thresholds::{LATEST_LOOKS, SUSPECTED, UNEXPLAINED};
use crate::diagnosis::executor::{Blocked, Count, ExecutorSample, Flavor, Look, Role, SeenThread, Suspicion};
use crate::diagnosis::thresholds::{JUST_NOW, RECENT};
use crate::host_thread::HostThread;
use crate::monitor::now;
use crate::monitor::pauses::time_between;
use crate::raw::{self, Activity, ThreadProbe};
use crate::snapshot::{WorkerSample, WorkerSamples};
use crate::sort::Sort;
use crate::stacks::{StackReader, Trace};

/// For how many ticks the threads are sampled after the counters last gave cause.
const TICKS_SAMPLED: u32 = 8;
/// Each costs a read of a file in every look that finds a worker blocked.
const MOST_OTHERS: usize = 64;
/// Short blocks have to be caught in the act. So many looks are taken for them, or until there are so many stacks.
const TRIES: usize = 16;
const STACKS_WANTED: usize = 6;
/// A thread that has long been held may still wake now and then.
const TRIES_WHILE_STUCK: usize = 3;
/// No round number, so as not to keep step with tasks that sleep.
const BETWEEN_TRIES: Duration = Duration::from_micros(2_300);

/// What tokio shows of a runtime.
pub(crate) trait Scheduler: Send {
    fn workers(&self) -> Vec<WorkerCounters>;
    /// `None` for a multi-thread runtime. For a current-thread one, see [`Flavor::CurrentThread`].
    fn seems_driven(&self) -> Option<bool>;
}

/// A worker publishes these when it parks or wakes, and after every 61 polls in between.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct WorkerCounters {
    /// Odd while it is parked.
    pub(crate) parks_and_unparks: u64,
    pub(crate) busy: Duration,
}

/// It is emptied when the watch ends, and not by the monitor: the last handle to a runtime drops its hooks.
pub(crate) type SharedScheduler = Arc<Mutex<Option<Box<dyn Scheduler>>>>;

pub(super) struct Runtime {
    scheduler: SharedScheduler,
    pings: Arc<Pings>,
    samples_computing: bool,
    read_at: Duration,
    unanswered: Duration,
    workers: Vec<Worker>,
    trails: HashMap<u64, Trail>,
    /// Threads with names like the workers', and when they were listed.
    others: Option<(Vec<Thread>, Duration)>,
    ticks_to_sample: u32,
    looks: VecDeque<Count>,
    /// A worker has moved to another thread, or a current-thread runtime's `block_on` has returned.
    has_moved: bool,
}

#[derive(Clone, Copy)]
struct Worker {
    counters: WorkerCounters,
    /// They last changed between these two times.
    changed_after: Duration,
    changed_by: Duration,
}

/// What is remembered of one thread.
struct Trail {
    cpu: Duration,
    cpu_at_tick: Duration,
    /// It last ran before this.
    still_since: Duration,
    /// These two hold for as long as it does not run.
    activity: Option<Activity>,
    role: Option<Role>,
    /// Since when every look has suspected it, and its CPU time then.
    suspected: Option<(Duration, Duration)>,
}

impl WorkerCounters {
    fn is_parked(self) -> bool {
        self.parks_and_unparks % 2 == 1
    }
}

impl Runtime {
    pub(super) fn new(scheduler: SharedScheduler, pings: Arc<Pings>, samples_computing: bool) -> Self {
        Self {
            scheduler,
            pings,
            samples_computing,
            read_at: now(),
            unanswered: Duration::ZERO,
            workers: Vec::new(),
            trails: HashMap::new(),
            others: None,
            ticks_to_sample: 0,
            looks: VecDeque::new(),
            has_moved: false,
        }
    }

    /// Fills in what `sample` says of workers, and gives their threads if they are being sampled.
    pub(super) fn tick(&mut self, sample: &mut ExecutorSample) -> Option<WorkerSamples> {
        let (counters, at) = (self.counters(), sample.at);
        let last = std::mem::replace(&mut self.read_at, at);
        let new = |&counters| Worker { counters, changed_after: last, changed_by: at };
        self.workers.truncate(counters.len());
        self.workers.extend(counters[self.workers.len()..].iter().map(new));
        let mut busy = Duration::ZERO;
        for (worker, now) in self.workers.iter_mut().zip(&counters).filter(|(worker, now)| worker.counters != **now) {
            busy += now.busy.saturating_sub(worker.counters.busy);
            *worker = new(now);
        }
        let known = Vec::from_iter(self.known().iter().filter_map(|(host, _)| Thread::of(host)));
        let (mut cpu, mut role) = (Duration::ZERO, None);
        for thread in &known {
            let trail = self.follow(thread);
            cpu += trail.cpu.saturating_sub(std::mem::replace(&mut trail.cpu_at_tick, trail.cpu));
            role = trail.role;
        }
        if matches!(self.flavor(), Flavor::CurrentThread { .. }) && role.is_some_and(|role| role != Role::BlockOn) {
            self.count_as_undriven(at);
        }
        let is_held = |worker: &Worker| !worker.counters.is_parked() && worker.changed_by < at;
        if busy.saturating_sub(cpu) > (at - last).mul_f64(UNEXPLAINED) || self.workers.iter().any(is_held) {
            self.ticks_to_sample = TICKS_SAMPLED;
        }

        self.unanswered = sample.unanswered;
        let round = (self.ticks_to_sample > 0).then(|| self.sample_threads());
        self.ticks_to_sample = self.ticks_to_sample.saturating_sub(1);
        if round.is_none() {
            (self.looks, self.others) = (VecDeque::new(), None);
            self.trails.retain(|id, _| known.iter().any(|thread| thread.id() == *id));
            self.trails.values_mut().for_each(|trail| trail.suspected = None);
        }
        (sample.workers, sample.stuck) = (self.workers.len(), self.stuck(&counters, at));
        sample.looks = self.looks.iter().copied().collect();
        round
    }

    /// Those that are blocked at this moment.
    pub(super) fn sample_threads(&mut self) -> WorkerSamples {
        let (look, ..) = self.look(None);
        let (Blocked { count, threads, suspects, call, .. }, at) = (self.judge(&look), now());
        for (id, trail) in &mut self.trails {
            trail.suspected = suspects.contains(id).then(|| trail.suspected.unwrap_or((at, trail.cpu)));
        }
        // A monitor that has slowed down needs longer to see enough.
        let old = self.looks.iter().take_while(|look| look.at + RECENT <= at).count();
        self.looks.drain(..old.min(self.looks.len().saturating_sub(LATEST_LOOKS)));
        self.looks.push_back(Count { at, blocked: count, call });
        WorkerSamples { at, workers: self.workers.len(), busy: threads, ..WorkerSamples::default() }
    }

    /// The same with their stacks, and the thread of each. The lock is let go while they are named, so ticks go on.
    pub(super) fn read_stacks(
        this: &Mutex<Self>,
        reader: &mut StackReader,
    ) -> (WorkerSamples, Vec<Option<ThreadProbe>>) {
        let (mut this, mut found, mut at) = (this.lock(), Vec::new(), Duration::ZERO);
        for tries in 1..=TRIES {
            let (mut look, threads, traces) = this.look(Some(reader));
            at = now();
            let stacks = MutexGuard::unlocked(&mut this, || threads::name(reader, &traces));
            for (seen, stack) in look.threads.iter_mut().zip(stacks) {
                seen.role = stack.as_deref().and_then(Role::of).or(seen.role);
                seen.sample.stack = stack;
                if let Some(trail) = this.trails.get_mut(&seen.sample.worker).filter(|trail| trail.still_since <= at) {
                    trail.role = seen.role;
                }
            }
            let blocked = this.judge(&look);
            let is_complete = |sample: &WorkerSample| sample.stack.is_some() || sample.activity.is_none();
            let has_the_stuck = !blocked.threads.is_empty() && blocked.threads.iter().all(is_complete);
            let is_done = has_the_stuck || tries >= TRIES_WHILE_STUCK;
            let with_probe = |sample: WorkerSample| {
                let probe = threads.iter().find(|thread| thread.id() == sample.worker).map(|thread| thread.probe);
                (sample, probe)
            };
            if !look.stuck.is_empty() {
                found.clear();
            }
            found.extend(blocked.threads.into_iter().map(with_probe));
            if !look.stuck.is_empty() && is_done {
                if blocked.suspects.is_empty() && !look.is_blind && matches!(look.flavor, Flavor::CurrentThread { .. })
                {
                    this.count_as_undriven(at);
                }
                break;
            } else if look.stuck.is_empty() && found.len() >= STACKS_WANTED {
                break;
            }
            MutexGuard::unlocked(&mut this, || std::thread::sleep(BETWEEN_TRIES));
        }
        let (busy, probes) = found.into_iter().unzip();
        let workers = this.workers.len();
        (WorkerSamples { at, workers, busy, has_stacks: true, ..WorkerSamples::default() }, probes)
    }

    fn judge(&mut self, look: &Look) -> Blocked {
        let blocked = look.blocked();
        self.has_moved |= blocked.shows_a_move;
        blocked
    }

    /// The time for which nobody drives a runtime is no time for which it is blocked.
    fn count_as_undriven(&mut self, until: Duration) {
        self.workers.iter_mut().for_each(|worker| worker.changed_by = worker.changed_by.max(until));
    }

    /// Empty once the watch has ended.
    fn counters(&self) -> Vec<WorkerCounters> {
        self.scheduler.lock().as_ref().map(|scheduler| scheduler.workers()).unwrap_or_default()
    }

    fn flavor(&self) -> Flavor {
        let (met, workers) = (self.pings.threads_met(), self.workers.len());
        match self.scheduler.lock().as_ref().and_then(|scheduler| scheduler.seems_driven()) {
            Some(seems_driven) => Flavor::CurrentThread { has_been_left: self.has_moved, seems_driven },
            None => Flavor::MultiThread { is_known: met >= workers, has_moved: self.has_moved || met > workers },
        }
    }

    /// Those that have run a ping, and when. A current-thread runtime is driven by the last of them, if by any.
    fn known(&self) -> Vec<(Arc<HostThread>, Duration)> {
        let most =
            if matches!(self.flavor(), Flavor::CurrentThread { .. }) { 1 } else { self.workers.len() + MOST_OTHERS };
        self.pings.threads().into_iter().rev().take(most).collect()
    }

    fn others(&mut self, known: &[Thread], at: Duration) -> &[Thread] {
        let kept_for = if self.has_moved { JUST_NOW } else { RECENT };
        self.others.take_if(|(_, listed_at)| *listed_at + kept_for <= at);
        let list = || {
            let others = threads::named_like(known);
            self.trails.retain(|id, _| known.iter().chain(&others).any(|thread| thread.id() == *id));
            (others, at)
        };
        &self.others.get_or_insert_with(list).0
    }

    /// Reads a thread's CPU clock.
    fn follow(&mut self, thread: &Thread) -> &mut Trail {
        let (cpu, at) = (thread.probe.cpu_time().unwrap_or_default(), now());
        let new = Trail { cpu, cpu_at_tick: cpu, still_since: at, activity: None, role: None, suspected: None };
        let trail = self.trails.entry(thread.id()).or_insert(new);
        if trail.cpu != cpu {
            (trail.cpu, trail.still_since, trail.activity, trail.role) = (cpu, at, None, None);
        }
        trail
    }

    /// For how long each of the workers that are stuck has been, the longest first.
    fn stuck(&self, counters: &[WorkerCounters], at: Duration) -> Vec<Duration> {
        let unchanged =
            self.workers.iter().zip(counters).filter(|(then, now)| then.counters == **now && !now.is_parked());
        let mut ages = Vec::from_iter(unchanged.map(|(worker, _)| time_between(worker.changed_by, at)));
        ages.retain(|age| *age >= SUSPECTED);
        ages.order_by(|a, b| b.cmp(a));
        ages
    }

    /// Reads the threads between two readings of the counters. Each of the look's has its place in the other two lists.
    fn look(&mut self, reader: Option<&mut StackReader>) -> (Look, Vec<Thread>, Vec<Option<Trace>>) {
        let (before, hosts, at) = (self.counters(), self.known(), now());
        let mut look = Look {
            flavor: self.flavor(),
            unparked: before.iter().filter(|worker| !worker.is_parked()).count(),
            unchanged_at_most: Duration::MAX,
            stuck: self.stuck(&before, at),
            unanswered: self.unanswered,
            threads: Vec::new(),
            is_partial: true,
            is_blind: !ThreadProbe::SUPPORTED,
            has_stacks: false,
            call: hosts.iter().find_map(|(host, _)| host.call()),
        };
        let mut threads = Vec::new();
        for (host, pinged_at) in hosts.iter().filter(|_| look.unparked > 0) {
            let Some(thread) = Thread::of(host) else { continue };
            let since_ping = Some(time_between(*pinged_at, at));
            look.threads.push(SeenThread { since_ping, call: host.call(), ..self.glance(&thread, at) });
            threads.push(thread);
        }
        look.is_blind |= !threads.is_empty() && look.threads.iter().all(|seen| seen.sample.activity.is_none());
        let mut traces = Vec::new();
        // The rest costs more, and is spared a runtime whose workers are all parked or running.
        if look.may_find_any() {
            if look.needs_other_threads() {
                let others = self.others(&threads, at);
                look.is_partial = others.len() > MOST_OTHERS;
                for thread in Vec::from_iter(others.iter().take(MOST_OTHERS).cloned()) {
                    look.threads.push(self.glance(&thread, at));
                    threads.push(thread);
                }
            }
            look.unchanged_at_most = self.unchanged_at_most(&before);
            traces = self.read_in_detail(&mut look, &threads, reader);
        }
        let after = self.counters();
        let stayed = |(then, now): &(&WorkerCounters, &WorkerCounters)| {
            !then.is_parked() && then.parks_and_unparks == now.parks_and_unparks
        };
        (look.unparked, look.stuck) = (before.iter().zip(&after).filter(stayed).count(), self.stuck(&after, at));
        (look, threads, traces)
    }

    /// Whether the thread runs, and no more.
    fn glance(&mut self, thread: &Thread, at: Duration) -> SeenThread {
        let activity = thread.probe.wants_cpu().map(|runs| if runs { Activity::Runnable } else { Activity::Blocked });
        let trail = self.follow(thread);
        let suspicion = trail
            .suspected
            .map(|(since, cpu)| Suspicion { time: time_between(since, at), cpu: trail.cpu.saturating_sub(cpu) });
        SeenThread {
            sample: thread.sample(activity),
            still_for: time_between(trail.still_since, at),
            role: trail.role,
            suspicion: suspicion.unwrap_or_default(),
            ..SeenThread::default()
        }
    }

    fn unchanged_at_most(&self, counters: &[WorkerCounters]) -> Duration {
        let unparked = self.workers.iter().zip(counters).filter(|(_, now)| !now.is_parked());
        let since = unparked.map(|(then, now)| if then.counters == *now { then.changed_after } else { self.read_at });
        since.min().map_or(Duration::MAX, |since| time_between(since, now()))
    }

    /// Adds what the sleeping threads wait for. With a reader, it gives a trace for each thread that may matter.
    fn read_in_detail(
        &mut self,
        look: &mut Look,
        threads: &[Thread],
        mut reader: Option<&mut StackReader>,
    ) -> Vec<Option<Trace>> {
        let mut traces = vec![None; threads.len()];
        let matters = Vec::from_iter(look.threads.iter().map(|seen| look.may_be_a_worker(seen)));
        for (((seen, thread), trace), matters) in look.threads.iter_mut().zip(threads).zip(&mut traces).zip(&matters) {
            match reader.as_deref_mut() {
                _ if seen.sample.activity != Some(Activity::Blocked) => {}
                Some(reader) if *matters => (seen.sample.activity, *trace) = thread.trace(reader),
                _ if *matters || seen.since_ping.is_some() => {
                    let Some(trail) = self.trails.get_mut(&thread.id()) else { continue };
                    seen.sample.activity = trail.activity.clone().or_else(|| raw::activity(thread.probe));
                    let is_plain = |activity: &Activity| !matches!(activity, Activity::Runnable | Activity::Blocked);
                    trail.activity = seen.sample.activity.clone().filter(is_plain);
                }
                _ => {}
            }
        }
        look.has_stacks = reader.is_some();
        if let Some(reader) = reader.filter(|_| self.samples_computing) {
            let is_wanted = |seen: &SeenThread| {
                seen.sample.activity == Some(Activity::Runnable) && (seen.call.is_some() || !look.stuck.is_empty())
            };
            let wanted = look.threads.iter().zip(&matters).map(|(seen, matters)| *matters && is_wanted(seen));
            let all = threads.iter().zip(&mut traces).zip(wanted);
            threads::trace_computing(reader, all.filter_map(|(thread, is_wanted)| is_wanted.then_some(thread)));
        }
        traces
    }
}

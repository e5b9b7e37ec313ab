//! Following the threads of an executor of which only pings tell, from when one is late.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::pings::Pings;
use super::threads::{self, Thread};
use crate::diagnosis::executor::thresholds::LATE;
use crate::diagnosis::executor::{ExecutorSample, Role, is_like_a_member, starts_in_tokio};
use crate::diagnosis::thresholds::JUST_NOW;
use crate::label::ExecutorKind;
use crate::monitor::now;
use crate::monitor::sampler::WORKERS_AT_ONCE;
use crate::raw::{self, Activity, ThreadProbe};
use crate::snapshot::{WorkerSample, WorkerSamples};
use crate::stacks::StackReader;

/// The most threads whose stacks are read in search of the executor's.
const THREADS_TRIED: usize = 3 * WORKERS_AT_ONCE;

pub(super) struct Queue {
    kind: ExecutorKind,
    pings: Arc<Pings>,
    samples_computing: bool,
    /// `None` unless a ping is late.
    delay: Option<Delay>,
}

struct Delay {
    members: Vec<Thread>,
    inferred: usize,
    /// Each member's CPU time, and when it was last seen to change.
    clocks: HashMap<u64, (Duration, Duration)>,
    began: Duration,
    cpu_used: Duration,
}

impl Queue {
    pub(super) fn new(kind: ExecutorKind, pings: Arc<Pings>, samples_computing: bool) -> Self {
        Self { kind, pings, samples_computing, delay: None }
    }

    /// The latest to have run a ping come first.
    fn known(&self) -> Vec<Thread> {
        self.pings.threads().iter().rev().filter_map(|(host, _)| Thread::of(host)).collect()
    }

    /// Fills in what `sample` says of threads, and samples them if a ping is late.
    pub(super) fn tick(&mut self, sample: &mut ExecutorSample) -> Option<WorkerSamples> {
        let (at, age) = (sample.at, sample.unanswered);
        let mut delay = self.delay.take().filter(|delay| delay.began + age >= at).or_else(|| {
            let members = (age >= LATE).then(|| self.known().into_iter().take(WORKERS_AT_ONCE).collect())?;
            Some(Delay { members, inferred: 0, clocks: HashMap::new(), began: at, cpu_used: Duration::ZERO })
        })?;
        let mut busy = Vec::new();
        for (thread, cpu) in delay.members.iter().filter_map(|thread| Some((thread, thread.probe.cpu_time()?))) {
            let (before, moved_at) = delay.clocks.entry(thread.id()).or_insert((cpu, Duration::ZERO));
            if *before != cpu {
                delay.cpu_used += cpu.saturating_sub(*before);
                (*before, *moved_at) = (cpu, at);
            }
            sample.threads.moving += usize::from(!moved_at.is_zero() && *moved_at + JUST_NOW > at);
            busy.push(WorkerSample { age, ..thread.sample(raw::activity(thread.probe)) });
        }
        sample.threads.inferred = delay.inferred;
        sample.threads.cores = delay.cpu_used.div_duration_f64((at - delay.began).max(Duration::from_millis(1)));
        self.delay = Some(delay);
        Some(WorkerSamples { at, workers: busy.len(), busy, ..WorkerSamples::default() })
    }

    /// Pings meet only a few of an executor's threads, so the rest are found by their likeness to those.
    pub(super) fn read_stacks(
        this: &Mutex<Self>,
        reader: &mut StackReader,
    ) -> (WorkerSamples, Vec<Option<ThreadProbe>>) {
        let mut this = this.lock();
        let mut threads = this.known();
        let known = threads.len();
        if known > 0 || this.kind == ExecutorKind::TokioBlocking {
            threads.extend(threads::named_like(&threads));
        }
        threads.truncate(THREADS_TRIED);
        let (activities, mut traces): (Vec<_>, Vec<_>) = threads.iter().map(|thread| thread.trace(reader)).unzip();
        if this.samples_computing {
            let all = threads.iter().zip(&mut traces).zip(&activities);
            let computing = all.filter(|(_, activity)| **activity == Some(Activity::Runnable));
            threads::trace_computing(reader, computing.map(|(thread, _)| thread));
        }
        let (at, age) = (now(), this.delay.as_ref().map(|delay| now() - delay.began + LATE).unwrap_or_default());
        // Ticks go on meanwhile.
        let stacks = MutexGuard::unlocked(&mut this, || threads::name(reader, &traces));

        let is_member = |place: &usize| match (this.kind, stacks[*place].as_deref()) {
            (ExecutorKind::TokioBlocking, stack) => match stack.and_then(Role::of) {
                Some(role) => {
                    matches!(role, Role::Job | Role::InPlace | Role::BlockOn) && stack.is_some_and(starts_in_tokio)
                }
                None => *place < known,
            },
            _ if *place < known => true,
            (_, stack) => stack
                .is_some_and(|stack| stacks.iter().take(known).flatten().any(|member| is_like_a_member(stack, member))),
        };
        let members = Vec::from_iter((0..threads.len()).filter(is_member).take(WORKERS_AT_ONCE));
        let sample = |&place: &usize| {
            let thread = &threads[place];
            let sample = WorkerSample { age, stack: stacks[place].clone(), ..thread.sample(activities[place].clone()) };
            (sample, Some(thread.probe))
        };
        let (busy, probes): (Vec<_>, _) = members.iter().map(sample).unzip();
        if let Some(delay) = this.delay.as_mut().filter(|delay| delay.began <= at) {
            delay.inferred = members.iter().filter(|place| **place >= known).count();
            delay.members = members.iter().map(|place| threads[*place].clone()).collect();
        }
        (WorkerSamples { at, workers: busy.len(), busy, has_stacks: true, ..WorkerSamples::default() }, probes)
    }
}

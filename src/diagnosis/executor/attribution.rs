//! Which threads are those of a runtime's blocked workers.
//!
//! Tokio tells whether each worker is parked and when it last made progress, and not which thread it is on. The OS tells
//! what each thread does, and not whether it is a worker. So the counters say *how many* are blocked, and never more are
//! blamed than that, and the threads say *where*:
//!
//! - A worker that is not parked either runs or is blocked. So those that outnumber the running threads are blocked.
//! - A worker's thread ran when its counters last changed. One that has slept for longer has handed its worker on.
//! - A thread that has run a ping since was not held up then.

use std::time::Duration;

use super::Role;
use super::thresholds::*;
use crate::diagnosis::thresholds::JUST_NOW;
use crate::host_thread::PoolCall;
use crate::raw::{Activity, Call, FutexKind};
use crate::snapshot::WorkerSample;

/// A runtime and its threads at one moment.
#[derive(Clone, Debug)]
pub(crate) struct Look {
    pub(crate) flavor: Flavor,
    /// The workers that were not parked at any time while the threads were read.
    pub(crate) unparked: usize,
    /// The longest for which the counters of one of those can have been as they are.
    pub(crate) unchanged_at_most: Duration,
    /// As in [`ExecutorSample`](super::ExecutorSample).
    pub(crate) stuck: Vec<Duration>,
    pub(crate) unanswered: Duration,
    /// Those that have run a ping, and others that have a name like theirs.
    pub(crate) threads: Vec<SeenThread>,
    /// Whether any of those others were left unread.
    pub(crate) is_partial: bool,
    /// Whether the OS tells nothing of threads.
    pub(crate) is_blind: bool,
    /// One that any of the known threads is in.
    pub(crate) call: Option<PoolCall>,
    /// Whether stacks were asked for. Nothing is reported that such a look has not borne out.
    pub(crate) has_stacks: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Flavor {
    MultiThread {
        /// Every worker's thread has run a ping.
        is_known: bool,
        /// A worker has moved to another thread, so a thread that has run a ping may be anything by now.
        has_moved: bool,
    },
    /// Between two calls of `block_on`, its counters are those of a blocked runtime.
    CurrentThread {
        has_been_left: bool,
        /// The watch began inside it, and it has tasks. That must do where no stack shows whether it is being driven.
        seems_driven: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SeenThread {
    pub(crate) sample: WorkerSample,
    /// `None` if it has never run a ping.
    pub(crate) since_ping: Option<Duration>,
    /// For at least how long it has used no CPU.
    pub(crate) still_for: Duration,
    pub(crate) call: Option<PoolCall>,
    /// From a stack that was read since it last ran.
    pub(crate) role: Option<Role>,
    pub(crate) suspicion: Suspicion,
}

/// For how long every look has taken a thread for a stuck worker's, and the CPU that it has used meanwhile.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Suspicion {
    pub(crate) time: Duration,
    pub(crate) cpu: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Blocked {
    /// How many workers are.
    pub(crate) count: usize,
    /// Their threads, as far as that can be told. Those that have been held for long have an age. There are more of those
    /// than stuck workers if several fit equally well.
    pub(crate) threads: Vec<WorkerSample>,
    /// Those that may be a stuck worker's, whether or not it has lasted.
    pub(crate) suspects: Vec<u64>,
    pub(crate) call: Option<PoolCall>,
    /// Whether this look shows that a worker has moved to another thread, or that a `block_on` has returned.
    pub(crate) shows_a_move: bool,
}

/// How well a thread fits a stuck worker, the best first.
#[derive(Clone, Copy, PartialEq)]
enum Fit {
    /// In a task, and it has not run since the worker made progress.
    Waiting,
    /// In a task, and it wakes now and then.
    WaitingOften,
    Running,
    /// It waits as a parked worker does, and no stack tells.
    MaybeParked,
}

impl SeenThread {
    fn is_known(&self) -> bool {
        self.since_ping.is_some()
    }

    fn is_runnable(&self) -> bool {
        self.sample.activity == Some(Activity::Runnable)
    }

    /// One that runs a pool's task for it is as good as blocked.
    fn is_running(&self) -> bool {
        self.is_runnable() && self.call.is_none()
    }

    /// Whether it waits in a way that tokio itself never does.
    fn waits_in_a_task(&self) -> bool {
        match &self.sample.activity {
            Some(Activity::Sleeping | Activity::Child { .. }) => true,
            Some(Activity::Futex { kind, .. }) => *kind != FutexKind::Other,
            Some(Activity::Io(io)) => io.call != Call::Poll,
            _ => false,
        }
    }
}

impl Look {
    pub(crate) fn blocked(&self) -> Blocked {
        let call = |threads: &[&SeenThread]| threads.iter().find_map(|thread| thread.call);
        if self.is_blind {
            let threads = self.held_unseen();
            let call = self.call.filter(|_| !threads.is_empty());
            return Blocked { count: threads.len(), threads, call, ..Blocked::default() };
        }
        let suspects = self.suspects();
        // That no worker takes a ping needs no thread to bear it out, as when all were blocked before the first ping.
        let is_past_doubt = matches!(self.flavor, Flavor::MultiThread { .. }) && self.unanswered >= LONGEST_COMPUTATION;
        let may_all_be_cleared = suspects.iter().all(|(thread, _)| !self.has_stacks && !thread.is_known());
        let unseen = if is_past_doubt && may_all_be_cleared { self.held_unseen() } else { Vec::new() };
        let (held, ages): (Vec<_>, Vec<_>) = self.held(&suspects).into_iter().unzip();
        let (count, mut brief) = self.blocked_now();
        brief.retain(|thread| held.iter().all(|other| other.sample.worker != thread.sample.worker));
        let aged = held.iter().zip(ages).chain(brief.iter().zip(std::iter::repeat(Duration::ZERO)));
        Blocked {
            count: count.max(held.len().min(self.stuck.len())).max(unseen.len()),
            threads: aged.map(|(thread, age)| WorkerSample { age, ..thread.sample.clone() }).chain(unseen).collect(),
            suspects: suspects.iter().map(|(thread, _)| thread.sample.worker).collect(),
            call: if held.is_empty() { call(&brief) } else { call(&held) },
            shows_a_move: self.threads.iter().any(|thread| self.has_handed_on(thread)),
        }
    }

    /// False if the known threads that run account for every worker that is not parked, and none is stuck.
    pub(crate) fn may_find_any(&self) -> bool {
        !self.stuck.is_empty() || self.unparked > self.running()
    }

    /// False if the known threads are all the workers, and the stuck ones and those that run are all that are not parked.
    pub(crate) fn needs_other_threads(&self) -> bool {
        let is_explained = !self.has_unknown_workers() && self.unparked <= self.running() + self.stuck.len();
        matches!(self.flavor, Flavor::MultiThread { .. }) && !is_explained
    }

    fn running(&self) -> usize {
        self.threads.iter().filter(|thread| thread.is_running()).count()
    }

    /// Whether more must be read of this thread, to tell if it is a blocked worker's.
    pub(crate) fn may_be_a_worker(&self, thread: &SeenThread) -> bool {
        (thread.is_known() || self.has_unknown_workers() && !self.stuck.is_empty()) && !self.is_ruled_out(thread)
    }

    fn has_unknown_workers(&self) -> bool {
        matches!(self.flavor, Flavor::MultiThread { is_known, has_moved } if !is_known || has_moved)
    }

    fn role_of_a_blocked_worker(&self) -> Role {
        if matches!(self.flavor, Flavor::MultiThread { .. }) { Role::Poll } else { Role::BlockOn }
    }

    fn is_ruled_out(&self, thread: &SeenThread) -> bool {
        let is_undriven = self.has_stacks && !self.may_be_driven();
        thread.role.map_or(is_undriven, |role| role != self.role_of_a_blocked_worker())
            || thread.still_for > self.unchanged_at_most
    }

    fn may_be_driven(&self) -> bool {
        !matches!(self.flavor, Flavor::CurrentThread { has_been_left, seems_driven } if has_been_left || !seems_driven)
    }

    fn has_handed_on(&self, thread: &SeenThread) -> bool {
        // A parked worker's condition variable can look like a lock.
        let is_in_a_task = thread.waits_in_a_task() && !matches!(thread.sample.activity, Some(Activity::Futex { .. }));
        let is_elsewhere = match self.flavor {
            Flavor::MultiThread { .. } => matches!(thread.role, Some(Role::InPlace | Role::Job | Role::BlockOn)),
            Flavor::CurrentThread { .. } => matches!(thread.role, Some(Role::Outside | Role::Job)),
        };
        thread.is_known() && (is_elsewhere || is_in_a_task && thread.still_for > self.unchanged_at_most)
    }

    /// Whether it is blocked in a task, for a thread that is not ruled out.
    fn is_surely_in_a_task(&self, thread: &SeenThread) -> bool {
        thread.call.is_some()
            || !thread.is_runnable() && (thread.role.is_some() || thread.is_known() && thread.waits_in_a_task())
    }

    /// The threads that could be a stuck worker's.
    fn suspects(&self) -> Vec<(&SeenThread, Fit)> {
        let Some(&youngest) = self.stuck.last() else { return Vec::new() };
        let fit = |thread: &SeenThread| {
            let is_still = thread.still_for + READING_ERROR >= youngest;
            let is_unread = !thread.is_known() && thread.role.is_none() && !thread.is_runnable();
            if !self.may_be_a_worker(thread) || thread.since_ping.is_some_and(|time| time < SUSPECTED) {
                None
            } else if self.is_surely_in_a_task(thread) {
                Some(if is_still { Fit::Waiting } else { Fit::WaitingOften })
            } else if thread.is_runnable() {
                Some(Fit::Running)
            } else {
                if is_unread { !self.has_stacks } else { is_still }.then_some(Fit::MaybeParked)
            }
        };
        self.threads.iter().filter_map(|thread| Some((thread, fit(thread)?))).collect()
    }

    /// Those of `suspects` that fit best and have been held for long, each with for how long.
    fn held<'a>(&self, suspects: &[(&'a SeenThread, Fit)]) -> Vec<(&'a SeenThread, Duration)> {
        let (mut held, mut explained) = (Vec::new(), 0);
        for fit in [Fit::Waiting, Fit::WaitingOften, Fit::Running, Fit::MaybeParked] {
            let Some(&stuck) = self.stuck.get(explained) else { break };
            for (thread, _) in suspects.iter().filter(|(_, its_fit)| *its_fit == fit) {
                let own = thread.still_for.max(SUSPECTED + thread.suspicion.time);
                let age = own.min(stuck).min(thread.since_ping.unwrap_or(stuck));
                let has_lasted = self.has_lasted(thread, age);
                held.extend(has_lasted.then_some((*thread, age)));
                explained += usize::from(match fit {
                    Fit::Waiting => true,
                    // Until its stack is read, it may be a thread of the blocking pool that goes from job to job.
                    Fit::WaitingOften => has_lasted && self.has_stacks,
                    Fit::Running | Fit::MaybeParked => !thread.suspicion.time.is_zero() && self.has_stacks,
                });
            }
        }
        held
    }

    fn has_lasted(&self, thread: &SeenThread, age: Duration) -> bool {
        let Suspicion { time, cpu } = thread.suspicion;
        if thread.call.is_some() || !thread.is_runnable() && cpu <= time.mul_f64(COMPUTING_SHARE) {
            return age >= LONGEST_WAIT;
        }
        cpu >= LEAST_CPU && (age >= LONGEST_COMPUTATION || age.min(self.unanswered) >= LONGEST_UNANSWERED)
    }

    /// By the counters alone. A wait cannot be told from a computation, so it takes as long.
    fn held_unseen(&self) -> Vec<WorkerSample> {
        let long = self.stuck.iter().filter(|age| **age >= LONGEST_COMPUTATION && self.may_be_driven());
        // With numbers that no thread has.
        long.zip(1 << 32..).map(|(&age, worker)| WorkerSample { worker, age, ..WorkerSample::default() }).collect()
    }

    /// How many workers are blocked at this moment, however briefly, and those of their threads that can be told.
    fn blocked_now(&self) -> (usize, Vec<&SeenThread>) {
        let known = || self.threads.iter().filter(|thread| thread.is_known());
        let waiting = || known().filter(|thread| !thread.is_running() && !self.is_ruled_out(thread));
        let mut sure: Vec<_> = waiting().filter(|thread| self.is_surely_in_a_task(thread)).collect();
        let less = |running: usize| self.unparked.saturating_sub(running);
        // Any thread that runs may be a worker that no ping has met.
        let at_least = if self.is_partial { 0 } else { less(self.running()) };
        let count = match self.flavor {
            Flavor::MultiThread { has_moved: true, .. } => at_least.min(sure.len()),
            Flavor::MultiThread { .. } => {
                let has_just_answered = sure.iter().filter(|thread| thread.since_ping <= Some(JUST_NOW)).count();
                let at_most = less(known().filter(|thread| thread.is_running()).count());
                at_least.min(waiting().count()).max(at_most.min(has_just_answered))
            }
            Flavor::CurrentThread { has_been_left, .. } => {
                self.unparked.min(waiting().filter(|thread| !has_been_left || thread.role.is_some()).count())
            }
        };
        if sure.len() > count {
            sure.clear();
        }
        (count, sure)
    }
}

//! The one table of findings: each code's rule, rank, delays, and the codes that it replaces.
//!
//! A new finding is a [`FindingCode`], a rule, a row here, and its entries in the docs.

use std::time::Duration;

use super::executor::{self, ExecutorEvidence};
use super::rules::{bursts, change, contention, deadlock, failing, faults, holding};
use super::rules::{saturation, stall, starvation, stuck, waste};
use super::{Cause, Evidence, Size};
use crate::label::ExecutorKind;
use crate::label::FindingCode::{self, *};
use crate::sort::Sort;

pub(crate) struct Row {
    pub(crate) code: FindingCode,
    pub(super) rule: Rule,
    /// For how long the monitor must see it before it begins, and not see it before it ends.
    pub(crate) begins_after: Duration,
    pub(crate) ends_after: Duration,
    /// Those that it explains, which are not reported beside it.
    replaces: &'static [&'static [FindingCode]],
    /// Why more threads would not help, if it shows that.
    against_threads: Option<&'static str>,
    /// Whether one moment shows it, so that a caller need not wait for the monitor.
    pub(crate) shows_at_once: bool,
    /// Whether it is over as soon as the pool is idle.
    pub(crate) needs_work: bool,
    pub(crate) has_stacks: bool,
}

/// It judges one kind of source.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    Pool(PoolRule),
    Executor(&'static [ExecutorKind], ExecutorRule),
}

type PoolRule = fn(&Evidence) -> Option<Cause>;
type ExecutorRule = fn(&ExecutorEvidence) -> Option<Cause>;

/// In the order in which findings are listed: causes, and from `SpawnFailing` on those that may only be symptoms.
pub(super) const TABLE: &[Row] = &[
    watched(RuntimeBlocked, &[ExecutorKind::Tokio], executor::runtime_blocked),
    watched(ExecutorStalled, &[ExecutorKind::TokioBlocking, ExecutorKind::Other], executor::executor_stalled),
    deadlock(SelfDeadlock, deadlock::self_deadlock),
    deadlock(PoolDeadlock, deadlock::pool_deadlock),
    Row {
        ends_after: Duration::ZERO,
        replaces: &[SLOWNESS, &[StuckTask]],
        against_threads: Some("the pool is shut down"),
        has_stacks: true,
        ..cause(ShutdownHeld, stall::shutdown_held)
    },
    Row {
        replaces: &[&[Contended, TasksSlowed, StuckTask]],
        against_threads: Some("the tasks that hold the workers are not finishing"),
        needs_work: true,
        has_stacks: true,
        ..cause(Stalled, stall::stalled)
    },
    Row {
        replaces: &[&[CpuStarved, TasksSlowed]],
        against_threads: Some("the workers already wait for each other"),
        needs_work: true,
        has_stacks: true,
        ..cause(Contended, contention::contended)
    },
    Row {
        // Workers that get no CPU finish nothing either.
        replaces: &[&[Stalled, TasksSlowed]],
        against_threads: Some("the workers already wait for a core"),
        ..cause(CpuStarved, starvation::cpu_starved)
    },
    Row {
        replaces: &[&[CpuStarved, TasksSlowed]],
        against_threads: Some("the time goes on starting threads"),
        ..cause(ThreadChurn, waste::thread_churn)
    },
    Row { has_stacks: true, ..cause(TasksSlowed, change::tasks_slowed) },
    cause(LoadSurged, change::load_surged),
    Row {
        replaces: &[&[LoadSurged]],
        against_threads: Some("the workers have time to spare between the bursts"),
        ..cause(Bursts, bursts::bursts)
    },
    cause(TasksFailing, failing::tasks_failing),
    cause(WorkAbandoned, waste::work_abandoned),
    Row { begins_after: MOMENT, needs_work: true, ..cause(HeldBack, holding::held_back) },
    cause(CallersHeld, holding::callers_held),
    Row {
        replaces: &[SATURATION],
        against_threads: Some("the threads that it asks for do not start"),
        has_stacks: true,
        ..fault(SpawnFailing, faults::spawn_failing)
    },
    Row { has_stacks: true, ..fault(StuckTask, stuck::stuck_task) },
    // That tasks compute is still news, since growing may then not help.
    Row { replaces: &[&[SaturatedBlocked, Saturated]], ..symptom(NeverGrows, saturation::never_grows) },
    symptom(SaturatedCpu, saturation::saturated_cpu),
    symptom(SaturatedBlocked, saturation::saturated_blocked),
    symptom(Saturated, saturation::saturated),
    fault(ScheduleFailing, faults::schedule_failing),
];

const DEADLOCKS: &[FindingCode] = &[SelfDeadlock, PoolDeadlock];
const SLOWNESS: &[FindingCode] = &[Stalled, Contended, CpuStarved, TasksSlowed];
const SATURATION: &[FindingCode] = &[NeverGrows, SaturatedCpu, SaturatedBlocked, Saturated];
/// Rival accounts of one trouble. One that is seen ends those of its family that only linger.
const FAMILIES: &[&[FindingCode]] = &[DEADLOCKS, SLOWNESS, SATURATION, &[ScheduleFailing, TasksFailing]];

/// What one snapshot shows may be gone by the next, so it must be seen in five.
const MOMENT: Duration = Duration::from_millis(900);

/// Its rule has waited already, so a second tick is enough. It lingers, so that a recurring fault does not flicker.
const fn row(code: FindingCode, rule: Rule) -> Row {
    Row {
        code,
        rule,
        begins_after: Duration::from_millis(200),
        ends_after: Duration::from_secs(3),
        replaces: &[],
        against_threads: None,
        shows_at_once: false,
        needs_work: false,
        has_stacks: false,
    }
}

const fn cause(code: FindingCode, rule: PoolRule) -> Row {
    row(code, Rule::Pool(rule))
}

/// Its rule waits for stacks that an earlier tick asked for, so it has been seen twice already.
const fn watched(code: FindingCode, kinds: &'static [ExecutorKind], rule: ExecutorRule) -> Row {
    Row { begins_after: Duration::ZERO, has_stacks: true, ..row(code, Rule::Executor(kinds, rule)) }
}

/// A state that is either so or not.
const fn fault(code: FindingCode, rule: PoolRule) -> Row {
    Row { begins_after: MOMENT, ends_after: Duration::ZERO, shows_at_once: true, ..cause(code, rule) }
}

const fn symptom(code: FindingCode, rule: PoolRule) -> Row {
    Row { ends_after: Duration::from_secs(2), needs_work: true, has_stacks: true, ..fault(code, rule) }
}

const fn deadlock(code: FindingCode, rule: PoolRule) -> Row {
    Row {
        ends_after: Duration::from_secs(3),
        replaces: &[SLOWNESS, SATURATION, &[LoadSurged, CallersHeld, StuckTask]],
        against_threads: Some("they would only delay the deadlock"),
        ..symptom(code, rule)
    }
}

impl FindingCode {
    /// Its place in a list of findings.
    pub(crate) fn rank(self) -> usize {
        TABLE.iter().position(|row| row.code == self).expect("every code has a row")
    }

    pub(crate) fn row(self) -> &'static Row {
        &TABLE[self.rank()]
    }

    /// The kinds of watched executor that can have it. None for a pool's.
    pub(crate) fn executors(self) -> &'static [ExecutorKind] {
        if let Rule::Executor(kinds, _) = self.row().rule { kinds } else { &[] }
    }

    pub(crate) fn is_saturation(self) -> bool {
        SATURATION.contains(&self)
    }

    pub(crate) fn replaces(self, other: Self) -> bool {
        self.row().replaces.iter().any(|codes| codes.contains(&other))
    }

    /// Whether `other` should not linger beside it.
    pub(crate) fn succeeds(self, other: Self) -> bool {
        self.replaces(other) || FAMILIES.iter().any(|family| family.contains(&self) && family.contains(&other))
    }
}

/// Keeps the first of each code, leaves out those that another replaces, and puts the rest in order.
pub(crate) fn resolve(causes: &mut Vec<Cause>) {
    causes.order_by_key(|cause| cause.code().rank());
    causes.dedup_by_key(|cause| cause.code());
    let codes: Vec<_> = causes.iter().map(Cause::code).collect();
    causes.retain(|cause| !codes.iter().any(|code| code.replaces(cause.code())));
}

/// What is said of more threads while `codes` hold.
pub(crate) fn size_beside(codes: impl IntoIterator<Item = FindingCode>, measured: Size) -> Size {
    codes.into_iter().find_map(|code| code.row().against_threads).map_or(measured, |why| Size::NoCure(why.into()))
}

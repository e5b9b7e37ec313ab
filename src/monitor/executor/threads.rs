//! Finding and reading threads that are not ours.

use std::collections::HashSet;
use std::sync::Arc;

use crate::host_thread::HostThread;
use crate::raw::{self, Activity, ThreadProbe};
use crate::snapshot::WorkerSample;
use crate::stacks::{Stack, StackReader, Trace};

/// The most threads of the process whose names are read.
const THREADS_SEARCHED: usize = 2_048;

#[derive(Clone, Debug)]
pub(super) struct Thread {
    pub(super) probe: ThreadProbe,
    pub(super) name: Arc<str>,
}

impl Thread {
    /// `None` where the OS tells nothing of threads.
    pub(super) fn of(host: &HostThread) -> Option<Self> {
        Some(Self { probe: host.probe?, name: host.name.clone() })
    }

    pub(super) fn id(&self) -> u64 {
        self.probe.id().into()
    }

    pub(super) fn sample(&self, activity: Option<Activity>) -> WorkerSample {
        WorkerSample { worker: self.id(), thread: self.name.clone(), activity, ..WorkerSample::default() }
    }

    /// What it waits for, and where. One that ran while it was read counts as running.
    pub(super) fn trace(&self, reader: &mut StackReader) -> (Option<Activity>, Option<Trace>) {
        let (before, trace) = (self.probe.cpu_time(), reader.read(self.probe));
        let activity = raw::activity(self.probe);
        if self.probe.cpu_time() == before { (activity, trace) } else { (Some(Activity::Runnable), None) }
    }
}

/// The other threads whose names are those of `known` but for any numbers, or all if none is known. Newest first.
pub(super) fn named_like(known: &[Thread]) -> Vec<Thread> {
    let stem = |name: &str| name.replace(|character: char| character.is_ascii_digit(), "");
    // As the OS has them, since it keeps only their first bytes.
    let stems: HashSet<_> = known.iter().filter_map(|thread| Some(stem(&thread.probe.name()?))).collect();
    let mut excluded: HashSet<_> = known.iter().map(|thread| thread.probe.id()).collect();
    excluded.extend(ThreadProbe::of_this_thread().map(ThreadProbe::id));
    let others = raw::threads().into_iter().rev().filter(|probe| !excluded.contains(&probe.id()));
    let named = others.take(THREADS_SEARCHED).filter_map(|probe| Some(Thread { probe, name: probe.name()?.into() }));
    named.filter(|thread| stems.is_empty() || stems.contains(&stem(&thread.name))).collect()
}

/// Fills in the traces of those of `threads` that compute, by a signal that the host must have allowed.
pub(super) fn trace_computing<'a>(
    reader: &mut StackReader,
    threads: impl Iterator<Item = (&'a Thread, &'a mut Option<Trace>)>,
) {
    let (probes, traces): (Vec<_>, Vec<_>) = threads.map(|(thread, trace)| (thread.probe, trace)).unzip();
    if !probes.is_empty() {
        traces.into_iter().zip(reader.sample(&probes)).for_each(|(place, trace)| *place = trace);
    }
}

/// A stack for each of `traces` that is there.
pub(super) fn name(reader: &mut StackReader, traces: &[Option<Trace>]) -> Vec<Option<Arc<Stack>>> {
    let mut stacks = reader.name(&Vec::from_iter(traces.iter().flatten().cloned())).into_iter();
    traces.iter().map(|trace| trace.as_ref().and_then(|_| stacks.next()).map(Arc::new)).collect()
}

//! Reading stacks on Linux, on x86-64.
//!
//! - `/proc/self/task/TID/syscall` gives a waiting thread's stack pointer and instruction.
//! - The stack and the unwind tables are read through `/proc/self/mem`. Only return addresses are kept, and only if the
//!   thread's CPU clock has not moved meanwhile.
//! - std's frames are found from `rbp`, which is computed from the function's prologue, and trusted only if it leads to
//!   the start of the thread. Scanning the stack for it gives false frames, so that is never done.
//! - Names are streamed from the file, which must have the build id of what was loaded. Only the names that were asked
//!   for are kept, until the trouble is over.
//!
//! `.ci/check-stacks` compares stacks frame by frame with each thread's own backtrace, in debug, release, LTO and frame-pointer builds.

mod bytes;
mod disk;
mod elf;
mod guards;
mod lines;
mod modules;
mod names;
mod origin;
mod prologue;
mod symbols;
#[cfg(test)]
mod tests;
mod unwind;

use std::collections::BTreeSet;
use std::fs::File;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use modules::Module;
use names::Names;
use unwind::{Registers, Unwinder, Walk};

use super::Stack;
use crate::raw::{self, Stop, ThreadProbe};

/// For how long the list of modules is taken to hold.
const MODULES_KEPT_FOR: Duration = Duration::from_secs(1);

/// The addresses of a thread's calls, innermost first. The stack's other contents are never kept.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Trace {
    addresses: Arc<[u64]>,
    is_whole: bool,
}

impl Trace {
    fn new(walk: Walk) -> Option<Self> {
        (!walk.addresses.is_empty()).then(|| Self { addresses: walk.addresses.into(), is_whole: walk.is_whole })
    }
}

/// Reads and names the stacks of any threads of this process.
///
/// A new one holds nothing. It then remembers the addresses that it has seen, up to a few thousand, and dropping it gives
/// that memory back. It keeps no file open between calls.
#[derive(Debug, Default)]
pub(crate) struct StackReader {
    modules: Vec<Module>,
    modules_read_at: Option<Instant>,
    unwinder: Unwinder,
    names: Names,
}

impl StackReader {
    /// The stack of a thread that waits. `None` if it runs, or the OS does not tell.
    pub(crate) fn read(&mut self, thread: ThreadProbe) -> Option<Trace> {
        self.while_it_waits(thread, |_, _, walk| walk).and_then(Trace::new)
    }

    /// Those of `locks` for which a thread that waits has a guard. Each is the addresses at which its state may be.
    ///
    /// A thread that waits on a condition variable has given up the lock of its innermost guard, so for one that
    /// `may_have_given_one_up`, the innermost call that has anything to drop is left out.
    pub(crate) fn guards(
        &mut self,
        thread: ThreadProbe,
        locks: &[RangeInclusive<u64>],
        may_have_given_one_up: bool,
    ) -> Vec<RangeInclusive<u64>> {
        let search = |reader: &mut Self, memory: &Bytes, walk: Walk| {
            let cleanups = reader.unwinder.cleanups(memory, &reader.modules, &walk);
            let cleanups = cleanups.iter().skip(may_have_given_one_up.into());
            locks
                .iter()
                .filter(|lock| cleanups.clone().any(|cleanup| cleanup.releases(memory, lock)))
                .cloned()
                .collect()
        };
        self.while_it_waits(thread, search).unwrap_or_default()
    }

    /// The stacks of threads that compute, of which the first few are sampled. This installs a signal handler, which the
    /// host must have allowed, and waits briefly for the threads to take the signal.
    pub(crate) fn sample(&mut self, threads: &[ThreadProbe]) -> Vec<Option<Trace>> {
        let Some(file) = open_memory() else { return vec![None; threads.len()] };
        let (samples, memory) = (raw::sample(&file, threads), Bytes::new(file));
        self.refresh_modules(&memory);
        let mut unwind = |sample: raw::Sample| {
            let registers = Registers { instruction: sample.rip, rsp: sample.rsp, rbp: Some(sample.rbp) };
            Trace::new(self.unwinder.walk(&memory, &self.modules, |address| sample.word(address), registers))
        };
        samples.into_iter().map(|sample| sample.and_then(&mut unwind)).collect()
    }

    /// One stack for each of `traces`. Addresses that are new to this reader take a pass over their files' symbols.
    pub(crate) fn name(&mut self, traces: &[Trace]) -> Vec<Stack> {
        let mut addresses = BTreeSet::new();
        addresses.extend(traces.iter().flat_map(|trace| &*trace.addresses));
        self.names.learn(&self.modules, addresses);
        let name = |trace: &Trace| {
            let (frames, are_all_known) = self.names.frames(&trace.addresses);
            Stack::new(frames, trace.is_whole && are_all_known)
        };
        traces.iter().map(name).collect()
    }

    /// Walks a thread's stack where it lies, and keeps what `read` makes of it only if the thread has not run meanwhile.
    fn while_it_waits<T>(&mut self, thread: ThreadProbe, read: impl Fn(&mut Self, &Bytes, Walk) -> T) -> Option<T> {
        // The first walk through new code is slow, and may outlast a short wait.
        for _ in 0..2 {
            let (cpu_time, stop) = (thread.cpu_time()?, Stop::of(thread.id()).ok()??);
            let memory = Bytes::new(open_memory()?);
            self.refresh_modules(&memory);
            let registers = Registers { instruction: stop.instruction, rsp: stop.stack_pointer, rbp: None };
            let walk = self.unwinder.walk(&memory, &self.modules, |address| memory.word(address), registers);
            let result = read(self, &memory, walk);
            if thread.cpu_time()? == cpu_time {
                return Some(result);
            }
        }
        None
    }

    fn refresh_modules(&mut self, memory: &Bytes) {
        if self.modules_read_at.is_some_and(|then| then.elapsed() < MODULES_KEPT_FOR) {
            return;
        }
        let modules = modules::list(memory);
        // An address may now be another library's.
        if modules != self.modules {
            *self = Self { modules, ..Self::default() };
        }
        self.modules_read_at = Some(Instant::now());
    }
}

/// Opened anew each time, since after a fork an old descriptor would still lead to the parent.
fn open_memory() -> Option<Arc<File>> {
    File::open("/proc/self/mem").ok().map(Arc::new)
}

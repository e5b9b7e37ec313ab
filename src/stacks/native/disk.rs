//! Reading the program's own files, on a disk that may hang.
//!
//! The caller reads stacks for the monitor or a diagnosis, and may not hang with it. So a thread does the reading, and is waited for
//! as long as it makes progress. A large program's symbols take long, but not without using the CPU.

use std::panic::resume_unwind;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::raw::{Process, ProcessLock, ThreadProbe};

/// A thread is given up after so many looks without progress. Counting them leaves out a pause of the whole process.
const LOOKS: u32 = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// The threads that were given up. No other is started until they have ended.
#[derive(Default)]
pub(super) struct Disk(ProcessLock<Vec<(Process, JoinHandle<()>)>>);

pub(super) static DISK: Disk = Disk(ProcessLock::new(Vec::new()));

impl Disk {
    /// `None` if the disk does not answer. With no thread to be had, the caller's does the reading.
    pub(super) fn read<T: Send + 'static>(&self, read: impl Fn() -> T + Send + Sync + 'static) -> Option<T> {
        if self.is_hung() {
            return None;
        }
        let (read, probe, (tell, result)) = (Arc::new(read), Arc::new(OnceLock::new()), mpsc::channel());
        let (its_read, its_probe) = (read.clone(), probe.clone());
        let started = thread::Builder::new().name("glasspool-names".into()).spawn(move || {
            its_probe.get_or_init(ThreadProbe::of_this_thread);
            _ = tell.send(its_read());
        });
        let Ok(thread) = started else { return Some(read()) };
        let (mut used, mut in_vain) = (None, 0);
        while in_vain < LOOKS {
            if let outcome @ (Ok(_) | Err(RecvTimeoutError::Disconnected)) = result.recv_timeout(BETWEEN_LOOKS) {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic));
                return outcome.ok();
            }
            let now = probe.get().and_then(|probe| (*probe)?.cpu_time());
            (in_vain, used) = (if now == used { in_vain + 1 } else { 0 }, now);
        }
        self.0.lock().push((Process::current(), thread));
        None
    }

    fn is_hung(&self) -> bool {
        let mut hung = self.0.lock();
        // Those of a forked child's parent can be neither joined nor detached.
        if hung.first().is_some_and(|(process, _)| !process.is_current()) {
            std::mem::forget(std::mem::take(&mut *hung));
        }
        hung.retain(|(_, thread)| !thread.is_finished());
        !hung.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn a_read_that_hangs_is_given_up_and_no_other_begins_until_it_ends() {
        let (disk, gate) = (Disk::default(), Arc::new(Barrier::new(2)));
        let waiting = gate.clone();
        assert_eq!(disk.read(move || _ = waiting.wait()), None);
        assert_eq!(disk.read(|| 7), None);
        gate.wait();
        while disk.is_hung() {
            thread::yield_now();
        }
        assert_eq!(disk.read(|| 7), Some(7));
    }
}

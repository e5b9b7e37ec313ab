//! Calls to Linux about the threads of this process.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadProbe {
    cpu_clock: libc::clockid_t,
    id: libc::c_long,
}

impl ThreadProbe {
    pub(crate) const SUPPORTED: bool = true;

    pub(crate) fn of_this_thread() -> Option<Self> {
        let mut cpu_clock = 0;
        // SAFETY: `pthread_self` is a live thread, and `cpu_clock` is valid for a write.
        let status = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut cpu_clock) };
        // SAFETY: `gettid` takes no arguments and cannot fail.
        let id = unsafe { libc::syscall(libc::SYS_gettid) };
        (status == 0).then_some(Self { cpu_clock, id })
    }

    pub(crate) fn cpu_time(self) -> Option<Duration> {
        let mut time = std::mem::MaybeUninit::uninit();
        // SAFETY: `time` is valid for a write, and is read only if the call filled it. A stale clock id is an error.
        let time =
            unsafe { (libc::clock_gettime(self.cpu_clock, time.as_mut_ptr()) == 0).then(|| time.assume_init()) }?;
        Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
    }

    /// Whether the thread is on a core or waiting for one, as opposed to blocked.
    pub(crate) fn wants_cpu(self) -> Option<bool> {
        let stat = std::fs::read(format!("/proc/self/task/{}/stat", self.id)).ok()?;
        // The state follows the thread's name, which is in parentheses and may hold any bytes.
        let name_end = stat.iter().rposition(|&byte| byte == b')')?;
        Some(*stat.get(name_end + 2)? == b'R')
    }
}

/// Has this thread's timed sleeps end on time. By default the kernel lets each run 50 µs over, to batch wake-ups.
pub(crate) fn sharpen_this_threads_timers() {
    const SLACK_NANOS: libc::c_ulong = 1_000;
    // SAFETY: this option takes one integer and touches no memory. If it fails, timers are only as late as before.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, SLACK_NANOS) };
}

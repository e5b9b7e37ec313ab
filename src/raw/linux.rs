//! Calls to Linux about the threads of this process.

use std::time::Duration;

use super::Activity;
pub(crate) use super::cgroup::cpu_quota;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ThreadProbe {
    pub(super) cpu_clock: libc::clockid_t,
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

    /// `None` unless `id` is a live thread of this process.
    pub(crate) fn of(id: u32) -> Option<Self> {
        // The kernel's encoding of a thread's CPU clock, which `pthread_getcpuclockid` also uses.
        let cpu_clock = (!libc::clockid_t::try_from(id).ok().filter(|id| *id > 0)? << 3) | 6;
        Some(Self { cpu_clock, id: id as libc::c_long }).filter(|thread| thread.cpu_time().is_some())
    }

    /// The 15 bytes that Linux keeps of it.
    pub(crate) fn name(self) -> Option<String> {
        read_name(&format!("/proc/self/task/{}", self.id))
    }

    pub(crate) fn cpu_time(self) -> Option<Duration> {
        let mut time = std::mem::MaybeUninit::uninit();
        // SAFETY: `time` is valid for a write, and is read only if the call filled it. A stale clock id is an error.
        let time =
            unsafe { (libc::clock_gettime(self.cpu_clock, time.as_mut_ptr()) == 0).then(|| time.assume_init()) }?;
        Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
    }

    pub(crate) fn id(self) -> u32 {
        self.id as u32
    }

    /// Whether the thread is on a core or waiting for one, as opposed to blocked. Any process may read this of itself.
    pub(crate) fn wants_cpu(self) -> Option<bool> {
        let stat = std::fs::read(format!("/proc/self/task/{}/stat", self.id)).ok()?;
        // The state follows the thread's name, which is in parentheses and may hold any bytes.
        let name_end = stat.iter().rposition(|&byte| byte == b')')?;
        Some(*stat.get(name_end + 2)? == b'R')
    }
}

/// Every thread of this process.
pub(crate) fn threads() -> Vec<ThreadProbe> {
    let entries = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    entries.filter_map(|entry| ThreadProbe::of(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// The name of the thread or process that has this folder in `/proc`.
pub(super) fn read_name(folder: &str) -> Option<String> {
    let name = std::fs::read(format!("{folder}/comm")).ok()?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n")?).into_owned())
}

/// What `thread` is doing, in as much detail as the OS gives.
pub(crate) fn activity(thread: ThreadProbe) -> Option<Activity> {
    #[cfg(target_pointer_width = "64")]
    if let Some(activity) = super::syscall::activity(thread.id()) {
        return Some(activity);
    }
    thread.wants_cpu().map(|wants_cpu| if wants_cpu { Activity::Runnable } else { Activity::Blocked })
}

/// On how many CPUs any of `threads` may run.
pub(crate) fn cpus_of(threads: impl Iterator<Item = ThreadProbe>) -> Option<usize> {
    let mut all = [0_u64; 16];
    for thread in threads {
        let mut own = [0_u64; 16];
        // SAFETY: the kernel writes at most the size given. For a thread that has gone, it writes nothing.
        unsafe { libc::sched_getaffinity(thread.id as libc::pid_t, size_of_val(&own), own.as_mut_ptr().cast()) };
        all.iter_mut().zip(own).for_each(|(all, own)| *all |= own);
    }
    Some(all.iter().map(|word| word.count_ones() as usize).sum()).filter(|count| *count > 0)
}

/// While it lives, this thread's timed sleeps end on time. By default the kernel lets each run 50 µs over, to batch
/// wake-ups. Threads inherit the setting, so no user code may run meanwhile.
pub(crate) struct PreciseTimers {
    usual_slack: libc::c_int,
}

impl PreciseTimers {
    pub(crate) fn begin() -> Self {
        // SAFETY: this option takes no argument and touches no memory.
        let usual_slack = unsafe { libc::prctl(libc::PR_GET_TIMERSLACK) };
        set_timer_slack(1_000);
        Self { usual_slack }
    }
}

impl Drop for PreciseTimers {
    fn drop(&mut self) {
        // Zero restores the thread's default.
        set_timer_slack(self.usual_slack.try_into().unwrap_or(0));
    }
}

fn set_timer_slack(nanos: libc::c_ulong) {
    // SAFETY: this option takes one integer and touches no memory. If it fails, timers are only as late as before.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, nanos) };
}

/// Sets the name that `top`, `ps` and debuggers show for this thread. Linux keeps 15 bytes.
pub(crate) fn set_thread_name(name: &str) {
    if let Ok(name) = std::ffi::CString::new(name) {
        // SAFETY: this option reads at most 16 bytes of a string that ends in NUL.
        unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
    }
}

/// How many more memory maps this process may have. It reads a line for each that it has, so it is slow.
pub(crate) fn memory_maps_left() -> Option<usize> {
    use std::io::BufRead;

    let limit: usize = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok()?.trim().parse().ok()?;
    let maps = std::io::BufReader::new(std::fs::File::open("/proc/self/maps").ok()?);
    Some(limit.saturating_sub(maps.split(b'\n').map_while(Result::ok).count()))
}

//! What watching costs. The benchmarks of stacks and of executors use this too.

use std::fs;
use std::time::Duration;

use cpu_time::{ProcessTime, ThreadTime};

/// The CPU time of the threads named `glasspool-*`, and of all that have ended, since those that read stacks are brief.
pub fn cpu_time() -> Duration {
    let this_thread = fs::read_link("/proc/thread-self").unwrap();
    let of_another = |thread: fs::DirEntry| {
        let read = |file| fs::read_to_string(thread.path().join(file)).ok();
        let is_another = !this_thread.ends_with(thread.file_name()) && !read("comm")?.starts_with("glasspool-");
        is_another.then(|| read("schedstat")?.split(' ').next()?.parse().ok())?.map(Duration::from_nanos)
    };
    let others: Duration = fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(of_another).sum();
    ProcessTime::now().as_duration().saturating_sub(others + ThreadTime::now().as_duration())
}

//! The process's memory over time.

use std::time::Duration;

use crate::allocator::live_bytes;

const INTERVALS: u32 = 20;
/// Room for what is bounded but fills slowly, such as incidents and the histograms of each name, and the monitor's ten
/// minutes of history for each pool that lasts.
const SLACK: usize = (1 << 20) + crate::plan::KINDS.len() * 100_000;

pub struct Footprint {
    interval: Duration,
    /// The least of each interval, since a leak raises the floor.
    floors: Vec<usize>,
    floor: usize,
}

impl Footprint {
    pub fn new(length: Duration) -> Self {
        return_free_pages();
        println!("{:>8} {:>12} {:>14} {:>12}", "seconds", "tasks run", "live heap, kB", "resident");
        Self { interval: length / INTERVALS, floors: Vec::new(), floor: usize::MAX }
    }

    /// Call with every pool at rest.
    pub fn sample(&mut self, elapsed: Duration, tasks_run: u64) {
        self.floor = self.floor.min(live_bytes());
        if elapsed >= self.interval * (self.floors.len() as u32 + 1) {
            return_free_pages();
            let resident = resident().unwrap_or_default();
            println!("{:>8.1} {tasks_run:>12} {:>14} {resident:>12}", elapsed.as_secs_f64(), self.floor / 1024);
            self.floors.push(std::mem::replace(&mut self.floor, usize::MAX));
        }
    }

    /// The first quarter of the run is its warm-up.
    pub fn assert_flat(&self) {
        let (warm, last) = (self.floors[self.floors.len() / 4], self.floors[self.floors.len() - 1]);
        assert!(last <= warm + SLACK, "the live heap grew from {warm} to {last} bytes: {:?}", self.floors);
    }
}

fn resident() -> Option<String> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    status.lines().find_map(|line| Some(line.strip_prefix("VmRSS:")?.trim().to_owned()))
}

/// Left alone, glibc keeps the high-water mark of each arena, which is the test's own records and not the pool's.
fn return_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: neither takes a pointer, and both are thread-safe.
    unsafe {
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
        libc::malloc_trim(0);
    }
}

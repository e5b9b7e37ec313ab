//! Snapshots for tests to fill in.

use std::panic::Location;
use std::time::Duration;

use super::*;

impl Snapshot {
    /// A running pool of `threads` idle workers, named "w0" and so on, with room for 100 tasks.
    pub(crate) fn blank(threads: usize) -> Self {
        let worker = |number| WorkerSnapshot {
            number: number as u64,
            name: format!("w{number}").into(),
            thread: None,
            starting_for: None,
            finished: 0,
            task: None,
            waits: Vec::new(),
            only_polled: false,
        };
        Self {
            id: PoolId::next(),
            name: "pool".into(),
            kind: PoolKind::General,
            config: Config {
                core_threads: threads,
                max_threads: threads,
                queue: Queue::Bounded(100),
                ..Config::default()
            },
            at: Duration::ZERO,
            state: RunState::Running,
            in_state: Duration::ZERO,
            threads,
            size: threads,
            oldest_wait: Duration::ZERO,
            blocked_submitters: 0,
            timers: 0,
            totals: PoolTotals { cpu: Some(Duration::ZERO), ..PoolTotals::default() },
            names: Vec::new(),
            callers: Vec::new(),
            spawn_failures: None,
            troubled_jobs: Vec::new(),
            starting: Vec::new(),
            pause: None,
            detail: Detail { workers: (0..threads).map(worker).collect(), ..Detail::default() },
        }
    }
}

impl RunningTask {
    pub(crate) fn blank(name: &str, age: Duration) -> Self {
        Self { name: name.into(), site: site(), age, label: None, tenant: None, past_timeout: None }
    }
}

/// It stands for every call site in a recording, since a `Location` cannot be made from text.
pub(super) fn site() -> Site {
    Location::caller()
}

pub(super) fn some_site() -> Option<Site> {
    Some(site())
}

impl NameSnapshot {
    pub(crate) fn blank(name: &str) -> Self {
        Self {
            id: NameId::UNNAMED,
            name: name.into(),
            site: some_site(),
            running: 0,
            oldest_running: Duration::ZERO,
            waiting: 0,
            held: 0,
            oldest_held: Duration::ZERO,
            long_run: None,
            longest_run: None,
            totals: NameTotals::default(),
        }
    }
}

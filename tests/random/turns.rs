//! Seeing from inside the tasks that a key's never overlap, and that a name and a tenant keep to their limits.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use glasspool::Task;

use crate::books::Count;

pub const KEYS: usize = 3;
pub const TENANTS: usize = 3;
/// In a round that has limits, this name always has one on its running tasks. Another's limits come and go.
pub const ALWAYS_LIMITED: &str = "resize";
pub const SOMETIMES_LIMITED: &str = "hash";

/// What a task takes turns by.
#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub key: Option<usize>,
    /// The highest limit that its name ever has, if it always has one.
    pub limit: Option<usize>,
    /// Its tenant, and the highest limit that tenants ever have, if they always have one.
    pub limited_tenant: Option<(usize, usize)>,
}

#[derive(Default)]
pub struct Turns {
    running_by_key: [AtomicUsize; KEYS],
    running_limited: AtomicUsize,
    running_by_tenant: [AtomicUsize; TENANTS],
    starts: Count,
}

/// A run in progress.
pub struct Taken<'a> {
    counts: [Option<&'a AtomicUsize>; 3],
    /// How many runs had taken a turn before it.
    pub place: u64,
    pub is_one_too_many: bool,
}

impl Turns {
    /// `None` for a task that its owner runs, which the pool has no say in.
    pub fn take(&self, Turn { key, limit, limited_tenant }: Turn) -> Option<Taken<'_>> {
        if IS_RUN_BY_OWNER.get() {
            return None;
        }
        let of_tenant = limited_tenant.map(|(tenant, _)| &self.running_by_tenant[tenant]);
        let counts = [key.map(|key| &self.running_by_key[key]), limit.map(|_| &self.running_limited), of_tenant];
        let before = counts.map(|count| count.map_or(0, |count| count.fetch_add(1, Relaxed)));
        let limits = [Some(1), limit, limited_tenant.map(|(_, limit)| limit)];
        let is_one_too_many =
            before.into_iter().zip(limits).any(|(before, limit)| limit.is_some_and(|it| before >= it));
        Some(Taken { counts, place: self.starts.bump(), is_one_too_many })
    }
}

impl Drop for Taken<'_> {
    fn drop(&mut self) {
        self.counts.iter().flatten().for_each(|count| _ = count.fetch_sub(1, Relaxed));
    }
}

thread_local! {
    static IS_RUN_BY_OWNER: Cell<bool> = const { Cell::new(false) };
    /// Set by the rejection handler, which may keep a task and so change its order.
    pub static HAS_MET_HANDLER: Cell<bool> = const { Cell::new(false) };
}

/// Runs a task that has come back from the pool.
pub fn run_as_owner(task: Task) {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_RUN_BY_OWNER.set(self.0);
        }
    }
    let _outer = Restore(IS_RUN_BY_OWNER.replace(true));
    task.run();
}

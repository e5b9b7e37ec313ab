//! Saying what is wrong with a pool.
//!
//! Nothing is collected for it beforehand. The engine gathers [`Evidence`] from what the pool keeps anyway, and only if
//! that looks bad does it take a [`Sample`] of the workers. The judging is a pure function of the two.

mod evidence;
mod faults;
mod finding;
mod pressure;
mod sizing;
#[cfg(test)]
mod tests;

pub(crate) use evidence::{Awaited, Evidence, PoolKind, Sample};
pub use finding::{Culprit, Finding, FindingCode};
use pressure::Pressure;

use crate::engine::Core;
use crate::{ScheduledPool, ThreadPool};

/// How many queued tasks are looked at for their call sites.
const QUEUED_LISTED: usize = 1_000;

/// # Diagnosis
impl ThreadPool {
    /// What is wrong with the pool now, causes first. Empty if it is healthy.
    ///
    /// It needs no set-up and no earlier call. If the pool looks overloaded or deadlocked, it **blocks** to watch
    /// the workers: for 25 to 100 ms, and up to about a second on a busy machine. In async code, call it where blocking is
    /// allowed.
    ///
    /// ```
    /// use std::time::Duration;
    /// use glasspool::{FindingCode, ThreadPool, current};
    ///
    /// let pool = ThreadPool::fixed("mail", 2).stuck_after(Duration::from_millis(10)).build()?;
    /// assert!(pool.diagnose().is_empty());
    ///
    /// pool.task("send").execute(|| _ = current::sleep(Duration::MAX))?;
    /// std::thread::sleep(Duration::from_millis(20));
    /// for finding in pool.diagnose() {
    ///     println!("{finding}");
    ///     assert_eq!((finding.code, &*finding.culprits[0].name), (FindingCode::StuckTask, "send"));
    /// }
    /// # pool.shutdown_now();
    /// # anyhow::Ok(())
    /// ```
    pub fn diagnose(&self) -> Vec<Finding> {
        self.0.diagnose()
    }
}

/// # Diagnosis
impl ScheduledPool {
    /// What is wrong with the pool or its periodic jobs now. It may block, as [`ThreadPool::diagnose`] does.
    pub fn diagnose(&self) -> Vec<Finding> {
        self.0.diagnose()
    }
}

impl Core {
    /// Blocks to take a sample if the pool looks overloaded or deadlocked.
    pub(crate) fn diagnose(&self) -> Vec<Finding> {
        let mut pool = self.evidence();
        let sample = needs_sample(&pool).then(|| {
            let mut sample = self.sample_workers();
            let before = std::mem::replace(&mut pool, self.evidence());
            sample.count_gains(&before.stats, &pool.stats);
            sample.length = pool.ago(before.time).max(sample.length);
            if sample.running.len() > pool.running.len() {
                pool.running = std::mem::take(&mut sample.running);
            }
            sample
        });
        // Listing the queue makes the workers take a lock, which a healthy pool is spared.
        if judge(&pool, sample.as_ref()).is_empty() {
            return Vec::new();
        }
        pool.queued = self.queued_tasks(QUEUED_LISTED);
        judge(&pool, sample.as_ref())
    }
}

fn needs_sample(pool: &Evidence) -> bool {
    faults::looks_deadlocked(pool) || sizing::queues_below_maximum(pool) || Pressure::suspected(pool).is_some()
}

fn judge(pool: &Evidence, sample: Option<&Sample>) -> Vec<Finding> {
    let deadlock = sample.and_then(|sample| faults::self_deadlock(pool, sample));
    let spawn = faults::spawn_failing(pool);
    let stuck = deadlock.is_none().then(|| faults::stuck_task(pool)).flatten();
    // Each of these explains a backlog, and advice on the pool's size would lead away from it.
    let is_explained = deadlock.is_some() || spawn.is_some() || faults::stuck_tasks(pool).len() >= pool.stats.threads;
    let sizing = sample.filter(|_| !is_explained).map(|sample| sizing::findings(pool, sample)).unwrap_or_default();
    [deadlock, spawn, stuck].into_iter().flatten().chain(sizing).chain(faults::schedule_failing(pool)).collect()
}

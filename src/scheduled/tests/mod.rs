//! The scheduling logic, on a clock that only the test moves. `tests/scheduled` has the real one.

#[path = "../../../tests/support/mod.rs"]
mod support;

mod calendar;
#[cfg(feature = "cron")]
mod cron;
mod delayed;
mod health;
mod periodic;
mod shutdown;
mod workers;

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use support::GUARD;

use crate::{JoinError, Registry, ScheduleStats, ScheduledBuilder, ScheduledPool, TaskHandle};

const NANOSECOND: Duration = Duration::from_nanos(1);
const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);

/// A pool whose clock stands still.
struct Paused(ScheduledPool);

impl Paused {
    fn new(threads: usize) -> Self {
        Self::with(threads, |builder| builder)
    }

    fn with(threads: usize, options: impl FnOnce(ScheduledBuilder) -> ScheduledBuilder) -> Self {
        Self(
            options(ScheduledPool::builder("jobs", threads).registry(&Registry::new()).manual_clock()).build().unwrap(),
        )
    }

    /// Moves the clock, and leaves it to the workers to notice.
    fn jump(&self, by: Duration) {
        self.0.0.advance_clock(by);
    }

    /// Moves the clock, and waits for everything that falls due.
    fn pass(&self, time: Duration) {
        self.jump(time);
        self.wait_idle(GUARD).unwrap();
    }

    /// Moves the clock from inside a task, which so seems to take that long.
    fn stopwatch(&self) -> impl Fn(Duration) + Send + 'static {
        let pool = self.downgrade();
        move |time| pool.upgrade().unwrap().0.advance_clock(time)
    }

    fn health(&self, name: &str) -> ScheduleStats {
        self.stats().task(name).unwrap().schedule.clone().unwrap()
    }
}

impl Deref for Paused {
    type Target = ScheduledPool;

    fn deref(&self) -> &ScheduledPool {
        &self.0
    }
}

/// What ran, in order. It also knows how many of its closures are alive.
#[derive(Default)]
struct Log(Arc<Mutex<Vec<usize>>>);

impl Log {
    fn writer(&self, mark: usize) -> impl Fn() + Send + 'static + use<> {
        let marks = self.0.clone();
        move || marks.lock().unwrap().push(mark)
    }

    fn marks(&self) -> Vec<usize> {
        self.0.lock().unwrap().clone()
    }

    fn live_closures(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// A job that is told which run it is on, from 1.
fn numbered(job: impl Fn(usize) + Send + 'static) -> impl FnMut() + Send + 'static {
    let mut run = 0;
    move || {
        run += 1;
        job(run);
    }
}

#[track_caller]
fn result<T>(handle: TaskHandle<T>) -> Result<T, JoinError> {
    handle.join_timeout(GUARD).expect("the handle never resolved")
}

#[track_caller]
fn result_now<T>(handle: TaskHandle<T>) -> Result<T, JoinError> {
    handle.join_timeout(Duration::ZERO).expect("the handle is pending")
}

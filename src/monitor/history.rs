//! A pool's last ten minutes, at a point a second.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use super::wall_time;
use crate::config::Queue;
use crate::diagnosis::Tick;
#[cfg(feature = "serde")]
use crate::serialize::{seconds, timestamp};
use crate::snapshot::Snapshot;

const SECONDS_KEPT: usize = 600;

/// One second of a pool's life. A watched executor's has only its workers, those that were blocked as `busy`, and the
/// longest delay of a ping as `wait`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub(crate) struct Point {
    /// When the second ended.
    #[cfg_attr(feature = "serde", serde(serialize_with = "timestamp"))]
    pub(crate) time: SystemTime,
    /// Workers alive at its end.
    pub(crate) threads: usize,
    /// The most that there could be: the effective size under `Growth::Adaptive`, and else the reachable maximum.
    pub(crate) size: usize,
    /// Workers in a task, on average.
    pub(crate) busy: f32,
    /// The most tasks that were seen queued, and at least the capacity if the queue overflowed.
    pub(crate) queued: u32,
    /// The most of them that were seen behind a running limit or a key.
    pub(crate) held: u32,
    /// Runs that ended, in any way.
    pub(crate) finished: u32,
    /// Those of them that failed or panicked.
    pub(crate) failed: u32,
    /// Tasks that a running pool rejected, and that were returned or dropped.
    pub(crate) rejected: u32,
    /// Tasks that it rejected, and that the submitter ran or a handler took.
    pub(crate) diverted: u32,
    /// Tasks that were evicted or expired.
    pub(crate) dropped: u32,
    /// The longest wait for a worker that ended in it or was still going on, so it rises on a stalled pool too.
    #[cfg_attr(feature = "serde", serde(rename = "wait_seconds", serialize_with = "seconds"))]
    pub(crate) wait: Duration,
    /// The workers' CPU, in cores. `None` where the OS does not tell.
    pub(crate) cpu: Option<f32>,
}

/// A [`Point`] as it is kept.
#[derive(Clone, Copy, Debug, Default)]
struct Second {
    threads: u16,
    size: u16,
    busy: f32,
    queued: u32,
    held: u32,
    /// Finished, failed, rejected, diverted and dropped.
    counts: [u32; 5],
    wait: f32,
    cpu: f32,
}

/// What a source had at the end of a tick.
#[derive(Clone, Copy, Debug, Default)]
struct Levels {
    threads: usize,
    size: usize,
    queued: usize,
    /// At any time in the tick.
    most_queued: usize,
    held: usize,
}

#[derive(Debug)]
pub(super) struct History {
    /// Oldest first. The last is still being filled.
    seconds: VecDeque<Second>,
    /// The number of the last, by the monotonic clock.
    last: u64,
    has_cpu: bool,
}

impl History {
    /// All of its memory is taken at once, so that a pool's footprint does not creep.
    pub(super) fn new(at: Duration) -> Self {
        let mut seconds = VecDeque::with_capacity(SECONDS_KEPT + 1);
        seconds.push_back(Second::default());
        Self { seconds, last: at.as_secs(), has_cpu: false }
    }

    pub(super) fn record(&mut self, tick: &Tick, pool: &Snapshot) {
        let (queued, most_queued) = (pool.queued(), most_queued(tick, pool));
        self.add(
            tick,
            Levels { threads: pool.threads, size: pool.size, queued, most_queued, held: queued - pool.waiting() },
        );
    }

    pub(super) fn record_executor(&mut self, tick: &Tick, workers: usize) {
        self.add(tick, Levels { threads: workers, size: workers, ..Levels::default() });
    }

    /// Shares `tick` among the seconds that it touches. Any seconds since the last tick were idle.
    fn add(&mut self, tick: &Tick, levels: Levels) {
        let flow = &tick.flow;
        let rejected = flow.rejected.saturating_add(flow.limited);
        let diverted = flow.diverted.saturating_add(tick.diverted_at_a_limit);
        let counts = [flow.finished, flow.failed, rejected, diverted, flow.evicted.saturating_add(flow.expired)];
        let narrow = |count: usize| count.try_into().unwrap_or(u16::MAX);
        // An overflow goes to one second only, or bursts two seconds apart could join into a queue that stays full.
        let middle = (tick.start() + tick.length / 2).as_secs().max(self.last);
        self.has_cpu = tick.cpu.is_some();
        let mut before = 0.0;
        for number in tick.start().as_secs().max(self.last)..=tick.at.as_secs() {
            let end = Duration::from_secs(number + 1).min(tick.at);
            let share = if end == tick.at { 1.0 } else { (end - tick.start()).div_duration_f64(tick.length) };
            let second = self.advance_to(number, narrow(levels.threads));
            for (kept, count) in second.counts.iter_mut().zip(counts) {
                let part = |share: f64| (f64::from(count) * share).round() as u32;
                *kept = kept.saturating_add(part(share) - part(before));
            }
            let part = (share - std::mem::replace(&mut before, share)) as f32;
            (second.threads, second.size) = (narrow(levels.threads), narrow(levels.size));
            second.busy += flow.busy * part;
            second.cpu += tick.cpu.unwrap_or_default().as_secs_f32() * part;
            let queued = if number == middle { levels.most_queued } else { levels.queued };
            second.queued = second.queued.max(queued.try_into().unwrap_or(u32::MAX));
            second.held = second.held.max(levels.held.try_into().unwrap_or(u32::MAX));
            second.wait = second.wait.max(tick.wait.as_secs_f32());
        }
    }

    /// Threads may have retired since the pool was last seen, and there are `threads` now.
    fn advance_to(&mut self, number: u64, threads: u16) -> &mut Second {
        let idle = self.idle(threads);
        for _ in 0..number.saturating_sub(self.last).min(SECONDS_KEPT as u64 + 1) {
            if self.seconds.len() > SECONDS_KEPT {
                self.seconds.pop_front();
            }
            self.seconds.push_back(idle);
        }
        self.last = self.last.max(number);
        self.seconds.back_mut().expect("it begins with one, and never shrinks")
    }

    fn idle(&self, threads: u16) -> Second {
        let last = self.seconds.back().copied().unwrap_or_default();
        Second { threads: last.threads.min(threads), size: last.size, ..Second::default() }
    }

    /// The whole seconds before `now`, oldest first. Those after the last tick were idle, and there are `threads` now.
    pub(super) fn points(&self, now: Duration, threads: usize) -> Vec<Point> {
        let (first, end) = (self.last + 1 - self.seconds.len() as u64, now.as_secs());
        let (idle, origin) = (self.idle(threads.try_into().unwrap_or(u16::MAX)), wall_time(Duration::ZERO));
        let point = |number: u64| {
            let second = self.seconds.get((number - first) as usize).unwrap_or(&idle);
            let [finished, failed, rejected, diverted, dropped] = second.counts;
            Point {
                time: origin + Duration::from_secs(number + 1),
                threads: second.threads.into(),
                size: second.size.into(),
                busy: second.busy,
                queued: second.queued,
                held: second.held,
                finished,
                failed,
                rejected,
                diverted,
                dropped,
                wait: Duration::from_secs_f32(second.wait),
                cpu: self.has_cpu.then_some(second.cpu),
            }
        };
        (first.max(end.saturating_sub(SECONDS_KEPT as u64))..end).map(point).collect()
    }
}

/// A queue can fill and drain between two snapshots. If it overflowed, it was full.
fn most_queued(tick: &Tick, pool: &Snapshot) -> usize {
    let (flow, config) = (&tick.flow, &pool.config);
    // Tasks are also refused for want of a thread or of room among the timers, and evicted at a limit.
    let was_refused = flow.overflow() > flow.evicted && pool.spawn_failures.is_none() && pool.timers == 0;
    let was_evicted = flow.evicted > 0 && config.limit_queued.is_empty() && config.limit_queued_per_key.is_none();
    match config.queue {
        Queue::Bounded(capacity) if was_refused || was_evicted => pool.queued().max(capacity),
        _ => pool.queued(),
    }
}

//! Every figure that a judgement of a watched executor turns on, with its reason.

use std::time::Duration;

const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A worker that tokio has seen no progress of for this long has its thread looked for. It is three ticks.
pub(crate) const SUSPECTED: Duration = millis(700);
/// One wait of this length is a finding. Shorter ones must add up.
pub(super) const LONGEST_WAIT: Duration = millis(1_000);
/// Tokio shows a busy worker's progress only every 61 polls, so this is what it takes to show that polls are long.
pub(super) const LONGEST_COMPUTATION: Duration = millis(3_000);
/// The same, where no worker has taken a ping for as long. A busy one looks for that at least twice as often.
pub(super) const LONGEST_UNANSWERED: Duration = millis(1_500);
/// What a suspected thread must go on to use. On a starved machine, short polls take long and use little.
pub(super) const LEAST_CPU: Duration = millis(600);
/// A thread that uses this share of a core is judged as computing, even if it is found asleep.
pub(super) const COMPUTING_SHARE: f64 = 0.25;
/// Two clocks that are read once a tick may show one moment this far apart.
pub(super) const READING_ERROR: Duration = millis(300);

/// In workers. Where this much of their busy time is not on a core, their threads are sampled.
pub(crate) const UNEXPLAINED: f64 = 0.1;
/// In workers. Short blocks are a finding if they keep this many from their tasks, on average.
pub(super) const LEAST_BLOCKED: f64 = 0.25;
/// They must have been seen this often, and this far apart, so that one block is not taken for many.
pub(super) const FEWEST_BLOCKS: usize = 6;
pub(super) const SHORTEST_SPREAD: Duration = millis(1_500);
/// They are over if so many looks in a row find none. That is a second, at the monitor's usual pace.
pub(crate) const LATEST_LOOKS: usize = 16;

/// A ping that has waited this long is late.
pub(crate) const LATE: Duration = millis(700);
/// With a ping a second, a stall is then named within four seconds.
pub(super) const STALLED: Duration = millis(2_500);
/// In cores. Threads that all want a core and together get less are starved, which says nothing of their executor.
pub(super) const STARVED: f64 = 0.1;
/// A pool can have begun to wait this long before a ping showed that an executor had stopped.
pub(super) const ONSET_ERROR: Duration = millis(2_000);

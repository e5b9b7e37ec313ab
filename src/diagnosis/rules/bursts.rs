//! `bursts`: a queue that is too short for the way that work arrives, in a pool that is large enough for it.

use std::time::Duration;

use crate::diagnosis::evidence::blame;
use crate::diagnosis::past::{Burst, Span, Tick, is_near_empty};
use crate::diagnosis::sizing::lifetime_run;
use crate::diagnosis::thresholds::bursts::{LULL, LULL_SLACK, STEADY_LOSS, TIME_TO_SPARE};
use crate::diagnosis::thresholds::size::HEADROOM;
use crate::diagnosis::thresholds::{LATELY, RECENT};
use crate::diagnosis::words::{percent, seconds, time};
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;

pub(in crate::diagnosis) fn bursts(evidence: &Evidence) -> Option<Cause> {
    let Evidence { pool, past, .. } = *evidence;
    let span = Span::of(pool, past, LATELY, overflows)?;
    let (name, pace, largest) = apart(evidence).or_else(|| close_together(evidence))?;
    let capacity = pool.capacity();
    let enough = round_up((capacity as f64 + f64::from(largest)) * HEADROOM);
    let drain = pool.named(name).and_then(lifetime_run).map(|run| run * (enough as f64 / HEADROOM) / pool.size as f64);
    let drain = drain.map_or_else(String::new, |drain| {
        format!(" The last task of a burst would then wait about {}.", seconds(drain))
    });
    let finding = Finding {
        code: FindingCode::Bursts,
        summary: format!("{name:?} tasks arrive in bursts that overflow the queue, which is near empty between them."),
        evidence: vec![
            pace,
            format!("up to {largest} at a time did not fit in a queue of {capacity}"),
            format!("the workers were busy {} of the time", percent(span.busy() / pool.threads.max(1) as f64)),
        ],
        culprits: blame(pool, [name]),
        advice: format!("Set the queue to Bounded({enough}), or have the sender wait for room.{drain}"),
        stacks: Vec::new(),
        tenants: Vec::new(),
        suggested_threads: None,
    };
    Some(finding.weighing(largest.into()))
}

/// Bursts that were seen one by one: the name, a line about their pace, and the largest overflow.
fn apart<'a>(evidence: &Evidence<'a>) -> Option<(&'a str, String, u32)> {
    let last = evidence.past.bursts().next_back()?;
    let alike: Vec<&Burst> = evidence.past.bursts().filter(|burst| burst.name == last.name).collect();
    let (gap, pace) = match (last.end - alike[0].end).checked_div(alike.len() as u32 - 1) {
        Some(gap) => {
            // Only the latest are kept, so the count is true of this time alone.
            let (count, within) = (alike.len(), time(evidence.past.at() - alike[0].start));
            (gap, format!("there have been {count} bursts in the last {within}, about {} apart", time(gap)))
        }
        // A pool's first moments are often a burst, and say little of what is to come.
        None => {
            evidence.past.usual(&last.name).map(|_| (Duration::ZERO, "there has been one burst so far".to_owned()))?
        }
    };
    let largest = alike.iter().map(|burst| burst.overflow).max()?;
    (evidence.past.at() - last.end <= gap.clamp(LULL.0, LULL.1) + LULL_SLACK).then_some((&last.name, pace, largest))
}

/// Bursts that come faster than the ticks show as steady loss from a pool that has time to spare.
fn close_together<'a>(Evidence { pool, past, .. }: &Evidence<'a>) -> Option<(&'a str, String, u32)> {
    let span = Span::of(pool, past, RECENT, overflows).filter(|span| span.seconds >= STEADY_LOSS.0)?;
    let ticks = || past.ticks().take(span.ticks);
    let is_steady = ticks().filter(|tick| overflows(tick)).count() as f64 >= STEADY_LOSS.1 * span.ticks as f64;
    let has_emptied =
        ticks().filter(|tick| is_near_empty(pool, tick)).count() as f64 >= STEADY_LOSS.2 * span.ticks as f64;
    let work = span.loads.iter().map(|load| load.per_second * load.run).sum::<f64>();
    let threads = pool.threads as f64;
    let has_time = span.busy() < TIME_TO_SPARE.0 * threads
        || span.busy() < TIME_TO_SPARE.1 * threads && work < TIME_TO_SPARE.2 * threads;
    let worst = span.loads.iter().max_by_key(|load| load.flow.overflow())?;
    let largest = ticks().map(|tick| tick.flow.overflow()).max()?;
    let pace = format!(
        "they come several times a second, and {} of the tasks do not fit",
        percent(f64::from(span.flow.overflow()) / f64::from(span.flow.arrived))
    );
    (is_steady && has_emptied && has_time).then_some((&worst.now.name, pace, largest))
}

fn overflows(tick: &Tick) -> bool {
    tick.is_harmed && tick.flow.overflow() > 0
}

/// To two significant digits.
fn round_up(count: f64) -> u64 {
    let unit = 10_f64.powf((count.log10().floor() - 1.0).max(0.0));
    ((count / unit).ceil() * unit) as u64
}

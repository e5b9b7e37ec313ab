//! Whole pools, through their public methods, under shuttle.

mod batches;
mod blocking;
mod deadlines;
mod handoff;
mod keys;
mod limits;
mod medley;
mod observing;
mod scope;
mod shutdown;
mod sizing;
mod spawning;
mod tenants;
mod timer;
mod withdrawal;

use std::time::Duration;

use shuttle::scheduler::{PctScheduler, RandomScheduler, Scheduler};
use shuttle::{Config, FailurePersistence, MaxSteps, Runner};

use super::support::execute;

/// Executions for each scheduler. `GLASSPOOL_MODEL_EFFORT` multiplies it, for a longer search.
const EXECUTIONS: usize = 500;

/// Samples the schedules of `model`. The seeds are fixed, so a failure repeats.
fn check(model: fn()) {
    sample(EXECUTIONS, model);
}

/// For a race whose window is a step or two.
fn check_closely(model: fn()) {
    sample(10 * EXECUTIONS, model);
}

fn sample(executions: usize, model: fn()) {
    let effort: usize = std::env::var("GLASSPOOL_MODEL_EFFORT").map_or(1, |effort| effort.parse().unwrap());
    let executions = executions * effort;
    // Workers spin only while tasks come quickly, so both paces are tried.
    for (seed, tick) in [(1, Duration::ZERO), (2, Duration::from_micros(100))] {
        // These stall a thread for long at a few points, where the random one interleaves finely.
        for depth in [2, 3, 5] {
            run(PctScheduler::new_from_seed(seed, depth, executions), tick, model);
        }
        run(RandomScheduler::new_from_seed(seed, executions), tick, model);
    }
}

fn run(scheduler: impl Scheduler + 'static, tick: Duration, model: fn()) {
    let mut config = Config::new();
    config.max_steps = MaxSteps::FailAfter(50_000);
    config.failure_persistence = FailurePersistence::None;
    // They say that weak orderings are not modelled, which is what loom is for.
    config.silence_warnings = true;
    Runner::new(scheduler, config).run(move || execute(tick, model));
}

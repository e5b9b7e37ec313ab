//! Everything at once, at random, from several threads.
//!
//! A seed gives one [round](round::Round): a pool's settings, and a script for each thread that drives it. Most rounds
//! end in a shutdown within milliseconds. One of each kind lasts for the whole test, so that a leak adds up.
//!
//! | variable | meaning |
//! |---|---|
//! | `GLASSPOOL_SEED` | Repeats one seed. It fixes the settings and the scripts, and the OS varies the interleaving |
//! | `GLASSPOOL_SECONDS` | How long to run. Default: 5 |
//!
//! The soak: `GLASSPOOL_SECONDS=780 cargo test --release --features serde --test random -- --nocapture`

#[path = "../memory/allocator.rs"]
mod allocator;
#[path = "../support/mod.rs"]
mod support;

mod audit;
mod books;
mod driver;
mod footprint;
mod plan;
mod pool;
mod probe;
mod recursion;
mod round;
mod scope;
mod stacks;
mod tally;
mod turns;
mod watchers;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use footprint::Footprint;
use glasspool::{Outcome, Stats};
use round::Round;
use watchers::Watchers;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// How many tasks met each outcome.
#[derive(Debug, Default)]
struct Outcomes(HashMap<Outcome, u64>);

impl Outcomes {
    fn add(&mut self, stats: &Stats) {
        for (outcome, count) in stats.tasks.iter().flat_map(|task| task.finished.iter()) {
            *self.0.entry(outcome).or_default() += count;
        }
    }

    fn has_each(&self) -> bool {
        self.0.values().all(|&count| count > 0)
    }
}

/// Shares the time evenly, so that a pool that is slow by its settings does not set the pace. Gives how many tasks ran.
fn play_for(time: Duration, veterans: &mut [(Duration, Round)]) -> u64 {
    let (start, mut tasks_run) = (Instant::now(), 0);
    while start.elapsed() < time {
        let ((played, veteran), began) =
            (veterans.iter_mut().min_by_key(|(played, _)| *played).unwrap(), Instant::now());
        tasks_run += veteran.play();
        *played += began.elapsed();
    }
    tasks_run
}

#[test]
fn nothing_is_lost_and_memory_is_flat() {
    round::note_real_panics();
    let (replayed, length) =
        (setting("GLASSPOOL_SEED"), Duration::from_secs(setting("GLASSPOOL_SECONDS").unwrap_or(5)));
    let watchers = Watchers::start();
    let mut seeds = (u64::from(fastrand::u32(..))..).map(|fresh| replayed.unwrap_or(fresh));
    println!("{} trees of scopes and maps ended", recursion::play_for(length / 3, seeds.by_ref()));
    let mut veterans: Vec<_> =
        seeds.by_ref().take(plan::KINDS.len()).map(|seed| (Duration::ZERO, Round::veteran(seed))).collect();
    let (start, mut footprint, mut outcomes) = (Instant::now(), Footprint::new(length), Outcomes::default());
    let mut tasks_run = 0;

    for (turn, seed) in seeds.enumerate() {
        let (mut round, began) = (Round::new(seed), Instant::now());
        tasks_run += round.play();
        let (ran, last) = round.play_to_the_end();
        outcomes.add(&last);
        tasks_run += ran + play_for(began.elapsed(), &mut veterans);
        footprint.sample(start.elapsed(), tasks_run);
        // A slow machine goes on until it has seen every outcome, a stack and a hang.
        let has_seen_all = outcomes.has_each() && stacks::have_been_seen() && watchers.have_found_a_hang();
        if start.elapsed() >= length && (has_seen_all || replayed.is_some()) {
            println!("{} rounds", turn + 1);
            break;
        }
        assert!(
            start.elapsed() < length + 10 * support::GUARD,
            "an outcome, a stack or a hang never occurred: {outcomes:?}"
        );
    }
    for (_, veteran) in veterans {
        let (ran, last) = veteran.play_to_the_end();
        outcomes.add(&last);
        tasks_run += ran;
    }
    println!("{tasks_run} tasks ran in {:.1?}: {outcomes:?}", start.elapsed());
    watchers.finish();
    footprint.assert_flat();
}

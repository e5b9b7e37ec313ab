//! The program that `.ci/compare-release` builds. Its modules are those of `benches/compare`.
#![allow(dead_code, unused_imports, reason = "only the bursts are used")]

// For `glass`.
extern crate glasspool;

mod burst;
mod glass;
mod pools;
mod rounds;
mod tally;

mod released {
    use first_release as glasspool;

    #[path = "../glass.rs"]
    pub mod glass;
}

use clap::Parser;

use burst::{LARGE, SHAPES, SMALL, empty_tasks};
use rounds::{Bench, peer, subject};

/// Times the burst benchmarks of today's crate beside the first release's. Above 1, today's is slower.
#[derive(Parser)]
struct Arguments {
    /// Run only the workloads whose name contains this.
    #[arg(default_value = "")]
    filter: String,
    /// How many times each version runs each workload.
    #[arg(long, default_value_t = 15)]
    rounds: usize,
}

fn main() {
    let arguments = Arguments::parse();
    let mut bench = Bench::new(arguments.filter, String::new(), arguments.rounds);
    for (queue, capacity) in [("unbounded", None), ("large", Some(LARGE)), ("block", Some(SMALL))] {
        let today = capacity.map_or(glasspool::Queue::Unbounded, glasspool::Queue::Bounded);
        let released = capacity.map_or(first_release::Queue::Unbounded, first_release::Queue::Bounded);
        for shape @ (_, workers) in SHAPES {
            let versions = vec![
                subject("today", move || empty_tasks(glass::Glass::new(workers, today), shape)),
                peer("first release", move || empty_tasks(released::glass::Glass::new(workers, released), shape)),
            ];
            bench.compare([&burst::name(queue, shape)], versions);
        }
    }
    assert!(!bench.rows.is_empty(), "no workload has that name");
    bench.print_summary();
}

//! glasspool, with every task timed, beside pools that measure nothing. `docs/performance.md` has the method.

mod burst;
mod latency;
mod pools;
mod rounds;
mod scheduled;
mod tally;

use clap::Parser;

use rounds::Bench;

#[derive(Parser)]
struct Arguments {
    /// Run only the workloads whose name contains this.
    filter: Option<String>,
    /// Run only glasspool and the peers whose name contains this.
    #[arg(long, default_value = "")]
    peers: String,
    /// How many times each pool runs each workload.
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let arguments = Arguments::parse();
    let mut bench = Bench::new(arguments.filter.unwrap_or_default(), arguments.peers, arguments.rounds);
    burst::run(&mut bench);
    latency::run(&mut bench);
    scheduled::run(&mut bench);
    bench.print_summary();
}

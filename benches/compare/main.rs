//! glasspool, with every task timed, beside pools that measure nothing. `docs/performance.md` has the method.

mod burst;
mod chart;
mod latency;
mod overhead;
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
    #[arg(long, default_value_t = 15)]
    rounds: usize,
    /// Write the ratios to other pools to this file, as an SVG chart.
    #[arg(long)]
    chart: Option<std::path::PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let mut bench = Bench::new(arguments.filter.unwrap_or_default(), arguments.peers, arguments.rounds);
    burst::run(&mut bench);
    latency::run(&mut bench);
    scheduled::run(&mut bench);
    let against_peers = bench.rows.len();
    scheduled::run_scaling(&mut bench);
    overhead::run(&mut bench);
    bench.print_summary();
    if let Some(path) = arguments.chart {
        std::fs::write(path, chart::svg(&bench.rows[..against_peers])?)?;
    }
    Ok(())
}

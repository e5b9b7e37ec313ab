//! glasspool, with every task timed, beside pools that measure nothing. `docs/performance.md` has the method.

#[cfg(target_os = "linux")]
mod affinity;
mod batch;
mod burst;
mod chart;
#[cfg(target_os = "linux")]
mod crowded;
mod glass;
mod joining;
mod latency;
mod machine;
#[cfg(target_os = "linux")]
mod monitor;
mod options;
mod overhead;
mod pools;
mod rounds;
mod scheduled;
#[cfg(feature = "tracing")]
mod span;
mod summary;
mod tally;
#[cfg(target_os = "linux")]
mod watching;

use anyhow::Context;
use clap::Parser;

use rounds::Bench;

#[derive(Parser)]
struct Arguments {
    /// Run only the workloads whose name contains this, such as `await/timeouts`, or one of several: `option/,join/`.
    filter: Option<String>,
    /// Run only glasspool and the peers whose name contains this, or one of several.
    #[arg(long, default_value = "")]
    peers: String,
    /// How many times each pool runs each workload.
    #[arg(long, default_value_t = 15)]
    rounds: usize,
    /// Add this run to those in this file, and report each workload's median run.
    #[arg(long)]
    runs: Option<std::path::PathBuf>,
    /// Write the ratios to other pools to this file, as an SVG chart.
    #[arg(long)]
    chart: Option<std::path::PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let filter = arguments.filter.unwrap_or_default();
    let mut bench = Bench::new(filter.clone(), arguments.peers, arguments.rounds);
    println!("cores: {}", machine::cores());
    burst::run(&mut bench);
    latency::run(&mut bench);
    scheduled::run(&mut bench);
    options::run(&mut bench);
    joining::run(&mut bench);
    batch::run(&mut bench);
    #[cfg(target_os = "linux")]
    crowded::run(&mut bench);
    scheduled::run_scaling(&mut bench);
    overhead::run(&mut bench);
    #[cfg(target_os = "linux")]
    let has_reported = monitor::run(&mut bench, &filter);
    #[cfg(not(target_os = "linux"))]
    let has_reported = false;
    // Last, since it installs a subscriber for good.
    #[cfg(feature = "tracing")]
    span::run(&mut bench);
    anyhow::ensure!(has_reported || !bench.rows.is_empty(), "no workload has that name, and a peer of that name");
    let rows = match arguments.runs {
        Some(path) => summary::add_to_file(&path, &bench.rows).with_context(|| path.display().to_string())?,
        None => bench.rows,
    };
    let workloads = summary::by_workload(&rows);
    summary::print(&workloads);
    if let Some(path) = arguments.chart {
        let medians = workloads.iter().map(summary::Runs::median);
        let against_peers = Vec::from_iter(medians.filter(|row| !row.workload.starts_with("self/")));
        std::fs::write(path, chart::svg(&against_peers)?)?;
    }
    Ok(())
}

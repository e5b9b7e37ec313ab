//! Useful work and latency under overload, beside the usual remedies.
//!
//! ```sh
//! cargo bench --bench overload                                        # two minutes
//! cargo bench --bench overload -- retry                               # the loads whose name contains this
//! cargo bench --bench overload -- --chart docs/images/overload.svg
//! ```
//!
//! Tasks sleep, so every server meets each load at the same time, with the same arrivals.

mod chart;
mod clients;
mod codel;
mod servers;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;

use clients::{Load, Score};
use servers::SERVERS;

const WORKERS: usize = 8;
/// The mean. A run lasts from half to one and a half times that.
const RUN: Duration = Duration::from_millis(20);
/// The steady loads, in multiples of what the workers can serve.
const LEVELS: [f64; 6] = [0.5, 0.9, 1.2, 2.0, 5.0, 10.0];

#[derive(Parser)]
struct Arguments {
    /// Run only the loads whose name contains this.
    #[arg(default_value = "")]
    filter: String,
    /// Draw the steady loads in this SVG file.
    #[arg(long, conflicts_with = "filter")]
    chart: Option<PathBuf>,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

/// The steady ones first, without retries and then with.
fn loads() -> Vec<(String, Load)> {
    let steady =
        |retries, kind| LEVELS.map(|level| (format!("{level}x{kind}"), Load { retries, ..Load::steady(level) }));
    let changing = [
        ("the first 2 s of 5x", Load { judged: 0.0..2.0, ..Load::steady(5.0) }),
        ("0.75x, and runs grow five times longer", Load { slowdown: (1.0, 5.0), ..Load::steady(0.75) }),
        (
            "0.25x, with 200 more every 2 s, for clients that wait 1.5 s",
            Load { burst: Some((2.0, 200)), patience: 1.5, ..Load::steady(0.25) },
        ),
    ];
    let changing = changing.map(|(name, load)| (name.to_owned(), load));
    steady(0, "").into_iter().chain(steady(2, ", clients retry")).chain(changing).collect()
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let mut results = Vec::new();
    for (name, load) in loads().iter().filter(|(name, _)| name.contains(&arguments.filter)) {
        let scores = std::thread::scope(|scope| {
            let runs = SERVERS.each_ref().map(|server| scope.spawn(|| clients::play(load, (server.start)())));
            runs.map(|run| run.join().expect("a client panicked"))
        });
        print(name, &scores);
        results.push(scores);
    }
    anyhow::ensure!(!results.is_empty(), "no load's name contains {:?}", arguments.filter);
    if let Some(path) = arguments.chart {
        std::fs::write(path, chart::svg(&results)?)?;
    }
    Ok(())
}

fn print(name: &str, scores: &[Score]) {
    println!("\n{name}\n{:32}  useful  served  median ms  p99 ms  a loss is known in ms", "");
    let millis = |seconds: Option<f64>| seconds.map_or("-".to_owned(), |seconds| format!("{:.0}", 1e3 * seconds));
    for (server, score) in SERVERS.iter().zip(scores) {
        let [median, p99, told] = [score.median, score.p99, score.told_after].map(millis);
        println!("  {:30}{:8.2}{:8.2}{median:>11}{p99:>8}{told:>23}", server.name, score.useful, score.served);
    }
}

//! A real axum service under `watch`: incidents, a long stretch of health, and the costs. `docs/watch.md` has the method.
//!
//! ```sh
//! cargo bench --features tokio --bench watch -- incidents
//! cargo bench --features tokio --bench watch -- quiet --seconds 600
//! cargo bench --features tokio --bench watch -- costs
//! ```

#[cfg(target_os = "linux")]
mod costs;
mod incidents;
mod service;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, Subcommand};

use service::{Load, Service};

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    part: Part,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true, global = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Part {
    /// Stage each incident in a process of its own, and time how long it takes to be named.
    Incidents {
        /// Only this one, in this process.
        only: Option<String>,
    },
    /// Keep a healthy service busy, and fail if it gets a finding.
    Quiet {
        #[arg(long, default_value_t = 600)]
        seconds: u64,
    },
    /// What watching takes from a service that is at rest, and from one that is saturated.
    #[cfg(target_os = "linux")]
    Costs {
        #[arg(long, default_value_t = 40)]
        rounds: usize,
    },
}

fn main() -> Result<()> {
    match Arguments::parse().part {
        Part::Incidents { only: Some(name) } => incidents::stage(&name),
        Part::Incidents { only: None } => incidents::stage_each(),
        Part::Quiet { seconds } => quiet(Duration::from_secs(seconds)),
        #[cfg(target_os = "linux")]
        Part::Costs { rounds } => costs::measure(rounds),
    }
}

fn quiet(time: Duration) -> Result<()> {
    let service = Service::start()?;
    let (watches, start) = (service.watch(false)?, Instant::now());
    let load = Load::start(&service, &service::HEALTHY, 12, Duration::from_millis(5));
    std::thread::sleep(time);
    let episodes = Vec::from_iter(watches.iter().flat_map(|watch| watch.episodes()));
    println!("{} requests in {:.0?}, and {} episodes", load.stop(), start.elapsed(), episodes.len());
    episodes.iter().flat_map(|episode| &episode.findings).for_each(|finding| println!("{finding}"));
    ensure!(episodes.is_empty(), "a healthy service had a finding");
    Ok(())
}

//! The `glasspool` command. This is no part of the library's API.

mod address;
mod client;
mod output;
mod report;
mod set;
mod status;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

use self::client::Client;

/// The exit codes, beside 0.
const HAS_FINDINGS: u8 = 1;
const FAILED: u8 = 2;

/// Reads what a service's thread pools are doing, or were doing when it died.
///
/// A service's token is taken from the variable GLASSPOOL_TOKEN.
///
/// Up to 128 addresses are asked at a time, over HTTP or HTTPS, with no proxy. Redirects are not followed. There is
/// colour only on a terminal, unless NO_COLOR is set.
#[derive(Parser)]
#[command(name = "glasspool", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Print JSON: causes and replicas for status; episodes, changes and notes for report; the change for set
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show what is wrong now. Exits with 0 if all is well, 1 with findings, and 2 if an address cannot be read
    ///
    /// Replicas have the same cause if a pool's first finding has the same code, first culprit and commonest stack.
    Status {
        /// HOST, HOST:PORT, PORT, or the URL of a live page
        #[arg(value_name = "URL", default_value = "localhost")]
        addresses: Vec<String>,
        #[command(flatten)]
        network: Network,
    },
    /// Show the episodes and changes in a folder that `record_to` has written
    Report {
        folder: PathBuf,
        /// Print this many of the latest episodes whole, and the rest briefly
        #[arg(long, value_name = "COUNT", default_value_t = 10)]
        whole: usize,
    },
    /// Change a pool's settings until its process ends: all of them, or none
    Set {
        /// HOST, HOST:PORT, PORT, or the URL of a live page
        #[arg(value_name = "URL")]
        address: String,
        pool: String,
        /// Such as max_threads=9, keep_alive=30s or limit_running.resize=2
        #[arg(value_name = "KEY=VALUE", required = true)]
        settings: Vec<String>,
        #[command(flatten)]
        network: Network,
    },
}

#[derive(Args)]
struct Network {
    /// How long to wait for an answer: seconds, or a duration such as 500ms
    #[arg(long, default_value = "5s", value_parser = timeout)]
    timeout: Duration,
}

/// A bare number is seconds, as for curl.
fn timeout(text: &str) -> Result<Duration, String> {
    let duration = match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    let is_sensible = |duration: &Duration| (Duration::from_millis(1)..=Duration::from_secs(3600)).contains(duration);
    duration.filter(is_sensible).ok_or_else(|| "expected a duration from 1ms to 1h, such as 5s".into())
}

/// Runs the command that the process's arguments give.
pub fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    let run = || match command {
        Command::Status { addresses, network } => status::run(&Client::new(network.timeout)?, &addresses, json),
        Command::Report { folder, whole } => report::run(&folder, whole, json).map(|()| 0),
        Command::Set { address, pool, settings, network } => {
            set::run(&Client::new(network.timeout)?, &address, &pool, &settings, json).map(|()| 0)
        }
    };
    ExitCode::from(run().inspect_err(|error| output::error(error)).unwrap_or(FAILED))
}

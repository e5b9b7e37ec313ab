//! Keeps a live pool's settings in step with a TOML file. A bad file changes nothing.
//!
//! ```text
//! cargo run --features serde --example reload -- examples/reload/pool.toml
//! ```

mod settings;

use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use glasspool::{EventKind, ThreadPool};
use settings::SettingsFile;

const POLL_EVERY: Duration = Duration::from_millis(500);

/// Keeps a live pool's settings in step with a TOML file.
#[derive(Parser)]
struct Args {
    /// The settings, such as examples/reload/pool.toml.
    file: PathBuf,
    /// Print the settings and exit.
    #[arg(long)]
    check: bool,
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let (mut file, config) = SettingsFile::open(args.file)?;
    let pool = ThreadPool::builder("reloaded")
        .config(config)
        .observer(|event| {
            if let EventKind::Reconfigured { .. } = event.kind() {
                println!("{event}");
            }
        })
        .build()?;
    print!("{}", toml::to_string(&pool.config())?);
    if args.check {
        return Ok(());
    }

    println!("\nEdit the file to change the pool. Ctrl-C stops.");
    loop {
        std::thread::sleep(POLL_EVERY);
        if let Err(error) = file.poll(&pool) {
            eprintln!("{error:#}");
        }
    }
}

//! Backs up a SQLite database every night, until Ctrl-C.
//!
//! ```text
//! cargo run --example nightly --features cron -- notes.db
//! cargo run --example nightly --features cron -- notes.db --at '*/5 * * * * *'
//! ```

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Parser;
use glasspool::ScheduledPool;
use rusqlite::{Connection, OpenFlags};

#[derive(Parser)]
struct Arguments {
    /// The backup is put beside it, with `.backup` added to its name.
    database: PathBuf,
    /// When, as a cron expression.
    #[arg(long, default_value = "5 3 * * *")]
    at: String,
    /// Whose clocks that is by.
    #[arg(long, default_value = "Europe/Berlin")]
    time_zone: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Arguments { database, at, time_zone } = Arguments::parse();
    let jobs = ScheduledPool::builder("jobs", 1).build()?;
    let backup = jobs.task("backup").fallible().schedule_cron(&at, &time_zone, move || {
        back_up(&database).inspect_err(|error| eprintln!("the backup failed: {error}"))
    })?;
    println!("the first backup is in {:.0?}", backup.next_run_in().unwrap_or_default());

    tokio::signal::ctrl_c().await?;
    jobs.shutdown_gracefully(Duration::from_secs(30)).await?;
    println!("{} backups succeeded, and {} failed", jobs.stats().succeeded, jobs.stats().failed);
    Ok(())
}

/// The last backup stays until the new one is whole.
fn back_up(database: &Path) -> anyhow::Result<()> {
    let backup = PathBuf::from(format!("{}.backup", database.display()));
    let partial = tempfile::NamedTempFile::new_in(database.with_file_name("."))?;
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    connection.execute("VACUUM INTO ?", [partial.path().to_string_lossy()])?;
    partial.persist(backup)?;
    Ok(())
}

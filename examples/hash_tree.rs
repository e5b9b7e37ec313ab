//! Prints the SHA-256 of every file under a directory. Its memory does not grow with the number or size of the files.
//!
//! ```text
//! cargo run --release --example hash_tree -- src
//! ```

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Parser;
use glasspool::ThreadPool;
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

#[derive(Parser)]
struct Arguments {
    /// Symbolic links under it are not followed.
    directory: PathBuf,
}

fn main() -> anyhow::Result<()> {
    let walk = WalkDir::new(Arguments::parse().directory).into_iter();
    let files = walk.filter(|entry| entry.as_ref().map_or(true, |entry| entry.file_type().is_file()));

    let pool = ThreadPool::builder("files").expect_backlog(true).build()?;
    for line in pool.task("hash").fallible().map(files, |file| hash(file?.path())) {
        match line? {
            Ok(line) => writeln!(io::stdout(), "{line}")?,
            Err(error) => eprintln!("{error:#}"),
        }
    }

    let failed = pool.stats().failed;
    anyhow::ensure!(failed == 0, "{failed} could not be read");
    Ok(())
}

fn hash(path: &Path) -> anyhow::Result<String> {
    let mut hasher = Sha256::new();
    File::open(path)
        .and_then(|mut file| io::copy(&mut file, &mut hasher))
        .with_context(|| path.display().to_string())?;
    Ok(format!("{:x}  {}", hasher.finalize(), path.display()))
}

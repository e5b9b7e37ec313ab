//! A TOML file that a live pool follows.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use glasspool::{Config, ThreadPool};

/// The file's text, or why it could not be read.
type Reading = Result<String, String>;

pub struct SettingsFile {
    path: PathBuf,
    last_seen: Reading,
    /// The last reading that was applied or refused.
    last_handled: Reading,
}

impl SettingsFile {
    /// Reads the settings to start with.
    pub fn open(path: PathBuf) -> anyhow::Result<(Self, Config)> {
        let reading = read(&path);
        let config = parse(&reading).with_context(|| format!("cannot use {}", path.display()))?;
        Ok((Self { path, last_seen: reading.clone(), last_handled: reading }, config))
    }

    /// Applies a change to `pool`, or says once why it cannot, and changes nothing.
    ///
    /// A change counts when two polls in a row have seen it: half of a file can be valid TOML too.
    pub fn poll(&mut self, pool: &ThreadPool) -> anyhow::Result<()> {
        let previous = std::mem::replace(&mut self.last_seen, read(&self.path));
        if self.last_seen != previous || self.last_seen == self.last_handled {
            return Ok(());
        }
        self.last_handled = previous;
        parse(&self.last_handled)
            .and_then(|new| Ok(pool.reconfigure(|config| *config = new)?))
            .with_context(|| format!("{} was not applied", self.path.display()))
    }
}

fn read(path: &Path) -> Reading {
    std::fs::read_to_string(path).map_err(|error| error.to_string())
}

fn parse(reading: &Reading) -> anyhow::Result<Config> {
    let text = reading.clone().map_err(anyhow::Error::msg)?;
    // An empty file is more likely an accident than a wish for every default.
    ensure!(!text.parse::<toml::Table>()?.is_empty(), "it has no settings: give at least one, such as max_threads");
    Ok(toml::from_str(&text)?)
}

//! `glasspool report`.

use std::path::Path;

use serde::Serialize;

use super::output;
use crate::record::model::{Change, Contents, Point, RecordedEpisode};
use crate::record::read_all;
use crate::text::{self, Tone, plural};

#[derive(Serialize)]
struct Json<'a> {
    episodes: Vec<WithHistory<'a>>,
    changes: &'a [Change],
    notes: &'a [String],
}

#[derive(Serialize)]
struct WithHistory<'a> {
    #[serde(flatten)]
    episode: &'a RecordedEpisode,
    history: &'a [Point],
}

/// The latest comes last, where a terminal shows it.
pub(super) fn run(folder: &Path, whole: usize, json: bool) -> Result<(), String> {
    let (Contents { episodes, changes }, notes) =
        read_all(folder).map_err(|error| format!("cannot read the folder {folder:?}: {error}"))?;
    if json {
        let episodes = episodes.iter().map(|episode| WithHistory { episode, history: &episode.history }).collect();
        return output::print_json(&Json { episodes, changes: &changes, notes: &notes });
    }
    let mut page = output::page();
    let (total, changed) = (plural(episodes.len(), "episode"), plural(changes.len(), "change"));
    page.heading(&format!("{} has {total} and {changed} of settings", folder.display()));
    notes.iter().for_each(|note| page.line(Tone::Warning, 2, note));
    text::section(&mut page, "Settings changed", &changes, usize::MAX, text::change);
    let (older, latest) = episodes.split_at(episodes.len().saturating_sub(whole));
    text::section(&mut page, "Episodes in brief", older, usize::MAX, text::recorded_briefly);
    for (place, episode) in latest.iter().enumerate() {
        page.heading(&format!("Episode {} of {}", older.len() + place + 1, episodes.len()));
        text::recorded_whole(&mut page, episode);
    }
    output::print(page)
}

//! Findings, episodes and pools as text for a terminal: `/pools.txt`, and what the command prints.
//!
//! It works from JSON that has been read back, which may be another release's, or not to be trusted.

mod episode;
mod finding;
mod overview;
mod page;
mod report;
mod words;

pub(crate) use overview::overview;
pub(crate) use page::Page;
#[cfg(feature = "cli")]
pub(crate) use {
    episode::{change, recorded_briefly, recorded_whole},
    finding::finding,
    overview::section,
    page::{Tone, is_control},
    report::{Report, Source},
    words::{plural, span},
};

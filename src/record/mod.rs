//! The record: episodes and changes of settings in a folder, where they outlive the process.
//!
//! From the bottom: [`model`] and [`format`] say what is stored, [`survey`] reads a folder, [`folder`] and [`writer`]
//! write to it, and [`recorder`] does that on a thread of its own.

mod convert;
mod folder;
mod format;
mod identity;
pub(crate) mod model;
mod name;
mod recorder;
mod survey;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use identity::this_process;
#[cfg(any(feature = "cli", feature = "http"))]
pub(crate) use name::utc;
pub(crate) use recorder::{Recorder, is_behind};
#[cfg(feature = "cli")]
pub(crate) use survey::read_all;
pub(crate) use writer::{EpisodeUpdate, Update};

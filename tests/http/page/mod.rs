//! `/pools` in a real browser. `live` shows it real pools, and the rest a canned report.

mod access;
mod canned;
mod connection;
mod figures;
mod live;
mod past;
mod phone;
mod processes;
mod sharing;
mod stacks;

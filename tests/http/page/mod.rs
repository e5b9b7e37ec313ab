//! `/pools` in a real browser. `live` shows it real pools, and most of the rest a canned report.

mod access;
mod canned;
mod changes;
mod connection;
mod executors;
mod figures;
mod live;
mod overload;
mod past;
mod phone;
mod processes;
mod sharing;
mod stacks;

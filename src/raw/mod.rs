//! All of the crate's unsafe code, behind safe faces: task storage, and a few calls to the OS.
#![allow(unsafe_code)]

mod job;
#[cfg_attr(all(target_os = "linux", not(any(glasspool_loom, glasspool_shuttle))), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(any(glasspool_loom, glasspool_shuttle)))), path = "elsewhere.rs")]
mod os;

pub(crate) use job::Job;
pub use job::Runnable;
pub(crate) use os::{ThreadProbe, sharpen_this_threads_timers};

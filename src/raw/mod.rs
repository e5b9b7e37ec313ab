//! All of the crate's unsafe code, behind safe faces: task storage, and a few calls to the OS.
#![allow(unsafe_code)]

mod closure;
mod erased;
#[cfg_attr(all(target_os = "linux", not(any(glasspool_loom, glasspool_shuttle))), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(any(glasspool_loom, glasspool_shuttle)))), path = "elsewhere.rs")]
mod os;
mod slot;

pub(crate) use closure::Closure;
pub use closure::Runnable;
pub(crate) use erased::Erased;
pub(crate) use os::{PreciseTimers, ThreadProbe, memory_maps_left, set_thread_name};

//! All of the crate's unsafe code, behind safe faces: task storage, a lock, and a few calls to the OS.
#![allow(unsafe_code)]

mod activity;
#[cfg(all(target_os = "linux", not(any(glasspool_loom, glasspool_shuttle))))]
mod cgroup;
mod closure;
#[cfg(all(target_os = "linux", target_pointer_width = "64", not(any(glasspool_loom, glasspool_shuttle))))]
mod descriptor;
mod erased;
mod exit;
mod fork;
mod lender;
#[cfg(not(any(glasspool_loom, glasspool_shuttle)))]
mod lock;
#[cfg_attr(all(target_os = "linux", not(any(glasspool_loom, glasspool_shuttle))), path = "linux.rs")]
#[cfg_attr(not(all(target_os = "linux", not(any(glasspool_loom, glasspool_shuttle)))), path = "elsewhere.rs")]
mod os;
mod placement;
mod prefetch;
#[cfg(all(
    feature = "stacks",
    target_os = "linux",
    target_arch = "x86_64",
    target_pointer_width = "64",
    not(any(glasspool_loom, glasspool_shuttle))
))]
mod sampler;
mod slot;
#[cfg(all(target_os = "linux", target_pointer_width = "64", not(any(glasspool_loom, glasspool_shuttle))))]
mod syscall;

pub(crate) use activity::{Activity, Call, Cores, FutexKind, Io, Quota, Target, Timeout};
pub(crate) use closure::Closure;
pub use closure::Runnable;
pub(crate) use erased::Erased;
pub(crate) use exit::at_exit;
pub(crate) use fork::{Process, ProcessLock};
pub(crate) use lender::{Lender, Loan, Recall};
#[cfg(not(any(glasspool_loom, glasspool_shuttle)))]
pub(crate) use lock::{LightGuard, LightMutex};
pub(crate) use os::{
    PreciseTimers, ThreadProbe, activity, cpu_quota, cpus_of, memory_maps_left, set_thread_name, threads,
};
pub(crate) use placement::{priority_shortfall, restore_affinity, restore_priority};
pub(crate) use prefetch::{prefetch_for_reading, prefetch_for_writing};
#[cfg(all(
    feature = "stacks",
    target_os = "linux",
    target_arch = "x86_64",
    target_pointer_width = "64",
    not(any(glasspool_loom, glasspool_shuttle))
))]
pub(crate) use {
    sampler::{Sample, sample},
    syscall::Stop,
};

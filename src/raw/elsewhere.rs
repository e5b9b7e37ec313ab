//! The stand-ins for other systems, where one thread cannot ask about another.

use std::time::Duration;

use super::{Activity, Quota};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ThreadProbe {}

impl ThreadProbe {
    pub(crate) const SUPPORTED: bool = false;

    pub(crate) fn of_this_thread() -> Option<Self> {
        None
    }

    pub(crate) fn name(self) -> Option<String> {
        match self {}
    }

    pub(crate) fn cpu_time(self) -> Option<Duration> {
        match self {}
    }

    pub(crate) fn wants_cpu(self) -> Option<bool> {
        match self {}
    }

    pub(crate) fn id(self) -> u32 {
        match self {}
    }
}

pub(crate) struct PreciseTimers;

impl PreciseTimers {
    pub(crate) fn begin() -> Self {
        Self
    }
}

pub(crate) fn set_thread_name(_: &str) {}

pub(crate) fn memory_maps_left() -> Option<usize> {
    None
}

pub(crate) fn threads() -> Vec<ThreadProbe> {
    Vec::new()
}

pub(crate) fn activity(thread: ThreadProbe) -> Option<Activity> {
    match thread {}
}

pub(crate) fn cpus_of(_: impl Iterator<Item = ThreadProbe>) -> Option<usize> {
    None
}

pub(crate) fn cpu_quota() -> Option<Quota> {
    None
}

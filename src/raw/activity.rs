//! What the OS can tell about a thread and its CPUs, as plain data.
#![cfg_attr(
    any(not(target_os = "linux"), not(target_pointer_width = "64"), glasspool_loom, glasspool_shuttle),
    allow(dead_code, reason = "only Linux tells")
)]

use std::sync::Arc;
use std::time::Duration;

/// What a thread is doing at one instant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Activity {
    /// On a core, or waiting for one.
    Runnable,
    /// Asleep, and the OS says no more.
    Blocked,
    /// In a sleep for a set time.
    Sleeping,
    /// At a lock, a condition variable or a channel.
    Futex {
        address: u64,
        has_timeout: bool,
    },
    /// Waiting for any of several descriptors.
    Polling,
    /// Waiting for a child process.
    Child,
    Io(Arc<Io>),
}

/// A call that waits on one descriptor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Io {
    pub(crate) call: Call,
    pub(crate) target: Target,
    pub(crate) timeout: Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Call {
    Read,
    Write,
    Connect,
    Accept,
    Sync,
    Lock,
}

/// What a descriptor stands for. The texts are of bounded length.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// The address at the other end of a socket.
    Peer(String),
    /// A socket whose other end has no name.
    Socket,
    Pipe,
    File(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timeout {
    Unknown,
    Never,
    After(Duration),
}

/// The CPU that some threads may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cores {
    /// How many CPUs they may run on.
    pub(crate) count: usize,
    /// The cgroup's limit, in cores.
    pub(crate) quota: Option<f64>,
    /// Whether the kernel has lately held the cgroup back for reaching it.
    pub(crate) is_throttled: bool,
}

impl Cores {
    pub(crate) fn available(self) -> f64 {
        self.quota.unwrap_or(f64::INFINITY).min(self.count as f64)
    }
}

/// A cgroup's limit on CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Quota {
    pub(crate) cores: f64,
    /// In how many periods it has been reached.
    pub(crate) throttled: u64,
}

//! What the OS can tell about a thread and its CPUs, as plain data.
#![cfg_attr(
    any(not(target_os = "linux"), not(target_pointer_width = "64"), glasspool_loom, glasspool_shuttle),
    allow(dead_code, reason = "only Linux tells")
)]

use std::sync::Arc;
use std::time::Duration;

/// What a thread is doing at one instant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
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
        kind: FutexKind,
        timeout: Timeout,
    },
    /// Waiting for any of several descriptors. `peers` are the first few of their sockets' peers, sorted.
    Polling {
        peers: Arc<[String]>,
        timeout: Timeout,
    },
    /// Waiting for a child process to exit.
    Child {
        program: Option<Arc<str>>,
    },
    Io(Arc<Io>),
}

/// What the arguments of a futex call say of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum FutexKind {
    /// std's `Mutex` or `RwLock`, or a pthread mutex. An untimed wait on a `Condvar` that has been notified exactly
    /// twice looks the same, and only the stack tells them apart.
    Lock,
    /// `thread::park`, as under std's channels and most `block_on`s.
    Park,
    /// A condition variable, any of `parking_lot`'s types, or something else.
    Other,
}

/// A call that waits on one file, pipe or peer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Io {
    pub(crate) call: Call,
    pub(crate) target: Target,
    pub(crate) timeout: Timeout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Call {
    Read,
    Write,
    /// Waiting to read or to write, and the OS does not say which.
    Poll,
    Connect,
    Accept,
    /// Opening a path, or asking about it.
    LookUp,
    Sync,
    Lock,
}

/// What a descriptor stands for. The texts are of bounded length.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Target {
    /// The address at the other end of a socket.
    Peer(String),
    /// A socket whose other end has no name.
    Socket,
    Pipe,
    /// A pipe to a child process, by the name of its program. Its arguments may hold secrets, and are never read.
    Child(String),
    File(String),
    Stdout,
    Stderr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Timeout {
    /// The call has none, but another thread may keep one for it, as an async runtime's timer does.
    Unknown,
    Never,
    /// The call has one, of a length that is not known or is only the next step of a timer wheel.
    Set,
    After(Duration),
}

/// The CPU that some threads may use.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Serialize, serde::Deserialize))]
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

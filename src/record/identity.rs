//! What tells this process from the one before a restart, and from its replicas.

use std::hash::{BuildHasher, RandomState};
use std::time::{Instant, SystemTime};

use super::model::{self, Process};
use crate::raw::{self, ProcessLock};

#[derive(Clone)]
pub(crate) struct Identity {
    pub(crate) process: Process,
    #[cfg_attr(not(feature = "http"), allow(dead_code, reason = "only the routes show the uptime"))]
    pub(crate) started: Instant,
    of: raw::Process,
}

/// The first call fixes the start time, and making a registry calls it. A forked child gets its own.
pub(crate) fn this_process() -> Identity {
    static IDENTITY: ProcessLock<Option<Identity>> = ProcessLock::new(None);
    let (mut known, of) = (IDENTITY.lock(), raw::Process::current());
    known.take_if(|known| known.of != of);
    let new = || {
        let host = gethostname::gethostname().to_string_lossy().into_owned();
        let process = Process { id: random_id(), pid: std::process::id(), host, start: model::time(SystemTime::now()) };
        Identity { process, started: Instant::now(), of }
    };
    known.get_or_insert_with(new).clone()
}

/// Sixteen hexadecimal digits. A forked child has its parent's random keys, so its pid and the time go in too.
pub(super) fn random_id() -> String {
    format!("{:016x}", RandomState::new().hash_one((std::process::id(), SystemTime::now())))
}

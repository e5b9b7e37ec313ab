//! Putting threads on chosen cores.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use std::{io, mem, thread};

use crate::rounds::nanos_each;

/// How long a cache line takes to pass between the first core and the last. `None` with one core.
///
/// A hypervisor changes this as it moves the cores about, and every pool's time changes with it.
pub fn line_transfer_nanos() -> Option<f64> {
    const TRANSFERS: u64 = 4_000;
    let [first, .., last] = allowed_cores()[..] else { return None };
    let turn = AtomicU64::new(0);
    let take_turns = |core, first_turn| {
        pin_to(&[core]);
        let pass = |own| {
            while turn.load(Relaxed) != own {}
            turn.store(own + 1, Relaxed);
        };
        // The first turn waits for the other thread to start.
        pass(first_turn);
        let start = Instant::now();
        (first_turn + 2..=first_turn + TRANSFERS).step_by(2).for_each(pass);
        nanos_each(start, TRANSFERS)[0]
    };
    thread::scope(|scope| {
        scope.spawn(|| take_turns(first, 0));
        scope.spawn(|| take_turns(last, 1)).join().ok()
    })
}

pub fn allowed_cores() -> Vec<usize> {
    // SAFETY: all zeros is an empty set, the call is given the set's size, and each index is within the set.
    unsafe {
        let mut set = mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0, "{}", io::Error::last_os_error());
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// Confines this thread, and those that it starts from now on.
pub fn pin_to(cores: &[usize]) {
    // SAFETY: all zeros is an empty set, the call is given the set's size, and each index came from such a set.
    unsafe {
        let mut set = mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
        assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0, "{}", io::Error::last_os_error());
    }
}

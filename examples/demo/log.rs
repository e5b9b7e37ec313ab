//! Printing a pool's lifecycle events.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use glasspool::{Event, EventKind, Outcome, StartFailure};

/// An event that comes in storms is printed at most this often.
const QUIET: Duration = Duration::from_secs(2);

pub fn observer() -> impl Fn(&Event) + Send + Sync {
    let last_printed = Mutex::new(HashMap::new());
    move |event| match event.kind() {
        EventKind::TaskAccepted { .. }
        | EventKind::TaskStarted { .. }
        | EventKind::TaskFinished { outcome: Outcome::Succeeded, .. }
        // The rejection or the exit that follows says it all.
        | EventKind::WorkerStartFailed { reason: StartFailure::Limit, .. }
        | EventKind::WorkerIdleTimeout { .. } => {}
        kind @ (EventKind::TaskRejected { .. } | EventKind::TaskFinished { .. } | EventKind::WorkerStartFailed { .. }) => {
            let mut last_printed = last_printed.lock().unwrap();
            if last_printed.get(&discriminant(kind)).is_none_or(|last: &Instant| last.elapsed() >= QUIET) {
                last_printed.insert(discriminant(kind), Instant::now());
                println!("{event}");
            }
        }
        _ => println!("{event}"),
    }
}

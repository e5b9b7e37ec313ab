//! A watch's thread, which sends its pings.
//!
//! Handing over a ping runs the host's code, and may block, panic or start a thread. So the monitor does not do it.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::callback::catch;
use crate::label::ExecutorKind;
use crate::monitor::executor::{Executor, Ticket};
use crate::raw;

const GAP: Duration = Duration::from_secs(1);
/// While the monitor is wary. It is no round number, so as not to keep step with the host's timers.
const SHORT_GAP: Duration = Duration::from_millis(230);
/// The caller waits this long at most for the first pings to be sent, so that they come before whatever it spawns next.
const FIRST_PINGS: Duration = Duration::from_millis(100);
/// An executor whose known threads have retired may be full and not gone, so it gets this many pings: about five seconds.
const DROPS_UNTIL_ENDED: u32 = 20;

/// Dropping it ends its executor's watch.
pub(super) struct Target {
    pub(super) executor: Arc<Executor>,
    pub(super) send: Box<dyn FnMut(Ticket) + Send>,
}

impl Target {
    /// False if the watch is over.
    fn ping(&mut self) -> bool {
        let (pings, is_tokio) = (&self.executor.pings, self.executor.kind != ExecutorKind::Other);
        if self.executor.has_ended() {
            return false;
        }
        if pings.begin().is_some_and(|ticket| catch(|| (self.send)(ticket)).is_err()) {
            // Tokio panics if the OS refuses its blocking pool a thread, and may get one later.
            pings.forgive();
            return is_tokio;
        }
        // Tokio drops a task only once it has shut down.
        let dropped = pings.dropped_in_a_row();
        // Any other that has dropped every ping from the first may be full as well as gone, and is tried for good.
        let is_gone = || dropped >= DROPS_UNTIL_ENDED && pings.threads_met() > 0 && pings.seems_ended();
        if is_tokio { dropped == 0 } else { !is_gone() }
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.executor.end();
    }
}

/// The watch is over as soon as that of any of `targets` is.
pub(super) fn start(mut targets: Vec<Target>) -> io::Result<Thread> {
    let (report, first_sent) = mpsc::channel();
    let run = move || {
        let mut is_on = targets.iter_mut().all(Target::ping);
        _ = report.send(());
        // Only now, since the first ping may have started an executor's threads, and those would have inherited the name.
        raw::set_thread_name("glasspool-ping");
        let mut all_sent_at = Instant::now();
        while is_on {
            let is_hurried = targets[0].executor.wants_more_pings();
            thread::park_timeout(GAP.saturating_sub(all_sent_at.elapsed()).min(if is_hurried {
                SHORT_GAP
            } else {
                GAP
            }));
            let count = if all_sent_at.elapsed() >= GAP { targets.len() } else { 1 };
            all_sent_at = if all_sent_at.elapsed() >= GAP { Instant::now() } else { all_sent_at };
            is_on = targets[..count].iter_mut().all(Target::ping);
        }
    };
    let thread = thread::Builder::new().spawn(run)?;
    _ = first_sent.recv_timeout(FIRST_PINGS);
    Ok(thread.thread().clone())
}

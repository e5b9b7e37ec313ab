//! Getting the last word out: a process that stops has episodes open, and lines that wait for the log and the disk.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::post::Post;
use crate::raw::{ProcessLock, at_exit};
use crate::{callback, log};

/// The disk or the subscriber may be the very thing that hangs.
const LONGEST_WAIT: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(1);

/// Every listener of the process, by its address. `None` until the handler is installed.
static POSTS: ProcessLock<Option<HashMap<usize, Weak<Post>>>> = ProcessLock::new(None);

/// The first call comes before any pool has a thread, so this handler runs after the one that waits for the pools' tasks.
pub(super) fn note(post: &Arc<Post>) {
    let install = || {
        at_exit(on_exit);
        HashMap::new()
    };
    POSTS.lock().get_or_insert_with(install).insert(Arc::as_ptr(post).addr(), Arc::downgrade(post));
}

pub(super) fn forget(post: &Post) {
    POSTS.lock().as_mut().map(|posts| posts.remove(&std::ptr::from_ref(post).addr()));
}

extern "C" fn on_exit() {
    _ = callback::catch(|| wind_up(|_| true));
}

/// Ends the open episodes of the `chosen`, and waits a moment for the log and the records to catch up.
pub(super) fn wind_up(chosen: impl Fn(&Post) -> bool) {
    let posts = Vec::from_iter(POSTS.lock().iter().flatten().filter_map(|(_, post)| post.upgrade()));
    posts.iter().filter(|post| chosen(post)).for_each(|post| post.end_early());
    let start = Instant::now();
    while (is_recording() || log::is_behind()) && start.elapsed() < LONGEST_WAIT {
        std::thread::sleep(POLL);
    }
}

fn is_recording() -> bool {
    #[cfg(feature = "serde")]
    return crate::record::is_behind();
    #[cfg(not(feature = "serde"))]
    false
}

//! Many waits at once, on threads that last only as long as they do.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// `each` of every item, in their order, on up to `at_once` threads. The caller's is one, and the rest get `name`.
pub(crate) fn map<A: Sync, B: Send + Sync>(
    name: &str,
    at_once: usize,
    items: &[A],
    each: impl Fn(&A) -> B + Sync,
) -> Vec<B> {
    let (results, next) = (Vec::from_iter(items.iter().map(|_| OnceLock::new())), AtomicUsize::new(0));
    let work = || {
        while let Some((item, result)) = items.iter().zip(&results).nth(next.fetch_add(1, Relaxed)) {
            result.get_or_init(|| each(item));
        }
    };
    thread::scope(|scope| {
        for _ in (1..items.len().min(at_once)).take_while(|_| next.load(Relaxed) < items.len()) {
            // If the OS refuses a thread, the others do its share.
            _ = thread::Builder::new().name(name.into()).spawn_scoped(scope, work);
        }
        work();
    });
    results.into_iter().map(|result| result.into_inner().expect("each item has been taken")).collect()
}

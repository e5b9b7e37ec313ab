//! The rules of `queue::lane`, for entries that move from the fifo to the front.

use std::panic::Location;
use std::sync::Arc;

use super::{check, race};
use crate::engine::admission::Capacity;
use crate::models::support::*;
use crate::queue::TaskQueue;
use crate::raw::Closure;
use crate::task::{Body, Entry, NameId, Permit, Priority};

fn queue_of<const N: usize>() -> (Arc<TaskQueue>, [Permit; N]) {
    let (queue, capacity) = (TaskQueue::default(), Capacity::default());
    let permits = [(); N].map(|()| capacity.take_unlimited());
    for permit in permits {
        let body = Body::Plain(Closure::from_fn(|| ()));
        let mut entry = Entry::new(body, Location::caller(), NameId::UNNAMED, Priority::Normal);
        entry.tag.set_permit(permit);
        queue.push(entry);
    }
    (Arc::new(queue), permits)
}

#[test]
fn a_peek_never_changes_the_order() {
    check(4, || {
        let (queue, permits) = queue_of::<3>();
        race(|| {
            spawn_with(&queue, |queue| _ = queue.peek(2, |_| ()));
            // A pop may miss, and then a worker would try again.
            let popped = std::iter::repeat_with(|| queue.pop()).flatten().take(permits.len());
            assert_eq!(popped.map(|entry| entry.tag.permit()).collect::<Vec<_>>(), permits);
        });
    });
}

#[test]
fn an_entry_on_its_way_to_the_front_is_never_missed() {
    check(4, || {
        let (queue, _) = queue_of::<1>();
        race(|| {
            spawn_with(&queue, |queue| _ = queue.peek(1, |_| ()));
            assert!(!queue.is_empty());
        });
    });
}

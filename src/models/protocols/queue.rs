//! The rules of `queue::fifo` and `queue::lane`, for entries that move towards the head and to the front.

use std::panic::Location;
use std::sync::Arc;

use super::{check, race};
use crate::engine::admission::Capacity;
use crate::models::support::*;
use crate::queue::{TaskQueue, Visit};
use crate::raw::Closure;
use crate::task::{Body, Entry, NameId, Permit, Priority};

fn entry(priority: Priority) -> Entry {
    Entry::new(Body::Plain(Closure::from_fn(|| ())), Location::caller(), NameId::UNNAMED, priority)
}

fn entry_with(permit: Permit) -> Entry {
    let mut entry = entry(Priority::Normal);
    entry.tag.set_permit(permit);
    entry
}

fn queue_of<const N: usize>() -> (Arc<TaskQueue>, [Permit; N]) {
    let (queue, capacity) = (TaskQueue::default(), Capacity::default());
    let permits = [(); N].map(|()| capacity.take_unlimited());
    permits.iter().for_each(|&permit| queue.push(entry_with(permit)));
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

#[test]
fn the_first_entry_of_another_priority_is_never_missed() {
    check(4, || {
        let (queue, _) = queue_of::<0>();
        race(|| {
            spawn_with(&queue, |queue| queue.push(entry(Priority::High)));
            queue.push(entry(Priority::Low));
            assert!(!queue.is_empty());
        });
    });
}

#[test]
fn an_entry_goes_to_a_scan_or_to_a_worker_and_never_to_both() {
    check(4, || {
        let (queue, permits) = queue_of::<3>();
        let mut taken = race(|| {
            let evicter = spawn_with(&queue, move |queue| {
                let judge =
                    |entry: &Entry| if entry.tag.permit() == permits[1] { Visit::Remove } else { Visit::Continue };
                queue.scan(Priority::Normal as usize, None, judge)
            });
            // A pop may miss, and then a worker would try again.
            let first = std::iter::repeat_with(|| queue.pop()).flatten().next();
            Vec::from_iter(first.into_iter().chain(evicter.join()))
        });
        taken.extend(std::iter::from_fn(|| queue.pop()));
        assert_eq!(Vec::from_iter(taken.iter().map(|entry| entry.tag.permit())), permits);
    });
}

#[test]
fn entries_keep_their_order_across_chunks() {
    check(3, || {
        let (queue, [first, second]) = queue_of::<2>();
        race(|| {
            spawn_with(&queue, move |queue| queue.push(entry_with(second.next())));
            assert_eq!(queue.pop().map(|entry| entry.tag.permit()), Some(first));
        });
    });
}

#[test]
fn an_entry_on_its_way_to_the_head_is_never_missed() {
    check(3, || {
        let (queue, _) = queue_of::<2>();
        race(|| {
            spawn_with(&queue, |queue| _ = queue.pop());
            assert!(!queue.is_empty());
        });
    });
}

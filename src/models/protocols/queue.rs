//! The rules of `queue`, for entries that move from the inbox to the shelf.

use std::panic::Location;
use std::sync::Arc;

use super::{check, race};
use crate::models::support::*;
use crate::queue::{Gate, TaskQueue};
use crate::raw::Closure;
use crate::task::{Body, Entry, NameId, Permit, Priority};

fn queue_of<const N: usize>() -> (Arc<TaskQueue>, [Permit; N]) {
    let (queue, gate) = (TaskQueue::default(), Gate::default());
    let tickets = [(); N].map(|()| gate.take_unlimited());
    for ticket in tickets {
        let body = Body::Plain(Closure::from_fn(|| ()));
        let mut entry = Entry::new(body, Location::caller(), NameId::UNNAMED, Priority::Normal);
        entry.set_ticket(ticket);
        queue.push(entry);
    }
    (Arc::new(queue), tickets)
}

#[test]
fn a_peek_never_changes_the_order() {
    check(4, || {
        let (queue, tickets) = queue_of::<3>();
        race(|| {
            spawn_with(&queue, |queue| _ = queue.peek(2, |_| ()));
            // A pop may miss, and then a worker would try again.
            let popped = std::iter::repeat_with(|| queue.pop()).flatten().take(tickets.len());
            assert_eq!(popped.map(|entry| entry.ticket()).collect::<Vec<_>>(), tickets);
        });
    });
}

#[test]
fn an_entry_on_its_way_to_the_shelf_is_never_missed() {
    check(4, || {
        let (queue, _) = queue_of::<1>();
        race(|| {
            spawn_with(&queue, |queue| _ = queue.peek(1, |_| ()));
            assert!(!queue.is_empty());
        });
    });
}

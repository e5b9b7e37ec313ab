//! The rules of `queue::lane`, and the order between a lane and the turns.

use std::panic::Location;
use std::sync::Arc;

use super::{check, race};
use crate::models::support::*;
use crate::queue::TaskQueue;
use crate::raw::Closure;
use crate::task::{Body, Entry, NameId, Permit, Priority, Tag};

fn entry(priority: Priority) -> Entry {
    Entry::new(Body::Plain(Closure::from_fn(|| ())), Location::caller(), Tag::new(NameId::UNNAMED, priority))
}

fn entry_with(permit: Permit) -> Entry {
    let mut entry = entry(Priority::Normal);
    entry.tag.set_permit(permit);
    entry
}

fn queue_of<const N: usize>() -> (Arc<TaskQueue>, [Permit; N]) {
    let queue = TaskQueue::default();
    let permits = [(); N].map(|()| queue.capacity.take_unlimited());
    permits.iter().for_each(|&permit| queue.push(&mut entry_with(permit).into()));
    (Arc::new(queue), permits)
}

#[test]
fn a_peek_never_changes_the_order() {
    check(4, || {
        let (queue, permits) = queue_of::<3>();
        race(|| {
            spawn_with(&queue, |queue| queue.peek(2, |_, _| ()));
            // A pop may miss, and then a worker would try again.
            let popped = std::iter::repeat_with(|| queue.pop(None, &mut None)).flatten().take(permits.len());
            assert_eq!(popped.map(|entry| entry.tag.permit()).collect::<Vec<_>>(), permits);
        });
    });
}

#[test]
fn an_entry_that_is_being_peeked_at_is_never_missed() {
    check(4, || {
        let (queue, _) = queue_of::<1>();
        race(|| {
            spawn_with(&queue, |queue| queue.peek(1, |_, _| ()));
            assert!(!queue.is_empty());
        });
    });
}

#[test]
fn the_first_entry_of_another_priority_is_never_missed() {
    check(4, || {
        let (queue, _) = queue_of::<0>();
        race(|| {
            spawn_with(&queue, |queue| queue.push(&mut entry(Priority::High).into()));
            queue.push(&mut entry(Priority::Low).into());
            assert!(!queue.is_empty());
        });
    });
}

#[test]
fn an_entry_goes_to_a_walk_or_to_a_worker_and_never_to_both() {
    check(4, || {
        let (queue, permits) = queue_of::<3>();
        let mut taken = race(|| {
            let evicter = spawn_with(&queue, move |queue| {
                let mut walk = queue.begin_walk();
                Vec::from_iter(
                    std::iter::from_fn(|| queue.walk_on(&mut walk, |it| it.tag.permit() == permits[1])).flatten(),
                )
            });
            // A pop may miss, and then a worker would try again.
            let first = std::iter::repeat_with(|| queue.pop(None, &mut None)).flatten().next();
            Vec::from_iter(first.into_iter().chain(evicter.join()))
        });
        taken.extend(std::iter::from_fn(|| queue.pop(None, &mut None)));
        assert_eq!(Vec::from_iter(taken.iter().map(|entry| entry.tag.permit())), permits);
    });
}

#[test]
fn entries_keep_their_order_across_chunks() {
    check(3, || {
        let (queue, [first, _]) = queue_of::<2>();
        race(|| {
            spawn_with(&queue, move |queue| queue.push(&mut entry_with(queue.capacity.take_unlimited()).into()));
            assert_eq!(queue.pop(None, &mut None).map(|entry| entry.tag.permit()), Some(first));
        });
    });
}

#[test]
fn an_entry_on_its_way_to_the_head_is_never_missed() {
    check(3, || {
        let (queue, _) = queue_of::<2>();
        race(|| {
            spawn_with(&queue, |queue| _ = queue.pop(None, &mut None));
            assert!(!queue.is_empty());
        });
    });
}

#[test]
fn neither_a_plain_task_nor_one_that_needs_a_turn_overtakes_the_other() {
    fn add_in_turn(is_plain: [bool; 2]) {
        let (queue, _) = queue_of::<0>();
        let first = queue.capacity.next_permit();
        let add = move |queue: &Arc<TaskQueue>| {
            for (is_plain, entry) in is_plain.map(|it| (it, entry_with(queue.capacity.take_unlimited()))) {
                if is_plain {
                    queue.push(&mut entry.into())
                } else {
                    let ticket = entry.ticket();
                    queue.with_turns(|it, capacity| it.insert(&mut entry.into(), ticket, false, capacity))
                }
            }
        };
        race(|| {
            spawn_with(&queue, add);
            assert!(queue.pop(None, &mut None).is_none_or(|entry| entry.tag.permit() == first));
        });
    }
    check(3, || add_in_turn([true, false]));
    check(3, || add_in_turn([false, true]));
}

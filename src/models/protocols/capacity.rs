//! The rules of `queue::capacity`.

use std::sync::Arc;

use super::{check, race};
use crate::models::support::*;
use crate::queue::Capacity;

/// With one permit taken.
fn with_a_task() -> Arc<Capacity> {
    let capacity = Arc::new(Capacity::default());
    capacity.take_unlimited();
    capacity
}

#[test]
fn one_place_goes_to_one_producer() {
    check(4, || {
        let capacity = with_a_task();
        let taken = race(|| {
            let producers = [(); 2].map(|()| spawn_with(&capacity, |capacity| capacity.take(1)));
            capacity.release();
            producers.map(Actor::join)
        });
        // If both came too early, the place is still there.
        assert_eq!(taken.into_iter().chain([capacity.take(1)]).flatten().count(), 1);
    });
}

#[test]
fn a_free_worker_is_promised_a_task_or_retires() {
    check(4, || {
        let capacity = Arc::new(Capacity::default());
        capacity.add_free_worker();
        let (is_promised, has_retired) = race(|| {
            let producer = spawn_with(&capacity, |capacity| capacity.take_counting_free_workers(0).is_some());
            let has_retired = capacity.try_remove_free_worker();
            (producer.join(), has_retired)
        });
        assert_ne!(is_promised, has_retired);
    });
}

#[test]
fn a_worker_that_claims_its_task_is_never_promised_another() {
    check(4, || {
        let capacity = with_a_task();
        capacity.add_free_worker();
        race(|| {
            spawn_with(&capacity, |capacity| capacity.release_by_free_worker());
            assert_eq!(capacity.take_counting_free_workers(0), None);
        });
    });
}

#[test]
fn a_queue_that_is_never_empty_never_seems_so() {
    check(4, || {
        let capacity = with_a_task();
        race(|| {
            spawn_with(&capacity, |capacity| {
                capacity.take_unlimited();
                capacity.release();
            });
            assert_ne!(capacity.pending(), 0);
        });
    });
}

#[test]
fn a_task_that_is_held_or_released_never_frees_its_place() {
    check(4, || {
        let capacity = with_a_task();
        race(|| {
            spawn_with(&capacity, |capacity| (capacity.change_held(0, 1), capacity.change_held(1, 0)));
            assert_eq!(capacity.take(1), None);
        });
    });
}

#[test]
fn a_free_worker_is_promised_one_task_or_whoever_releases_a_held_one_sees_that_it_has_two() {
    check(4, || {
        let capacity = with_a_task();
        capacity.change_held(0, 1);
        capacity.add_free_worker();
        race(|| {
            let producer = spawn_with(&capacity, |capacity| capacity.take_counting_free_workers(0).is_some());
            capacity.change_held(1, 0);
            let unclaimed = capacity.unclaimed();
            assert_eq!(usize::from(producer.join()), unclaimed);
        });
    });
}

//! The rules of `queue::gate`.

use std::sync::Arc;

use super::{check, race};
use crate::models::support::*;
use crate::queue::Gate;

/// A gate with one ticket taken.
fn gate_with_a_task() -> Arc<Gate> {
    let gate = Arc::new(Gate::default());
    gate.take_unlimited();
    gate
}

#[test]
fn one_place_goes_to_one_producer() {
    check(4, || {
        let gate = gate_with_a_task();
        let taken = race(|| {
            let producers = [(); 2].map(|()| spawn_with(&gate, |gate| gate.take(1)));
            gate.release();
            producers.map(Actor::join)
        });
        // If both came too early, the place is still there.
        assert_eq!(taken.into_iter().chain([gate.take(1)]).flatten().count(), 1);
    });
}

#[test]
fn a_free_worker_is_promised_a_task_or_retires() {
    check(4, || {
        let gate = Arc::new(Gate::default());
        gate.add_free_worker();
        let (is_promised, has_retired) = race(|| {
            let producer = spawn_with(&gate, |gate| gate.take_with_credit(0).is_some());
            let has_retired = gate.try_remove_free_worker();
            (producer.join(), has_retired)
        });
        assert_ne!(is_promised, has_retired);
    });
}

#[test]
fn a_worker_that_claims_its_task_is_never_credit_for_another() {
    check(4, || {
        let gate = gate_with_a_task();
        gate.add_free_worker();
        race(|| {
            spawn_with(&gate, |gate| gate.release_by_free_worker());
            assert_eq!(gate.take_with_credit(0), None);
        });
    });
}

#[test]
fn a_gate_that_is_never_empty_never_seems_so() {
    check(4, || {
        let gate = gate_with_a_task();
        race(|| {
            spawn_with(&gate, |gate| {
                gate.take_unlimited();
                gate.release();
            });
            assert_ne!(gate.pending(), 0);
        });
    });
}

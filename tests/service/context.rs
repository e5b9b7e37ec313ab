//! A thread-local that follows each task from its submitter.

use std::cell::Cell;

use glasspool::{Builder, EventKind, Queue, ThreadPool};

use crate::rig::*;
use crate::support::{Gate, panic_quietly};

thread_local!(static REQUEST: Cell<u32> = const { Cell::new(0) });

fn carrying_requests(builder: Builder) -> Builder {
    builder.context(
        || REQUEST.get(),
        |request| {
            let outer = REQUEST.replace(request);
            on_drop(move || REQUEST.set(outer))
        },
    )
}

#[test]
fn each_task_sees_its_own_submitters_context() {
    let (pool, gate) = busy(carrying_requests(fixed(1)));
    let handles = [1, 2, 3].map(|request| {
        REQUEST.set(request);
        pool.submit(|| REQUEST.get()).unwrap()
    });
    gate.open();
    assert_eq!(handles.map(join), [Ok(1), Ok(2), Ok(3)]);
}

#[test]
fn contexts_nest_around_the_task_and_its_observers_even_if_it_panics() {
    let log = Log::default();
    let with = |builder: Builder, [enter, leave]: [&'static str; 2]| {
        let log = log.clone();
        builder.context(|| (), move |()| (log.push(enter), on_drop(log.task(leave))))
    };
    let heard = log.clone();
    let builder = fixed(1).observer(move |event| match event.kind() {
        EventKind::TaskStarted { .. } => heard.push("started"),
        EventKind::TaskFinished { .. } => heard.push("finished"),
        _ => {}
    });
    let pool = with(with(builder, ["<a>", "</a>"]), ["<b>", "</b>"]).build().unwrap();
    pool.execute(|| panic_quietly("boom")).unwrap();
    finish(&pool);
    assert_eq!(log.take(), ["<a>", "<b>", "started", "finished", "</b>", "</a>"]);
}

#[test]
fn a_task_keeps_its_context_through_a_wait_a_rejection_and_another_pool() {
    let (pool, gate) = busy(carrying_requests(sized(1, 1, Queue::Handoff)));
    let seen = Log::default();
    let look = || {
        let seen = seen.clone();
        move || seen.push(REQUEST.get())
    };
    REQUEST.set(7);
    let [run_here, moved] = [(); 2].map(|()| pool.execute(look()).unwrap_err().into_task());
    let waiting = Polled::pending(pool.execute_when_room(look()));
    REQUEST.set(8);

    run_here.run();
    let other = fixed(1).build().unwrap();
    other.execute_task(moved).unwrap();
    assert_eq!(run(&other, || REQUEST.get()), 0);
    gate.open();
    waiting.output().unwrap();
    finish(&pool);
    assert_eq!((seen.take(), REQUEST.get()), (vec![7; 3], 8));
}

#[test]
fn a_worker_takes_no_handoff_until_it_has_left_the_context() {
    let leaving = Gate::default();
    let gate = leaving.clone();
    let enter = move |request| (request == 1).then(|| on_drop(gate.task()));
    let pool = ThreadPool::cached("p").context(|| REQUEST.get(), enter).build().unwrap();
    REQUEST.set(1);
    pool.execute(|| ()).unwrap();
    leaving.await_arrivals(1);
    REQUEST.set(2);
    assert_eq!(run(&pool, thread_name), "p-2");
    leaving.open();
}

#[test]
fn cancelling_a_task_frees_its_context_by_the_next_purge() {
    let (drops, gate) = (Log::default(), Gate::default());
    let captured = drops.clone();
    let pool = fixed(1).context(move || on_drop(captured.task(())), |context| context).build().unwrap();
    pool.execute(gate.task()).unwrap();
    assert!(pool.submit(|| ()).unwrap().cancel());
    pool.purge();
    assert_eq!(drops.len(), 1);
    gate.open();
}

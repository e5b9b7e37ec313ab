//! Spans end with their tasks, under their own subscriber.

use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::SeqCst};

use tracing::{Dispatch, Id, Subscriber, dispatcher, info_span, span::Attributes};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::isolation::alone;
use crate::rig::*;

#[derive(Clone, Default)]
struct OpenSpans(Arc<AtomicIsize>);

impl<S: Subscriber> Layer<S> for OpenSpans {
    fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        self.0.fetch_add(1, SeqCst);
    }

    fn on_close(&self, _: Id, _: Context<'_, S>) {
        self.0.fetch_sub(1, SeqCst);
    }
}

#[test]
fn a_task_that_never_runs_closes_its_span_and_that_spans_parent_on_any_thread() {
    let (open, (pool, gate)) = (OpenSpans::default(), busy(fixed(1)));
    let subscriber = Dispatch::new(tracing_subscriber::registry().with(open.clone()));
    let submit = |timeout| {
        let in_request =
            || info_span!("query").in_scope(|| pool.task("t").queue_timeout(timeout).submit(|| ()).unwrap());
        dispatcher::with_default(&subscriber, || info_span!("request").in_scope(in_request))
    };
    let cancelled = submit(HOUR);
    assert_eq!(open.0.load(SeqCst), 2);
    assert!(cancelled.cancel());
    assert_eq!(open.0.load(SeqCst), 0);

    join(submit(BRIEF)).unwrap_err();
    assert_eq!(open.0.load(SeqCst), 0, "expired on the watchdog");

    let _drained = submit(HOUR);
    drop(pool.shutdown_now());
    assert_eq!(open.0.load(SeqCst), 0);
    gate.open();
}

#[test]
fn a_worker_sets_no_default_for_a_span_of_the_global_subscriber() {
    alone(|| {
        tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
        // A default that is set on a thread lives in that thread's own storage.
        let default_address = || dispatcher::get_default(|default| std::ptr::from_ref(default).addr());
        let (pool, global) = (fixed(1).build().unwrap(), default_address());
        let in_task = move || (default_address(), tracing::Span::current().metadata().map(|span| span.name()));
        assert_eq!(info_span!("request").in_scope(|| run(&pool, in_task)), (global, Some("request")));
    });
}

#[test]
fn a_span_of_the_global_subscriber_closes_with_its_parent_however_and_wherever_its_task_ends() {
    alone(|| {
        let open = OpenSpans::default();
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(open.clone())).unwrap();
        let (other, (pool, gate)) = (Dispatch::new(tracing_subscriber::registry()), busy(fixed(1)));
        let current = || tracing::Span::current().metadata().map(|span| span.name());
        let submit =
            || info_span!("request").in_scope(|| info_span!("query").in_scope(|| pool.submit(current).unwrap()));

        let cancelled = submit();
        assert_eq!(open.0.load(SeqCst), 2);
        assert!(dispatcher::with_default(&other, || cancelled.cancel()));
        assert_eq!(open.0.load(SeqCst), 0, "cancelled under another subscriber");

        let of_other = dispatcher::with_default(&other, || info_span!("other").in_scope(|| pool.submit(current)));
        let of_global = submit();
        gate.open();
        assert_eq!([join(of_other.unwrap()).unwrap(), join(of_global).unwrap()], [Some("other"), Some("query")]);
        assert_eq!(open.0.load(SeqCst), 0, "run");

        let ((pool, gate), seen) = (busy(fixed(1)), Log::default());
        for seen in [seen.clone(), seen.clone()] {
            info_span!("drained").in_scope(|| pool.execute(move || seen.push(current())).unwrap());
        }
        let mut drained = Vec::from_iter(pool.shutdown_now());
        dispatcher::with_default(&other, || drained.pop().unwrap().run());
        drop(drained);
        assert_eq!((seen.take(), open.0.load(SeqCst)), (vec![Some("drained")], 0));
        gate.open();
    });
}

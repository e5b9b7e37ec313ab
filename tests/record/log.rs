//! A log alone tells what happened.

use std::collections::BTreeMap;
use std::fs;
use std::sync::mpsc;

use glasspool::Registry;
use tracing::field::Field;
use tracing::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::isolation::alone;
use crate::stage::*;
use crate::support::{GUARD, Gate, eventually};

type Fields = BTreeMap<&'static str, String>;

/// It holds up each event of a finding until the gate opens.
struct Capture(mpsc::Sender<Fields>, Gate);

impl<S: Subscriber> Layer<S> for Capture {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::from([("level", event.metadata().level().to_string())]);
        event.record(&mut |field: &Field, value: &dyn std::fmt::Debug| {
            _ = fields.insert(field.name(), format!("{value:?}"))
        });
        if fields.contains_key("kind") {
            self.1.pass();
            _ = self.0.send(fields);
        }
    }
}

#[test]
fn a_finding_and_its_episode_are_logged_whole_and_a_blocked_subscriber_holds_nothing_up() {
    alone(|| {
        let ((tell, events), blocked, registry) = (mpsc::channel(), Gate::default(), Registry::new());
        tracing_subscriber::registry().with(Capture(tell, blocked.clone())).init();
        // The thread is there before any trouble, when the OS may have none to give.
        pool("well", &registry).submit(|| ()).unwrap().join().unwrap();
        eventually("the log has its thread", || {
            let name = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("comm"));
            fs::read_dir("/proc/self/task").unwrap().flatten().flat_map(name).any(|name| name == "glasspool-log\n")
        });
        let stuck = Stuck::new("db", "charge", &registry);
        blocked.await_arrivals(1);
        assert_eq!((0..4).filter(|_| stuck.pool.task("refund").execute(|| ()).is_err()).count(), 3);
        stuck.gate.open();
        eventually("the monitor sees it recover", || registry.health().is_healthy());
        blocked.open();

        let mut events = std::iter::from_fn(|| events.recv_timeout(GUARD).ok());
        let began = events.find(|it| it.contains_key("stacks") == HAS_STACKS).unwrap();
        let has = |event: &Fields, field, text| assert!(event[field].contains(text), "{field}: {event:#?}");
        let expected =
            [("level", "WARN"), ("pool", "db"), ("code", "stuck_task"), ("task", "charge"), ("summary", "charge")];
        expected.into_iter().for_each(|(field, text)| has(&began, field, text));
        has(&began, "culprits", "tests/record/stage.rs:");
        assert!(began["evidence"].len() > 20 && began["advice"].len() > 20, "{began:#?}");
        began.get("stacks").inspect(|_| has(&began, "stacks", "wait_for_the_bank"));

        has(&events.find(|it| it["message"].starts_with("stuck_task ended")).unwrap(), "level", "INFO");
        let episode = events.find(|it| it["message"].starts_with("an episode ended")).unwrap();
        let expected =
            [("pool", "db"), ("codes", "stuck_task"), ("rejected", "3"), ("lost", "refund"), ("holders", "charge")];
        expected.into_iter().for_each(|(field, text)| has(&episode, field, text));
    });
}

#[test]
fn a_graceful_shutdown_returns_with_the_open_episode_logged() {
    alone(|| {
        let ((tell, events), open, registry) = (mpsc::channel(), Gate::default(), Registry::new());
        open.open();
        tracing_subscriber::registry().with(Capture(tell, open)).init();
        let _stuck = Stuck::new("db", "charge", &registry);
        futures_lite::future::block_on(registry.shutdown_gracefully(std::time::Duration::ZERO)).unwrap_err();
        assert!(events.try_iter().any(|it| it["message"].starts_with("an episode ended")));
    });
}

//! The feature `tracing`: spans that follow tasks, and the log.

use std::io;
use std::sync::LazyLock;

use glasspool::{Queue, Rejection, ThreadPool, current};
use tracing::{Level, Span, info_span};

use crate::rig::*;
use crate::support::panic_quietly;

/// Every line that the global subscriber has written. Workers know no other subscriber.
static LINES: LazyLock<Log<String>> = LazyLock::new(|| {
    let lines = Log::default();
    let sink = lines.clone();
    let subscriber = tracing_subscriber::fmt().without_time().with_max_level(Level::TRACE);
    subscriber.with_writer(move || sink.clone()).init();
    lines
});

impl io::Write for Log<String> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.push(String::from_utf8_lossy(line).trim().to_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn current_span() -> Option<&'static str> {
    Span::current().metadata().map(|span| span.name())
}

#[test]
fn the_submitters_span_follows_its_task_and_no_other() {
    LazyLock::force(&LINES);
    let pool = fixed(1).build().unwrap();
    assert_eq!(info_span!("first").in_scope(|| run(&pool, current_span)), Some("first"));
    assert_eq!(info_span!("second").in_scope(|| run(&pool, current_span)), Some("second"));
    assert_eq!(run(&pool, current_span), None);
}

#[test]
fn a_span_takes_its_own_subscriber_along() {
    LazyLock::force(&LINES);
    let (pool, lines) = (fixed(1).build().unwrap(), Log::<String>::default());
    let sink = lines.clone();
    let subscriber = tracing_subscriber::fmt().without_time().with_target(false).with_writer(move || sink.clone());
    tracing::subscriber::with_default(subscriber.finish(), || {
        info_span!("request", id = 7).in_scope(|| run(&pool, || tracing::info!("working")));
    });
    assert_eq!(lines.take(), ["INFO request{id=7}: working"]);
}

#[test]
fn events_are_logged_by_how_much_they_matter_and_a_storm_warns_once() {
    LazyLock::force(&LINES);
    let (pool, gate) = busy(ThreadPool::single("logged").queue(Queue::Bounded(3)));
    pool.task("fine").execute(|| ()).unwrap();
    pool.task("sad").execute(|| current::fail("disk full")).unwrap();
    pool.task("bad").submit(|| panic_quietly("boom")).unwrap();
    (0..3).for_each(|_| drop(pool.task("storm").execute(|| ())));
    pool.task("inline").rejection(Rejection::CallerRuns).execute(|| ()).unwrap();
    pool.reconfigure(|config| config.keep_alive = HOUR).unwrap();
    gate.open();
    finish(&pool);
    let threadless = ThreadPool::single("logged").thread_factory(|_| Err(io::Error::other("no threads")));
    threadless.build().unwrap().execute(|| ()).unwrap_err();

    let lines = Vec::from_iter(LINES.take().into_iter().filter(|line| line.contains(r#"pool="logged""#)));
    let expected: [(&str, &[&str]); 9] = [
        (r#""fine""#, &[]),
        ("started (core)", &["DEBUG"]),
        ("reconfigured", &["INFO"]),
        ("state tidying -> terminated", &["INFO", "INFO"]),
        (r#""inline" rejected"#, &["INFO"]),
        (r#""storm" rejected"#, &["WARN", "DEBUG", "DEBUG"]),
        ("disk full", &["WARN"]),
        ("boom", &["ERROR"]),
        ("no threads", &["ERROR"]),
    ];
    for (text, levels) in expected {
        let found = lines.iter().filter(|line| line.contains(text)).filter_map(|line| line.split_once(" glasspool: "));
        assert_eq!(Vec::from_iter(found.map(|(level, _)| level)), levels, "{text} in {lines:#?}");
    }
}

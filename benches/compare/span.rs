//! A burst from inside one `tracing` span, under a global subscriber that keeps spans and writes nothing.

use tracing::Span;

use crate::burst::burst_within;
use crate::machine::cores;
use crate::options::{Named, TASKS, channels, service};
use crate::pools::{Pool, micropool};
use crate::rounds::{Bench, peer, subject};

pub fn run(bench: &mut Bench) {
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let mut pools = vec![
        subject("glasspool", || in_a_span(Named::new(service()))),
        peer("micropool", || in_a_span(Carrying(micropool(cores())))),
    ];
    pools.extend(channels(|pool| in_a_span(Carrying(pool))));
    bench.compare(["option/span"], pools);
}

fn in_a_span(pool: impl Pool) -> [f64; 1] {
    let span = tracing::info_span!("request");
    assert!(!span.is_disabled(), "no subscriber keeps the span");
    burst_within(|| span.enter(), pool, (1, cores()), TASKS, |_| ())
}

/// Runs each task in its submitter's span, as one does by hand.
struct Carrying<P>(P);

impl<P: Pool> Pool for Carrying<P> {
    fn execute(&self, task: impl FnOnce() + Send + 'static) {
        let span = Span::current();
        self.0.execute(move || span.in_scope(task));
    }
}

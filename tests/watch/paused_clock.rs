//! A runtime whose clock is paused. That takes a feature of tokio's, so only `.ci/check-tokio` builds this.

mod stage;
#[path = "../support/mod.rs"]
mod support;

use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};

use stage::{builder, outlast_the_rules, texts};

#[tokio::test(start_paused = true)]
async fn the_clock_moves_only_as_the_host_has_it_move() {
    const DAY: Duration = Duration::from_secs(86_400);
    let (watch, start) = (builder().tokio(&Handle::current()).unwrap(), Instant::now());
    sleep(DAY).await;
    // With nothing to do, tokio would now advance to any timer of the watch's.
    let (done, waited) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| (outlast_the_rules(), done.send(())));
    waited.await.unwrap();
    assert_eq!((start.elapsed(), texts(&watch)), (DAY, Vec::new()));
}

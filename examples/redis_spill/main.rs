//! A burst overloads a small pool. What does not fit goes to a Redis stream, and runs when there is room.
//!
//! ```text
//! redis-server --bind 127.0.0.1 --port 6390 --save "" &
//! cargo run --example redis_spill -- redis://127.0.0.1:6390
//! ```

mod spill;

use std::fmt;
use std::time::Duration;

use clap::Parser;
use glasspool::{Queue, Runnable, ThreadPool};
use spill::Spill;

/// Spills a burst of tasks to the Redis stream `glasspool:receipts`, and replays them.
#[derive(Parser)]
struct Args {
    /// The server, such as redis://127.0.0.1:6390.
    redis: redis::ConnectionInfo,
}

/// Unlike a closure, a `Runnable` has data that a handler can read.
struct SendReceipt {
    order: u64,
}

impl Runnable for SendReceipt {
    fn run(self) {
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl fmt::Display for SendReceipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.order.fmt(f)
    }
}

fn main() -> anyhow::Result<()> {
    let spill = Spill::new(redis::Client::open(Args::parse().redis)?, "glasspool:receipts");
    let pool =
        ThreadPool::fixed("receipts", 2).queue(Queue::Bounded(8)).rejection(spill.policy::<SendReceipt>()).build()?;

    for order in 1..=200 {
        if let Err(rejected) = pool.execute_runnable(SendReceipt { order }) {
            // Neither the pool nor Redis took it, so it is still ours.
            rejected.into_task().run();
        }
    }

    // A service would do this on a thread of its own, again and again.
    let replayed = spill.replay(&pool, |text| Ok(SendReceipt { order: text.parse()? }));
    pool.shutdown();
    pool.await_termination(Duration::from_secs(30))?;
    println!("the pool ran {} tasks, {} of them from Redis", pool.stats().succeeded, replayed?);
    Ok(())
}

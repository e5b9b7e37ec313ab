//! The smallest use: run some tasks, then ask the pool how it went.

use glasspool::ThreadPool;

fn main() -> anyhow::Result<()> {
    let pool = ThreadPool::fixed("maths", 4).build()?;

    let mut squares = Vec::new();
    for n in 1..=10_u64 {
        squares.push(pool.task("square").submit(move || n * n)?);
    }
    let sum = squares.into_iter().map(|square| square.join()).sum::<Result<u64, _>>()?;
    println!("the sum is {sum}");

    let stats = pool.stats();
    println!("{} tasks ran on {} threads, in {:.1?}", stats.succeeded, stats.threads, stats.busy);
    Ok(())
}

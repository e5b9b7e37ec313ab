//! What watching tokio costs: at rest, and with clients that keep every core busy.

#[path = "../compare/watching.rs"]
mod watching;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use cpu_time::ProcessTime;

use crate::service::{Load, Service};

const AT_REST: Duration = Duration::from_secs(15);
const ROUND: Duration = Duration::from_millis(1_000);
/// Longer than a stopped watch takes to be let go, and than a new one's roll call.
const SETTLING: Duration = Duration::from_millis(300);

pub fn measure(rounds: usize) -> Result<()> {
    let service = Service::start()?;
    let watch = service.watch_tokio(false)?;
    sleep(Duration::from_secs(3));
    let (start, cpu) = (Instant::now(), ProcessTime::now());
    sleep(AT_REST);
    println!("at rest: the whole process uses {:.3}% of a core", percent(cpu.elapsed(), start.elapsed()));

    let load = Load::start(&service, &["/hash"], 16, Duration::ZERO);
    sleep(ROUND);
    let (own, cpu) = (watching::cpu_time(), ProcessTime::now());
    sleep(10 * ROUND);
    println!(
        "saturated: the watch's threads use {:.3}% of the process's CPU",
        percent(watching::cpu_time() - own, cpu.elapsed())
    );
    watch.stop();

    let rate = |is_watched: bool| {
        let watch = is_watched.then(|| service.watch_tokio(false).unwrap());
        sleep(SETTLING);
        let (start, before) = (Instant::now(), load.answered());
        sleep(ROUND);
        let rate = (load.answered() - before) as f64 / start.elapsed().as_secs_f64();
        watch.inspect(|watch| watch.stop());
        rate
    };
    // Each goes first in turn, so that a drift of the machine favours neither.
    let pair = |round: usize| {
        let is_watched_first = round % 2 == 0;
        let (first, second) = (rate(is_watched_first), rate(!is_watched_first));
        if is_watched_first { (first, second) } else { (second, first) }
    };
    let pairs = Vec::from_iter((0..rounds).map(pair));
    let ratios = Vec::from_iter(pairs.iter().map(|(watched, plain)| watched / plain));
    let (count, mean) = (rounds as f64, ratios.iter().sum::<f64>() / rounds as f64);
    let error = (ratios.iter().map(|ratio| (ratio - mean).powi(2)).sum::<f64>() / (count - 1.0) / count).sqrt();
    let plain = pairs.iter().map(|(_, plain)| plain).sum::<f64>() / count;
    println!("saturated: throughput is {mean:.4} ± {error:.4} of the {plain:.0} requests a second with no watch");
    load.stop();
    Ok(())
}

fn percent(part: Duration, whole: Duration) -> f64 {
    100.0 * part.div_duration_f64(whole)
}

//! Telling runs that queue somewhere from runs that are merely long, by when they start.
//!
//! With a backlog, a task starts when another ends. Runs that are independent end when they will, and one's length says
//! nothing of the next one's. Runs that queue for a few servers end at those servers' pace, and share their delays.

use std::collections::HashMap;

use crate::diagnosis::thresholds::pace::*;
use crate::snapshot::WorkerSamples;
use crate::sort::Sort;

/// How many of the tasks named `name` are served at once, and the usual gap between two of their starts in seconds, if
/// every so many start at an even pace. `mean_gap` is the run time divided by the busy workers.
pub(in crate::diagnosis) fn even_pace(rounds: &[&WorkerSamples], name: &str, mean_gap: f64) -> Option<(usize, f64)> {
    let ages = |round: &&WorkerSamples| {
        let own = round.busy.iter().filter(|sample| *sample.task == *name);
        let mut ages: Vec<_> = own.map(|sample| sample.age.as_secs_f64()).collect();
        ages.order_by(f64::total_cmp);
        ages
    };
    let ages: Vec<_> = rounds.iter().map(ages).filter(|ages| ages.len() >= FEWEST_WORKERS).collect();
    let most = (ages.iter().map(Vec::len).max()? / 2).min(MOST_SERVERS);
    (1..=most).find_map(|servers| {
        let windows = ages.iter().flat_map(|ages| ages.windows(servers + 1));
        let mut gaps: Vec<_> = windows.map(|starts| (starts[servers] - starts[0]) / servers as f64).collect();
        gaps.order_by(f64::total_cmp);
        let outliers = (UNEVEN_GAPS * gaps.len() as f64) as usize;
        let (short, long) = (gaps.get(outliers)? / mean_gap, gaps[gaps.len() - 1 - outliers] / mean_gap);
        let is_even = match servers {
            // One that is not served in turn leaves a longer gap in the ages.
            1 => short >= EVEN_FOR_ONE,
            _ => short >= EVEN_FOR_SEVERAL && long <= 1.0 / EVEN_FOR_SEVERAL,
        };
        (is_even && gaps.len() >= FEWEST_RUNS).then(|| (servers, gaps[gaps.len() / 2]))
    })
}

/// Whether runs that begin close together are alike in length, far beyond chance. `run` is their mean, in seconds.
pub(in crate::diagnosis) fn share_their_delays(rounds: &[&WorkerSamples], name: &str, run: f64) -> bool {
    let Some((first, last)) = rounds.first().zip(rounds.last()) else { return false };
    let (first, last) = (first.at.as_secs_f64(), last.at.as_secs_f64());
    if run * rounds.len() as f64 <= SAMPLES_PER_RUN * (last - first) {
        return false;
    }
    // A run lasts from its start to that of its worker's next. Of the latest, only the short ones have ended.
    let (mut latest, mut runs) = (HashMap::new(), Vec::new());
    for (round, sample) in rounds.iter().flat_map(|round| round.busy.iter().map(move |sample| (round, sample))) {
        let start = round.at.as_secs_f64() - sample.age.as_secs_f64();
        let before = latest.insert(sample.worker, (start, *sample.task == *name));
        let is_next = |&(then, is_own): &(f64, bool)| is_own && start - then > run / 10.0 && then + 2.0 * run <= last;
        runs.extend(before.filter(is_next).map(|(then, _)| (then, start - then)));
    }
    runs.order_by(|a, b| a.0.total_cmp(&b.0));
    let lengths = without_trend(&runs);
    let variation = lengths.iter().map(|length| length * length).sum::<f64>();
    let varies = (variation / runs.len() as f64).sqrt() >= LEAST_SPREAD * run;
    // With several servers, a run has most in common with the next on the same one, or else a little with each of a few.
    let shared = |later| lengths.windows(later + 1).map(|runs| runs[0] * runs[later]).sum::<f64>() / variation;
    let correlations = (1..=MOST_SERVERS).map(shared);
    let with_a_few = correlations.clone().sum::<f64>() / (MOST_SERVERS as f64).sqrt();
    let least = CORRELATION.max(CORRELATION_ERRORS / (runs.len() as f64).sqrt());
    runs.len() >= FEWEST_TO_CORRELATE && varies && correlations.chain([with_a_few]).any(|found| found >= least)
}

/// What is left of each `y` once the straight line that fits `points` best is taken away.
fn without_trend(points: &[(f64, f64)]) -> Vec<f64> {
    let mean = |of: &dyn Fn(&(f64, f64)) -> f64| points.iter().map(of).sum::<f64>() / points.len() as f64;
    let (mean_x, mean_y) = (mean(&|(x, _)| *x), mean(&|(_, y)| *y));
    let slope = mean(&|(x, y)| (x - mean_x) * (y - mean_y)) / mean(&|(x, _)| (x - mean_x).powi(2));
    points.iter().map(|(x, y)| y - mean_y - slope * (x - mean_x)).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::snapshot::WorkerSample;

    /// Whether four seconds of eight workers with a backlog seem to queue. Each run takes 320 ms on average, of which
    /// its service varies by up to `spread` either way.
    fn seem_to_queue(servers: usize, spread: f64, seed: u64) -> bool {
        let mut random = fastrand::Rng::with_seed(seed);
        let service = 0.32 * servers as f64 / 8.0;
        let (mut free, mut next) = (vec![0.0_f64; servers], [0.0; 8].map(|_| 0.16 * random.f64()));
        let (mut starts, mut rounds) = (next, Vec::new());
        for now in (32..96).map(|round| f64::from(round) / 16.0) {
            let earliest = |times: &[f64]| (0..times.len()).min_by(|&a, &b| times[a].total_cmp(&times[b])).unwrap();
            while next[earliest(&next)] <= now {
                let (worker, server) = (earliest(&next), earliest(&free));
                starts[worker] = next[worker];
                free[server] = free[server].max(starts[worker]) + service * (1.0 + spread * (2.0 * random.f64() - 1.0));
                next[worker] = free[server];
            }
            let sample = |(start, worker): (&f64, u64)| WorkerSample {
                worker,
                age: Duration::from_secs_f64(now - start),
                ..WorkerSample::default()
            };
            let busy = starts.iter().zip(0..).map(sample).collect();
            rounds.push(WorkerSamples { at: Duration::from_secs_f64(now), busy, ..WorkerSamples::default() });
        }
        let rounds = Vec::from_iter(&rounds);
        even_pace(&rounds, "", 0.04).is_some() || share_their_delays(&rounds, "", 0.32)
    }

    #[test]
    fn runs_that_queue_for_a_few_servers_are_told_from_independent_ones() {
        let count = |servers, spread| (0..200).filter(|&seed| seem_to_queue(servers, spread, seed)).count();
        for spread in [0.0, 0.3, 0.9] {
            let [one, two, three, independent] = [1, 2, 3, 8].map(|servers| count(servers, spread));
            let counts = format!("{spread}: {one}, {two}, {three} and {independent} of 200");
            assert!(one >= 195 && two >= 180 && three >= 130 && independent <= 1, "{counts}");
        }
    }
}

//! Running contestants in turn, and reporting the median of their ratios in each round.

use std::time::Instant;

#[cfg(target_os = "linux")]
use crate::affinity::line_transfer_nanos;
use crate::summary::Row;

#[cfg(not(target_os = "linux"))]
fn line_transfer_nanos() -> Option<f64> {
    None
}

/// What a contestant is to the ratio.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Subject,
    /// The best of these is the denominator.
    Peer,
    /// Shown, and not compared with.
    Aside,
}

/// One measurement for each of a workload's `N` quantities.
type Measure<'a, const N: usize> = Box<dyn Fn() -> [f64; N] + 'a>;

pub struct Contestant<'a, const N: usize> {
    name: &'static str,
    role: Role,
    measure: Measure<'a, N>,
}

pub fn subject<'a, const N: usize>(name: &'static str, measure: impl Fn() -> [f64; N] + 'a) -> Contestant<'a, N> {
    Contestant { name, role: Role::Subject, measure: Box::new(measure) }
}

pub fn peer<'a, const N: usize>(name: &'static str, measure: impl Fn() -> [f64; N] + 'a) -> Contestant<'a, N> {
    Contestant { role: Role::Peer, ..subject(name, measure) }
}

pub fn aside<'a, const N: usize>(name: &'static str, measure: impl Fn() -> [f64; N] + 'a) -> Contestant<'a, N> {
    Contestant { role: Role::Aside, ..subject(name, measure) }
}

/// One contestant's rounds.
struct Timing {
    rounds: Vec<f64>,
    /// In nanoseconds.
    median: f64,
    /// The interquartile range over the median.
    spread: f64,
}

impl Timing {
    fn of(rounds: Vec<f64>) -> Self {
        let [low, median, high] = [0.25, 0.5, 0.75].map(|q| quantile(&mut rounds.clone(), q));
        Self { rounds, median, spread: (high - low) / median }
    }

    /// Round by round, since a virtual machine can change its speed between two of them.
    fn over(&self, other: &Self) -> f64 {
        quantile(&mut Vec::from_iter(self.rounds.iter().zip(&other.rounds).map(|(own, other)| own / other)), 0.5)
    }
}

pub struct Bench {
    filter: String,
    peer_filter: String,
    rounds: usize,
    pub rows: Vec<Row>,
}

/// The value below which the share `q` of `samples` lie.
pub fn quantile(samples: &mut [f64], q: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * q).round() as usize]
}

/// The time since `start`, shared among `tasks`.
pub fn nanos_each(start: Instant, tasks: u64) -> [f64; 1] {
    [start.elapsed().as_nanos() as f64 / tasks as f64]
}

pub fn format_nanos(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{nanos:.0} ns"),
        ..1e4 => format!("{:.2} µs", nanos / 1e3),
        ..1e6 => format!("{:.1} µs", nanos / 1e3),
        _ => format!("{:.2} ms", nanos / 1e6),
    }
}

/// Whether `name` contains one of the filter's comma-separated parts.
fn matches(name: &str, filter: &str) -> bool {
    filter.split(',').any(|part| name.contains(part))
}

impl Bench {
    pub fn new(filter: String, peer_filter: String, rounds: usize) -> Self {
        Self { filter, peer_filter, rounds: rounds.max(1), rows: Vec::new() }
    }

    /// Each round runs every contestant once, starting one further on, so that a noisy spell falls on all alike.
    pub fn compare<const N: usize>(&mut self, quantities: [&str; N], mut contestants: Vec<Contestant<N>>) {
        contestants
            .retain(|contestant| contestant.role == Role::Subject || matches(contestant.name, &self.peer_filter));
        let has_peer = contestants.iter().any(|contestant| contestant.role == Role::Peer);
        if !has_peer || !quantities.iter().any(|name| matches(name, &self.filter)) {
            return;
        }
        let mut samples = vec![Vec::new(); contestants.len()];
        let mut transfers = Vec::new();
        for round in 0..self.rounds {
            transfers.extend(line_transfer_nanos());
            for turn in (0..contestants.len()).map(|turn| (turn + round) % contestants.len()) {
                samples[turn].push((contestants[turn].measure)());
            }
        }
        for (quantity, workload) in quantities.into_iter().enumerate() {
            let timings = samples.iter().map(|samples| Timing::of(samples.iter().map(|all| all[quantity]).collect()));
            self.report(workload, &contestants.iter().zip(timings).collect::<Vec<_>>());
        }
        if !transfers.is_empty() {
            let [low, median, high] = [0.0, 0.5, 1.0].map(|q| format_nanos(quantile(&mut transfers, q)));
            println!("  a cache line passed between cores in {median} ({low} to {high})");
        }
    }

    fn report<const N: usize>(&mut self, workload: &str, results: &[(&Contestant<N>, Timing)]) {
        let with_role = |role| results.iter().filter(move |(contestant, _)| contestant.role == role);
        let (_, subject) = with_role(Role::Subject).next().expect("a subject");
        let hardest = with_role(Role::Peer).max_by(|a, b| subject.over(&a.1).total_cmp(&subject.over(&b.1)));
        let (best_peer, peer) = hardest.expect("a peer");
        println!("\n{workload}");
        for (contestant, timing @ Timing { median, spread, .. }) in results {
            let (time, ratio) = (format_nanos(*median), timing.over(peer));
            println!("  {:<28}{time:>10}   spread {:>3.0}%   ratio {ratio:>5.2}", contestant.name, 100.0 * spread);
        }
        let (nanos, ratio) = (subject.median, subject.over(peer));
        self.rows.push(Row { workload: workload.to_owned(), nanos, peer: best_peer.name.to_owned(), ratio });
    }
}

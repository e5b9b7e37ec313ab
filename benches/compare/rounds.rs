//! Running contestants in turn, and reporting their medians as ratios.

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

/// A line of the summary. All quantities are nanoseconds.
pub struct Row {
    pub workload: String,
    pub subject: f64,
    pub peer_name: &'static str,
    pub peer: f64,
}

impl Row {
    pub fn ratio(&self) -> f64 {
        self.subject / self.peer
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

pub fn format_nanos(nanos: f64) -> String {
    match nanos {
        ..1e3 => format!("{nanos:.0} ns"),
        ..1e4 => format!("{:.2} µs", nanos / 1e3),
        ..1e6 => format!("{:.1} µs", nanos / 1e3),
        _ => format!("{:.2} ms", nanos / 1e6),
    }
}

impl Bench {
    pub fn new(filter: String, peer_filter: String, rounds: usize) -> Self {
        Self { filter, peer_filter, rounds: rounds.max(1), rows: Vec::new() }
    }

    /// Each round runs every contestant once, starting one further on, so that a noisy spell falls on all alike.
    pub fn compare<const N: usize>(&mut self, quantities: [&str; N], mut contestants: Vec<Contestant<N>>) {
        contestants
            .retain(|contestant| contestant.role == Role::Subject || contestant.name.contains(&self.peer_filter));
        let has_peer = contestants.iter().any(|contestant| contestant.role == Role::Peer);
        if !has_peer || !quantities.iter().any(|name| name.contains(&self.filter)) {
            return;
        }
        let mut samples = vec![Vec::new(); contestants.len()];
        for round in 0..self.rounds {
            for turn in (0..contestants.len()).map(|turn| (turn + round) % contestants.len()) {
                samples[turn].push((contestants[turn].measure)());
            }
        }
        for (quantity, workload) in quantities.into_iter().enumerate() {
            let quartiles = samples.iter().map(|samples| {
                let mut values: Vec<f64> = samples.iter().map(|sample| sample[quantity]).collect();
                [0.25, 0.5, 0.75].map(|q| quantile(&mut values, q))
            });
            self.report(workload, &contestants.iter().zip(quartiles).collect::<Vec<_>>());
        }
    }

    fn report<const N: usize>(&mut self, workload: &str, results: &[(&Contestant<N>, [f64; 3])]) {
        let best = |role| {
            let candidates = results.iter().filter(|(contestant, _)| contestant.role == role);
            candidates.map(|(contestant, [_, median, _])| (contestant.name, *median)).min_by(|a, b| a.1.total_cmp(&b.1))
        };
        let ((_, subject), (peer_name, peer)) =
            best(Role::Subject).zip(best(Role::Peer)).expect("a subject and a peer");
        println!("\n{workload}");
        for (contestant, [low, median, high]) in results {
            let (time, spread) = (format_nanos(*median), 100.0 * (high - low) / median);
            println!("  {:<28}{time:>10}   spread {spread:>3.0}%   ratio {:>5.2}", contestant.name, median / peer);
        }
        self.rows.push(Row { workload: workload.to_owned(), subject, peer_name, peer });
    }

    pub fn print_summary(&self) {
        println!("\n| workload | glasspool | compared with | its time | ratio |\n|---|--:|---|--:|--:|");
        for row in &self.rows {
            let (subject, peer) = (format_nanos(row.subject), format_nanos(row.peer));
            println!("| {} | {subject} | {} | {peer} | {:.2} |", row.workload, row.peer_name, row.ratio());
        }
        for family in ["unbounded", "large bounded"] {
            let logs: Vec<_> =
                self.rows.iter().filter(|row| row.workload.starts_with(family)).map(|r| r.ratio().ln()).collect();
            if !logs.is_empty() {
                println!("geometric mean, {family}: {:.2}", (logs.iter().sum::<f64>() / logs.len() as f64).exp());
            }
        }
    }
}

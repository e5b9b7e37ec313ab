//! The ratios of one run, or of several.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use anyhow::Context;

use crate::rounds::format_nanos;

/// One workload in one run.
pub struct Row {
    pub workload: String,
    /// glasspool's median time.
    pub nanos: f64,
    /// The peer against which the ratio was worst.
    pub peer: String,
    pub ratio: f64,
}

/// Adds this run's rows to a file of tab-separated values, and gives all that it then holds.
pub fn add_to_file(path: &Path, rows: &[Row]) -> anyhow::Result<Vec<Row>> {
    let mut file = OpenOptions::new().create(true).append(true).open(path)?;
    for Row { workload, nanos, peer, ratio } in rows {
        writeln!(file, "{workload}\t{nanos}\t{peer}\t{ratio}")?;
    }
    let parse = |line: &str| {
        let [workload, nanos, peer, ratio] = Vec::from_iter(line.split('\t')).try_into().ok()?;
        Some(Row {
            workload: workload.into(),
            nanos: nanos.parse().ok()?,
            peer: peer.into(),
            ratio: ratio.parse().ok()?,
        })
    };
    std::fs::read_to_string(path)?
        .lines()
        .map(|line| parse(line).with_context(|| format!("not a row: {line}")))
        .collect()
}

/// The runs of one workload, by rising ratio.
pub struct Runs<'a>(Vec<&'a Row>);

impl Runs<'_> {
    pub fn median(&self) -> &Row {
        self.0[self.0.len() / 2]
    }
}

/// In the order that the workloads first appear.
pub fn by_workload(rows: &[Row]) -> Vec<Runs<'_>> {
    let mut all: Vec<Runs> = Vec::new();
    for row in rows {
        match all.iter_mut().find(|runs| runs.median().workload == row.workload) {
            Some(Runs(runs)) => runs.insert(runs.partition_point(|other| other.ratio < row.ratio), row),
            None => all.push(Runs(vec![row])),
        }
    }
    all
}

/// As Markdown.
pub fn print(all: &[Runs]) {
    println!("\n| workload | glasspool | compared with | ratio | range | runs |\n|---|--:|---|--:|--:|--:|");
    for runs in all {
        let (Row { workload, nanos, peer, ratio }, count) = (runs.median(), runs.0.len());
        let (time, low, high) = (format_nanos(*nanos), runs.0[0].ratio, runs.0[count - 1].ratio);
        println!("| `{workload}` | {time} | {peer} | {ratio:.2} | {low:.2}–{high:.2} | {count} |");
    }
}

//! Keeps `docs/metrics.md` true to the catalogue.

use std::fmt::Write;
use std::{env, fs};

use super::catalogue::CATALOGUE;
use super::metric::{Metric, Source};
use crate::stats::Stats;
use crate::{Registry, ThreadPool};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
const MARKER: &str = "<!-- generated from src/export/catalogue.rs -->\n";

fn values_of(metric: &Metric, label: &str, stats: &Stats) -> String {
    let mut values = Vec::new();
    metric.each_series(stats, |labels, _| {
        let value = labels.iter().find(|(key, _)| *key == label).unwrap().1.to_owned();
        if !values.contains(&value) {
            values.push(value);
        }
    });
    values.join(", ")
}

fn table() -> String {
    let pool = ThreadPool::single("manual").registry(&Registry::new()).build().unwrap();
    let mut table = String::from("\n| Name | Type | Labels | Meaning |\n|---|---|---|---|\n");
    for metric in CATALOGUE {
        let task = matches!(metric.source, Source::Task(_)).then(|| "`task`".to_owned());
        let own = metric.labels.iter().map(|label| format!("`{label}`: {}", values_of(metric, label, &pool.stats())));
        let labels: Vec<_> = task.into_iter().chain(own).collect();
        let (name, kind) = (metric.name.strip_prefix("glasspool_").unwrap(), metric.kind.as_str());
        writeln!(table, "| `{name}` | {kind} | {} | {} |", labels.join("; "), metric.help).unwrap();
    }
    table + "\n"
}

#[test]
fn the_reference_lists_the_catalogue() {
    let page = fs::read_to_string(PATH).unwrap().replace("\r\n", "\n");
    let [before, listed, after] = page.split(MARKER).collect::<Vec<_>>()[..] else { panic!("expected two markers") };
    if listed != table() && env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PATH, [before, &table(), after].join(MARKER)).unwrap();
    }
    assert!(listed == table(), "docs/metrics.md is stale: run `UPDATE_DOCS=1 cargo test --lib manual`");
}

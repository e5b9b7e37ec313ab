//! Keeps `docs/metrics.md` true to the catalogue, and the catalogue to its rules.

use std::collections::HashSet;
use std::fmt::Write;
use std::{env, fs};

use super::catalogue::{CATALOGUE, HISTOGRAMS};
use super::family::{MetricFamily, MetricKind, MetricSeries};
use super::metric::{PoolSnapshot, Source};
use crate::{Registry, ThreadPool};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
const MARKER: &str = "<!-- generated from src/export/catalogue.rs -->\n";

/// The label, with the values that every pool has for it. A label whose values come and go has none, and the runbook
/// lists the codes.
fn describe(label: &str, family: &MetricFamily) -> String {
    let mut values = Vec::new();
    for (_, value) in family.series.iter().flat_map(MetricSeries::labels).filter(|(key, _)| *key == label) {
        if !values.contains(&value) {
            values.push(value);
        }
    }
    if values.is_empty() || label == "code" {
        format!("`{label}`")
    } else {
        format!("`{label}`: {}", values.join(", "))
    }
}

fn table() -> String {
    let registry = Registry::new();
    let _pool = ThreadPool::single("manual").registry(&registry).build().unwrap();
    let pools = PoolSnapshot::all(&registry);
    let mut table = String::from("\n| Name | Type | Labels | Meaning |\n|---|---|---|---|\n");
    for metric in CATALOGUE {
        let task = matches!(metric.source, Source::Task(_)).then(|| "`task`".to_owned());
        let family = metric.read(&pools);
        let own = metric.labels.iter().map(|label| describe(label, &family));
        let labels: Vec<_> = task.into_iter().chain(own).collect();
        let (name, kind) = (metric.name.strip_prefix("glasspool_").unwrap(), metric.kind.as_str());
        let first_sentence = metric.help.split(". ").next().unwrap().trim_end_matches('.');
        writeln!(table, "| `{name}` | {kind} | {} | {first_sentence} |", labels.join("; ")).unwrap();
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

#[test]
fn every_name_has_the_form_that_the_exporters_rely_on() {
    let mut stems = HashSet::new();
    for family in CATALOGUE.iter().map(|metric| metric.read(&[])) {
        let name = family.name;
        assert_eq!(name.ends_with("_total"), family.kind == MetricKind::Counter, "{name}");
        assert_eq!(name.contains("_seconds"), family.unit.is_some(), "{name}");
        assert_eq!(HISTOGRAMS.contains(&name), family.kind == MetricKind::Histogram, "{name}");
        assert!(stems.insert(family.stem()), "{name} differs from another only in its suffixes");
        // The text formats escape these in different ways, and `prometheus-client` not at all.
        assert!(!family.help.contains(['"', '\\', '\n']), "{name}");
    }
}

//! Dashboards and alerts use only the metrics, labels and label values that are exported.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex_lite::Regex;
use serde_json::Value;

use crate::page::Page;
use crate::stage;

/// The values of each label of each metric.
struct Exported(BTreeMap<String, BTreeMap<String, BTreeSet<String>>>);

fn captures<const N: usize>(pattern: &str, text: &str) -> Vec<[String; N]> {
    let group = |found: &regex_lite::Captures, at| found.get(at + 1).map_or("", |part| part.as_str()).to_owned();
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| std::array::from_fn(|at| group(&found, at))).collect()
}

fn matchers(text: &str) -> Vec<[String; 2]> {
    captures(r#"(\w+)\s*[=!]~?=?\s*"((?:[^"\\]|\\.)*)""#, text)
}

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// A series for each counter and gauge in the table that is generated from the catalogue. It has those that a pool at
/// rest, or another operating system, does not export.
fn documented() -> Vec<String> {
    let rows = captures(r"(?m)^\| `(\w+)` \| (?:gauge|counter) \|([^|]*)\|", &read("docs/metrics.md"));
    let series = |[name, labels]: [String; 2]| {
        let labels: Vec<_> =
            captures(r"`(\w+)`", &labels).into_iter().map(|[label]| format!(r#"{label}="""#)).collect();
        format!(r#"{name}{{pool="",{}}}"#, labels.join(","))
    };
    rows.into_iter().map(series).collect()
}

impl Exported {
    fn new() -> Self {
        let (registry, _pools) = stage::everything();
        let _runtime = stage::watched(&registry);
        let mut exported = Self(BTreeMap::new());
        // A host of the `metrics` facade renders this, unless it sets buckets.
        let summary = r#"task_wait_seconds{pool="",quantile="0.99"}"#.to_owned();
        for series in Page::of(&registry).series.into_keys().chain(documented()).chain([summary]) {
            let (name, labels) = series.split_once('{').unwrap();
            let known = exported.0.entry(name.to_owned()).or_default();
            // Prometheus adds these two.
            for [label, value] in matchers(&format!(r#"job="",instance="",{labels}"#)) {
                known.entry(label).or_default().insert(value);
            }
        }
        // Pools at rest have no finding, but they count the seconds of every code.
        if let Some(codes) = exported.0.get("finding_seconds_total").map(|labels| labels["code"].clone()) {
            exported.0.entry("finding_active".to_owned()).or_default().insert("code".to_owned(), codes);
        }
        exported
    }

    /// What a query, with its legend or annotations, uses that does not exist.
    fn unknown_in(&self, query: &str) -> Vec<String> {
        let (mut unknown, mut available) = (Vec::new(), BTreeSet::new());
        for [name, selector] in captures(r"\bglasspool_(\w+)(?:\{([^}]*)\})?", query) {
            let Some(labels) = self.0.get(&name) else {
                unknown.push(name);
                continue;
            };
            available.extend(labels.keys().cloned());
            for [label, pattern] in matchers(&selector) {
                let exists =
                    |value: &str| labels.get(&label).is_some_and(|all| value.starts_with('$') || all.contains(value));
                unknown
                    .extend(pattern.split('|').filter(|value| !exists(value)).map(|value| format!("{label}={value}")));
            }
        }
        // Labels that the query makes itself: in label_replace, label_join or count_values, or as a rule's own.
        available.extend(captures::<2>(r#"(?:, |\()"(\w+)", |labels:\s+(\w+):"#, query).concat());
        let grouping = r"\b(?:by|on|without|ignoring|group_left|group_right) ?\(([\w, ]*)\)";
        let (legend, annotation, variable) = (r"\{\{(\w+)\}\}", r"\$labels\.(\w+)", r"\}, (\w+)\)");
        for list in captures::<4>(&[grouping, legend, annotation, variable].join("|"), query).concat() {
            let labels = list.split([',', ' ']).filter(|label| !label.is_empty());
            unknown.extend(labels.filter(|label| !available.contains(*label)).map(str::to_owned));
        }
        unknown
    }
}

/// Each object that has a query, as that query and the strings beside it.
fn queries(json: &Value) -> Vec<String> {
    match json {
        Value::Array(items) => items.iter().flat_map(queries).collect(),
        Value::Object(fields) => {
            let has_query = ["expr", "query"].iter().any(|key| json[key].as_str().is_some_and(|q| q.contains('{')));
            let own = has_query.then(|| fields.values().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"));
            fields.values().flat_map(queries).chain(own).collect()
        }
        _ => Vec::new(),
    }
}

/// A rule, followed by the recording rules that it reads, which must come before it.
fn with_its_records(rule: &str, earlier: &[&str]) -> String {
    let (_name, body) = rule.split_once('\n').unwrap();
    let names: BTreeSet<_> = captures(r"(glasspool:[\w:]+)", body).into_iter().map(|[name]| name + "\n").collect();
    let mut text = body.to_owned();
    for name in names {
        let records: Vec<_> = (0..earlier.len()).filter(|&at| earlier[at].starts_with(&name)).collect();
        assert!(!records.is_empty(), "no earlier rule records {name}");
        text.extend(records.into_iter().map(|at| with_its_records(earlier[at], &earlier[..at])));
    }
    text
}

#[test]
fn every_dashboard_and_rule_uses_only_what_is_exported() {
    let rules =
        Regex::new("(?m)^ *#.*").unwrap().replace_all(&read("dashboards/prometheus/alerts.yml"), "").into_owned();
    let rules: Vec<_> = Regex::new("- (?:alert|record): ").unwrap().split(&rules).skip(1).collect();
    let mut files = vec![(0..rules.len()).map(|at| with_its_records(rules[at], &rules[..at])).collect()];
    for name in ["fleet", "pool", "lifecycle", "scheduled"] {
        files.push(queries(&serde_json::from_str(&read(&format!("dashboards/grafana/{name}.json"))).unwrap()));
    }
    assert!(files.iter().all(|queries| queries.len() >= 8), "some queries were not found");
    let exported = Exported::new();
    let unknown: BTreeSet<_> = files.concat().iter().flat_map(|query| exported.unknown_in(query)).collect();
    assert_eq!(unknown, BTreeSet::new());
}

#[test]
fn every_finding_has_its_words_on_the_dashboards_and_an_entry_in_the_runbook() {
    let (causes, runbook) = (read("dashboards/generate/findings.py"), read("docs/runbook.md"));
    let mut codes = Exported::new().0["finding_seconds_total"]["code"].clone();
    codes.remove("");
    assert!(codes.contains("self_deadlock"), "the codes were not found");
    for code in codes {
        assert!(causes.contains(&format!("Cause({code:?},")), "findings.py lacks {code}");
        assert!(runbook.contains(&format!("\n### {code}\n")), "the runbook lacks {code}");
    }
}

#[test]
fn the_check_notices_each_kind_of_mistake() {
    let query = r#"glasspool_treads + sum by (pool, task) (glasspool_state{state!="over", why=~"$x"}) {{from}}"#;
    assert_eq!(Exported::new().unknown_in(query), ["treads", "state=over", "why=$x", "task", "from"]);
}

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

impl Exported {
    fn new() -> Self {
        let (registry, _pools) = stage::everything();
        let mut exported = Self(BTreeMap::new());
        // Only Linux has this one.
        let cpu = r#"cpu_seconds_total{pool=""}"#.to_owned();
        for series in Page::of(&registry).series.into_keys().chain([cpu]) {
            let (name, labels) = series.split_once('{').unwrap();
            let known = exported.0.entry(name.to_owned()).or_default();
            // Prometheus adds these two.
            for [label, value] in matchers(&format!(r#"job="",instance="",{labels}"#)) {
                known.entry(label).or_default().insert(value);
            }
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

#[test]
fn every_dashboard_and_rule_uses_only_what_is_exported() {
    let (exported, root) = (Exported::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("dashboards"));
    let rules = fs::read_to_string(root.join("prometheus/alerts.yml")).unwrap();
    let mut files = vec![rules.split("- alert:").skip(1).map(str::to_owned).collect()];
    for file in fs::read_dir(root.join("grafana")).unwrap() {
        files.push(queries(&serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap()));
    }
    assert!(files.len() >= 5 && files.iter().all(|queries| queries.len() >= 8), "some queries were not found");
    for query in files.concat() {
        assert_eq!(exported.unknown_in(&query), [""; 0], "in {query}");
    }
}

#[test]
fn the_check_notices_each_kind_of_mistake() {
    let query = r#"glasspool_treads + sum by (pool, task) (glasspool_state{state!="over", why=~"$x"}) {{from}}"#;
    assert_eq!(Exported::new().unknown_in(query), ["treads", "state=over", "why=$x", "task", "from"]);
}

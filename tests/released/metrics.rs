//! `/metrics`: names, types, labels and the labels' values.
//!
//! New metrics and new values of a label pass. A new label on a released metric does not: it would stop that metric
//! from matching others in a query.

use regex_lite::Regex;

use crate::{fixture, stage};

#[test]
fn every_released_series_is_exported_with_its_type() {
    let label = Regex::new(r#"(\w+)="([^"]*)""#).unwrap();
    let describe = |line: &str| {
        if line.starts_with("# TYPE ") {
            return Some(line.to_owned());
        }
        let (name, labels) = line.split_once('{').filter(|_| !line.starts_with('#'))?;
        let mut labels = Vec::from_iter(label.captures_iter(labels).map(|found| match found.extract().1 {
            // These are the user's own names. The pool's start with an underscore.
            [key @ ("pool" | "task"), value] if !value.starts_with('_') => key.to_owned(),
            [key, value] => format!("{key}={value}"),
        }));
        labels.sort();
        Some(format!("{name} {}", labels.join(" ")))
    };
    fixture::assert_none_lost("metrics.txt", &stage::fetch("/metrics").lines().filter_map(describe).collect());
}

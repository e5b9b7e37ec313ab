//! Exposition text, parsed.

use std::collections::{BTreeMap, BTreeSet};

use glasspool::{BUCKETS, HISTOGRAMS, Registry, prometheus};
use metrics_exporter_prometheus::{Matcher, PrometheusBuilder};

#[derive(Debug, PartialEq)]
pub struct Page {
    /// By the name and labels as the page spells them, less `glasspool_`.
    pub series: BTreeMap<String, f64>,
    pub comments: BTreeSet<String>,
}

impl Page {
    pub fn of(registry: &Registry) -> Self {
        Self::parse(&prometheus::render(registry))
    }

    pub fn parse(text: &str) -> Self {
        let mut page = Self { series: BTreeMap::new(), comments: BTreeSet::new() };
        for line in text.lines().filter(|line| !line.is_empty()) {
            let is_new = if line.starts_with('#') {
                page.comments.insert(line.to_owned())
            } else {
                let (series, value) = line.strip_prefix("glasspool_").unwrap().rsplit_once(' ').unwrap();
                page.series.insert(series.to_owned(), value.parse().unwrap()).is_none()
            };
            assert!(is_new, "repeated: {line}");
        }
        page
    }

    /// The series of the metric named first that have every label after it: `"state state=running"`.
    pub fn select(&self, query: &str) -> Vec<f64> {
        let mut words = query.split(' ');
        let name = format!("{}{{", words.next().unwrap());
        let labels: Vec<_> = words.map(|label| label.replacen('=', "=\"", 1) + "\"").collect();
        let fits = |series: &str| series.starts_with(&name) && labels.iter().all(|label| series.contains(label));
        self.series.iter().filter(|(series, _)| fits(series)).map(|(_, &value)| value).collect()
    }

    #[track_caller]
    pub fn sum(&self, query: &str) -> f64 {
        self.select(query).into_iter().reduce(|a, b| a + b).unwrap_or_else(|| panic!("no series {query}"))
    }

    #[track_caller]
    pub fn assert_sums(&self, expected: &[(&str, u32)]) {
        for &(query, sum) in expected {
            assert_eq!(self.sum(query), f64::from(sum), "{query}");
        }
    }
}

/// The facade's exporter, as the manual sets it up.
pub fn exporter() -> PrometheusBuilder {
    let with_buckets = |builder: PrometheusBuilder, name: &&str| {
        builder.set_buckets_for_metric(Matcher::Full(name.to_string()), BUCKETS).unwrap()
    };
    HISTOGRAMS.iter().fold(PrometheusBuilder::new(), with_buckets)
}

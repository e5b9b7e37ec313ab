//! `Registry::collect`.

use glasspool::{MetricKind, MetricUnit, MetricValue, Registry};

use crate::stage::{self, AWKWARD_NAME};

#[test]
fn an_empty_registry_has_no_families() {
    assert!(Registry::new().collect().is_empty());
}

#[test]
fn a_family_has_the_pages_name_and_its_labels_unescaped() {
    let (registry, _pools) = stage::everything();
    let families = registry.collect();
    let busy = families.iter().find(|family| family.name == "glasspool_busy_seconds_total").unwrap();
    assert_eq!((busy.stem(), busy.kind, busy.unit), ("glasspool_busy", MetricKind::Counter, Some(MetricUnit::Seconds)));
    let awkward = [("pool", AWKWARD_NAME), ("task", AWKWARD_NAME)];
    assert_eq!(busy.series.iter().filter(|series| series.labels().eq(awkward)).count(), 1);
}

#[test]
fn every_series_fits_its_family() {
    let (registry, _pools) = stage::everything();
    for family in registry.collect() {
        let keys: Vec<_> = family.series[0].labels().map(|(key, _)| key).collect();
        assert_eq!(keys[0], "pool");
        for series in &family.series {
            assert!(series.labels().map(|(key, _)| key).eq(keys.iter().copied()), "{}", family.name);
            let is_histogram = matches!(series.value(), MetricValue::Histogram(_));
            assert_eq!(is_histogram, family.kind == MetricKind::Histogram, "{}", family.name);
        }
    }
}

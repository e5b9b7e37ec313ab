//! The one reading that every exporter is written on.

use super::catalogue::CATALOGUE;
use super::family::MetricFamily;
use super::metric::PoolSnapshot;
use crate::registry::Registry;

impl Registry {
    /// Every metric of every pool as of now, in no library's types: the base for an exporter of your own.
    ///
    /// All come from one snapshot of each pool. A series that does not apply at the moment is left out, and so is a
    /// family that has no series. The cost grows with the number of series, and not with the tasks that have run.
    ///
    /// ```
    /// use glasspool::{MetricValue, Registry, ThreadPool};
    ///
    /// let registry = Registry::new();
    /// let _pool = ThreadPool::fixed("images", 2).registry(&registry).build()?;
    ///
    /// let families = registry.collect();
    /// let series = &families.iter().find(|family| family.name == "glasspool_max_threads").unwrap().series[0];
    /// assert_eq!(series.labels().collect::<Vec<_>>(), [("pool", "images")]);
    /// assert_eq!(series.value(), MetricValue::Integer(2));
    /// # anyhow::Ok(())
    /// ```
    pub fn collect(&self) -> Vec<MetricFamily> {
        let pools = PoolSnapshot::all(self);
        let mut families: Vec<_> = CATALOGUE.iter().map(|metric| metric.read(&pools)).collect();
        families.retain(|family| !family.series.is_empty());
        families
    }
}

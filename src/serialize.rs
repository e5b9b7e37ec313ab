//! How times appear in serialized statistics, events and findings: as seconds, like the metrics.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};

pub(crate) fn seconds<S: Serializer>(value: &(impl Into<Option<Duration>> + Copy), to: S) -> Result<S::Ok, S::Error> {
    (*value).into().map(|duration| duration.as_secs_f64()).serialize(to)
}

pub(crate) fn timestamp<S: Serializer>(at: &(impl Into<Option<SystemTime>> + Copy), to: S) -> Result<S::Ok, S::Error> {
    (*at).into().map(crate::clock::unix_seconds).serialize(to)
}

pub(crate) fn display<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

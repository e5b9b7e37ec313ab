//! The settings that a request names, and what they change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::value::MapDeserializer;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::{Map, Value};

use crate::Config;
use crate::record::model::ChangedSetting;

/// What a scheduled pool's builder can set. The rest is how such a pool works.
const OF_A_SCHEDULED_POOL: [&str; 9] = [
    "core_threads",
    "max_threads",
    "keep_alive",
    "run_timeout",
    "stuck_after",
    "wait_target",
    "expect_backlog",
    "monitor",
    "sample_computing",
];

/// A `Config` remembers which keys it was read from.
pub(super) struct Patch(Config);

/// An object's entries as they were sent, so that a key that is given twice can be refused.
struct Entries(Vec<(String, Value)>);

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Entries(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

impl Patch {
    /// As a settings file is read, and with `limit_running.NAME` for one entry of a table.
    pub(super) fn parse(json: &[u8]) -> Result<Self, String> {
        let not_settings = |error| format!(r#"the body is not JSON such as {{"max_threads": 8}}: {error}"#);
        let Entries(entries) = serde_json::from_slice(json).map_err(not_settings)?;
        let (mut settings, mut tables) = (Vec::new(), BTreeMap::<String, Map<_, _>>::new());
        for (path, value) in entries {
            match path.split_once('.') {
                None => settings.push((path, value)),
                Some((table, name)) => {
                    if tables.entry(table.to_owned()).or_default().insert(name.to_owned(), value).is_some() {
                        return Err(format!("{path:?} is given twice: keep one"));
                    }
                }
            }
        }
        settings.extend(tables.into_iter().map(|(key, table)| (key, Value::Object(table))));
        let settings = MapDeserializer::<_, serde_json::Error>::new(settings.into_iter());
        Config::deserialize(settings).map(Self).map_err(|error| error.to_string())
    }

    /// The new settings, which are yet to be validated.
    pub(super) fn applied_to(&self, old: &Config, is_scheduled: bool) -> Result<Config, String> {
        let mut new = self.0.clone().laid_over(old.clone());
        let (core, max) = self.0.sizes_over(None, None);
        (new.core_threads, new.max_threads) = match is_scheduled {
            true => (core.or(max).unwrap_or(old.core_threads), max.or(core).unwrap_or(old.max_threads)),
            false => (core.unwrap_or(old.core_threads), max.unwrap_or(old.max_threads)),
        };
        let changed = differences(old, &new);
        if is_scheduled && new.core_threads != new.max_threads {
            return Err("a scheduled pool has one size: give core_threads or max_threads, or the same for both".into());
        }
        match changed.iter().find(|setting| is_scheduled && !OF_A_SCHEDULED_POOL.contains(&&*setting.key)) {
            Some(setting) => {
                Err(format!("a scheduled pool has no {:?}: it has {}", setting.key, OF_A_SCHEDULED_POOL.join(", ")))
            }
            None => Ok(new),
        }
    }
}

/// Each can be sent back as it is, so the old values undo the change.
pub(super) fn differences(old: &Config, new: &Config) -> Vec<ChangedSetting> {
    let (mut old, mut new) = (flatten(old), flatten(new));
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()).cloned());
    let pair = |key: String| ChangedSetting {
        old: old.remove(&key).unwrap_or_default(),
        new: new.remove(&key).unwrap_or_default(),
        key,
    };
    keys.into_iter().map(pair).filter(|setting| setting.old != setting.new).collect()
}

fn flatten(config: &Config) -> Map<String, Value> {
    let Ok(Value::Object(mut settings)) = serde_json::to_value(config) else { unreachable!("it is a struct") };
    for (table, limits) in [("limit_running", &config.limit_running), ("limit_queued", &config.limit_queued)] {
        settings.remove(table);
        settings.extend(limits.iter().map(|(name, &limit)| (format!("{table}.{name}"), limit.into())));
    }
    settings
}

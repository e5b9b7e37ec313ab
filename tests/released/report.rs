//! `/pools.json`: each key with its type, and the words that a program can match on.

use std::collections::BTreeSet;

use glasspool::FindingCode::*;
use glasspool::Registry;
use serde_json::{Value, to_value};

use crate::support::Gate;
use crate::{fixture, stage};

/// The keys whose values come from a fixed set of words.
const ENUMS: [&str; 10] =
    ["action", "code", "from", "growth", "outcome", "queue", "reason", "rejection", "state", "to"];

/// Adds a line for `value`, and one for everything inside it.
fn describe(path: &str, value: &Value, lines: &mut BTreeSet<String>) {
    let description = match value {
        Value::Object(fields) => {
            // Each kind of event has its own keys.
            let kind = fields.get("kind").and_then(Value::as_str).map_or_else(String::new, |kind| format!("({kind})"));
            fields.iter().for_each(|(key, field)| describe(&format!("{path}{kind}.{key}"), field, lines));
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| describe(&format!("{path}[]"), item, lines));
            "array"
        }
        Value::String(_) if path.rsplit('.').next().is_some_and(|key| ENUMS.contains(&key)) => &value.to_string(),
        Value::String(_) => "string",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::Bool(_) => "boolean",
        Value::Null => "null",
    };
    lines.insert(format!("{path}: {description}"));
}

#[test]
fn every_released_key_is_served_with_its_type() {
    let mut lines = BTreeSet::new();
    describe("$", &serde_json::from_str(&stage::fetch("/pools.json")).unwrap(), &mut lines);
    fixture::assert_none_lost("pools.txt", &lines);
}

/// Most findings take a timed load to stage, so this gives one finding each code in turn, and a size.
#[test]
fn every_released_finding_keeps_its_code() {
    let gate = Gate::default();
    let pool = stage::jammed(&Registry::new(), &gate);
    let mut finding = pool.diagnose().into_iter().find(|finding| finding.code == StuckTask).unwrap();
    gate.open();

    let mut lines = BTreeSet::new();
    let codes =
        [SelfDeadlock, SpawnFailing, StuckTask, NeverGrows, SaturatedCpu, SaturatedBlocked, Saturated, ScheduleFailing];
    for code in codes {
        (finding.code, finding.suggested_threads) = (code, Some(4));
        describe(&format!("{code:?}"), &to_value(&finding).unwrap(), &mut lines);
    }
    lines.retain(|line| line.contains(".code:") || line.contains(".suggested_threads:"));
    fixture::assert_none_lost("findings.txt", &lines);
}

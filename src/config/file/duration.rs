//! Durations as people type them.
//!
//! `humantime` knows the units, but is given one number and unit at a time: left to itself it takes `1M` for a month
//! and `1 5s` for 15 seconds, and panics on some sums that overflow.

use std::time::Duration;

use super::parse::{ungroup, unquote, word};
use super::value::{Parsed, Value};

const FORMS: &str = r#"a duration such as "250ms", "30s" or "1m 30s""#;

enum Mistake {
    Malformed,
    NoUnit,
    MinutesOrMonths,
    OutOfRange,
}

pub(super) fn is_forever(value: &Value) -> bool {
    matches!(word(value).as_deref(), Some("forever" | "infinite" | "infinity" | "unlimited"))
}

pub(super) fn parse(value: &Value) -> Parsed<Duration> {
    let duration = match value {
        _ if is_forever(value) => Ok(Duration::MAX),
        Value::Text(text) => parse_text(unquote(text)),
        Value::Integer(_) | Value::Float(_) => parse_text(&value.to_string()),
        _ => Err(Mistake::Malformed),
    };
    duration.map_err(|mistake| match mistake {
        Mistake::Malformed => format!("expected {FORMS}, found {value}"),
        Mistake::NoUnit => format!("a unit is missing in {value}: expected {FORMS}"),
        Mistake::MinutesOrMonths => format!(r#"the M in {value} could be minutes or months: write "1m" or "1month""#),
        Mistake::OutOfRange => format!(r#"{value} is too large or too precise: write {FORMS}, or "forever""#),
    })
}

fn parse_text(text: &str) -> Result<Duration, Mistake> {
    // Zero is the same in every unit.
    if text.parse() == Ok(0.0) {
        return Ok(Duration::ZERO);
    }
    let Some(iso_8601) = text.strip_prefix(['P', 'p']) else {
        return sum(text.strip_prefix('+').unwrap_or(text));
    };
    // As Java writes them: PT1M30S. After the T, an M is minutes.
    let iso_8601 = iso_8601.to_uppercase();
    let (date, time) = iso_8601.split_once('T').unwrap_or((&iso_8601, ""));
    sum(&format!("{date}{}", time.to_lowercase()))
}

/// Adds up numbers with units, such as `1h 30m` or `1 hour, 30 minutes`.
fn sum(mut text: &str) -> Result<Duration, Mistake> {
    let mut total = Duration::ZERO;
    loop {
        let (number, rest) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_alphabetic()).unwrap_or(rest.len()));
        total = total.checked_add(span(number.trim(), unit)?).ok_or(Mistake::OutOfRange)?;
        if rest.is_empty() {
            return Ok(total);
        }
        text = rest.trim_start_matches(|c: char| c == ',' || c.is_whitespace());
        text = text.strip_prefix("and ").unwrap_or(text);
    }
}

fn span(number: &str, unit: &str) -> Result<Duration, Mistake> {
    // No commas: "1,500s" is a second and a half in much of the world.
    let digits = |whole| ungroup(whole, char::is_whitespace).ok_or(Mistake::Malformed);
    let number = match number.split_once('.') {
        Some(("", fraction)) => format!("0.{fraction}"),
        Some((whole, fraction)) => format!("{}.{fraction}", digits(whole)?),
        None => digits(number)?,
    };
    if !number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
        return Err(Mistake::Malformed);
    }
    let lowercase = unit.to_lowercase();
    let unit = match &*lowercase {
        "" => return Err(Mistake::NoUnit),
        _ if unit == "M" => return Err(Mistake::MinutesOrMonths),
        "nanosecond" | "nanoseconds" | "nsecs" => "ns",
        // The micro sign, and the Greek letter that looks the same.
        "microsecond" | "microseconds" | "micros" | "usecs" | "\u{b5}s" | "\u{3bc}s" => "us",
        "millisecond" | "milliseconds" | "msecs" => "ms",
        unit => unit,
    };
    humantime::parse_duration(&format!("{number}{unit}")).map_err(|error| match error {
        humantime::DurationError::NumberOverflow => Mistake::OutOfRange,
        _ => Mistake::Malformed,
    })
}

//! Reading a cron expression and a time zone as a job's times.
//!
//! crontab, Quartz, Spring and Go's robfig/cron each have a dialect. A line is read if all those that would take it agree
//! on its times. If they do not, the error says how to write each meaning. What is read is spelled out as plain lists for
//! `croner`, which finds the dates.

mod field;
mod line;
mod search;
#[cfg(test)]
mod tests;
mod weekdays;

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::fmt::{friendly, temporal};
use jiff::tz::{TimeZone, TimeZoneDatabase};

use self::search::Search;
use super::ScheduleError;
use crate::engine::holding::Cadence;
use crate::engine::holding::periodic::{First, calendar::Calendar};

/// The most characters in an expression or a zone's name.
const LONGEST: usize = 1024;

/// What was read, or why it was refused and what to write instead.
type Parsed<T> = Result<T, String>;

pub(super) fn read(expression: &str, time_zone: &str, now: SystemTime) -> Result<(First, Cadence), ScheduleError> {
    let invalid = |problem| ScheduleError::Expression { expression: cut(expression), problem };
    if expression.chars().nth(LONGEST).is_some() {
        return Err(invalid(format!("it is longer than {LONGEST} characters")));
    }
    // A word processor turns a hyphen into a dash.
    let text = unquote(without_comment(expression)).replace(['\u{2010}', '\u{2011}', '\u{2013}', '\u{2212}'], "-");
    let (own_zone, text) = split_zone(&text);
    let zone = zone(own_zone.filter(|_| time_zone.trim().is_empty()).unwrap_or(time_zone))?;
    if let Some(own_zone) = own_zone {
        if !is_same(&self::zone(own_zone)?, &zone) {
            let given = time_zone.trim();
            return Err(invalid(format!("it names the time zone {own_zone:?}, and {given:?} is given too: keep one")));
        }
    }
    let (word, rest) = split_word(text);
    if word.eq_ignore_ascii_case("@every") {
        let period = period(rest).map_err(invalid)?;
        return Ok((First::After(period), Cadence::FixedRate(period)));
    }
    let search = line::parse(text).and_then(|line| Search::new(&line, zone, now)).map_err(invalid)?;
    Ok((First::ByCalendar(Calendar::pure(move |after| search.next(after))), Cadence::Calendar))
}

fn cut(text: &str) -> String {
    text.chars().take(LONGEST).collect()
}

/// `text` without the spaces and quotes that a settings file leaves around it.
fn unquote(text: &str) -> &str {
    let text = text.trim();
    let quotes = [('"', '"'), ('\'', '\''), ('`', '`'), ('\u{201c}', '\u{201d}')];
    quotes.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close)).map_or(text, str::trim)
}

/// `MON#2` is no comment, and `MON #2` is more likely a slip than one.
fn without_comment(text: &str) -> &str {
    let starts_comment = |&at: &usize| {
        text[..at].ends_with(char::is_whitespace) && !text[at + 1..].trim_start().starts_with(|c: char| c.is_numeric())
    };
    text.match_indices('#').map(|(at, _)| at).find(starts_comment).map_or(text, |at| &text[..at])
}

fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Splits off Go's `CRON_TZ=Asia/Tokyo` or `TZ=Asia/Tokyo`.
fn split_zone(text: &str) -> (Option<&str>, &str) {
    let (word, rest) = split_word(text);
    match word.split_once('=') {
        Some((name, zone)) if ["CRON_TZ", "TZ"].contains(&&*name.to_uppercase()) => (Some(zone), rest),
        _ => (None, text),
    }
}

fn zone(given: &str) -> Result<TimeZone, ScheduleError> {
    let name = unquote(&cut(given)).replace(' ', "_");
    let zone = if name.starts_with(['+', '-']) {
        // Only a bare offset: "UTC+2" is east of Greenwich in Java, and west of it in POSIX.
        temporal::DateTimeParser::new().parse_time_zone(&name)
    } else if name.eq_ignore_ascii_case("Z") {
        Ok(TimeZone::UTC)
    } else {
        // Some systems ship older names, such as US/Pacific, in a package of their own.
        TimeZone::get(&name).or_else(|_| TimeZoneDatabase::bundled().get(&name))
    };
    zone.ok().filter(|zone| !zone.is_unknown()).ok_or_else(|| ScheduleError::TimeZone { name: cut(given) })
}

/// Whether two zones keep the same time from now on, as a zone and its older name do.
fn is_same(one: &TimeZone, other: &TimeZone) -> bool {
    let now = Timestamp::now();
    let changes = |zone: &TimeZone| {
        Vec::from_iter(zone.following(now).take(100).map(|change| (change.timestamp(), change.offset())))
    };
    one.to_offset(now) == other.to_offset(now) && changes(one) == changes(other)
}

/// The argument of Go's `@every`.
fn period(text: &str) -> Parsed<Duration> {
    let advice = "`@every` takes a time above zero, in units of up to hours, such as 90m or 1h30m";
    // jiff would take "1,500s" for a second and a half.
    let period = friendly::SpanParser::new().parse_unsigned_duration(text).ok().filter(|_| !text.contains(','));
    period.filter(|period| !period.is_zero()).ok_or_else(|| advice.to_owned())
}

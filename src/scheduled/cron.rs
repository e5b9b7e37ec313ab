//! Reading a cron expression and a time zone as a calendar's rule.

use std::time::SystemTime;

use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule, Year};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::ScheduleError;

/// The most characters in an expression or a zone's name.
const LONGEST: usize = 1024;
/// Each field's name, and its values.
const FIELDS: [(&str, &str); 6] = [
    ("second", "0-59"),
    ("minute", "0-59"),
    ("hour", "0-23"),
    ("day of month", "1-31"),
    ("month", "1-12 or JAN-DEC"),
    ("day of week", "0-7 or SUN-SAT"),
];

pub(super) fn rule(
    expression: &str,
    time_zone: &str,
) -> Result<impl Fn(SystemTime) -> Option<SystemTime> + Send + use<>, ScheduleError> {
    let shown = |text: &str| text.chars().take(LONGEST).collect();
    let invalid = |problem| ScheduleError::Expression { expression: shown(expression), problem };
    if expression.chars().nth(LONGEST).is_some() {
        return Err(invalid(format!("it is longer than {LONGEST} characters")));
    }
    // A sloppy range is `5/15` for `5-59/15`, which other schedulers take.
    let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true);
    let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build();
    let cron = parser.parse(expression).map_err(|error| invalid(explain(&parser, expression, &error)))?;
    let name: String = shown(time_zone);
    let zone =
        TimeZone::get(name.trim()).ok().filter(|zone| !zone.is_unknown()).ok_or(ScheduleError::TimeZone { name })?;

    let rule = move |after: SystemTime| {
        let whole_second = Timestamp::from_second(Timestamp::try_from(after).ok()?.as_second()).ok()?;
        cron.find_next_occurrence(&whole_second.to_zoned_datetime(zone.clone()), false)
            .ok()?
            .timestamp()
            .try_into()
            .ok()
    };
    match rule(SystemTime::now()) {
        Some(_) => Ok(rule),
        None => Err(invalid("no date has its day of month, month and day of week, so it would never run".to_owned())),
    }
}

/// The parser does not say which field it refused, so each is tried alone.
fn explain(parser: &CronParser, expression: &str, error: &CronError) -> String {
    let fields: Vec<_> = expression.split_whitespace().collect();
    let names = match fields[..] {
        [name] if name.starts_with('@') => {
            return "the names that it can be are @hourly, @daily, @weekly, @monthly and @yearly".to_owned();
        }
        [_, _, _, _, _] => &FIELDS[1..],
        [_, _, _, _, _, _] => &FIELDS[..],
        _ => {
            return format!(
                "it needs 5 fields (minute, hour, day of month, month, day of week) or 6 (the second first), and has {}",
                fields.len()
            );
        }
    };
    let blame = |(place, (field, (name, values))): (usize, (&&str, &(&str, &str)))| {
        let mut alone = vec!["*"; fields.len()];
        alone[place] = field;
        let error = parser.parse(&alone.join(" ")).err()?;
        Some(format!("the {name} field, whose values are {values}, is {field:?} ({error})"))
    };
    fields.iter().zip(names).enumerate().find_map(blame).unwrap_or_else(|| error.to_string())
}

//! One field of an expression: a list of values, ranges and steps.

use std::collections::BTreeSet;

use super::Parsed;

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) name: &'static str,
    pub(super) first: u16,
    pub(super) last: u16,
    /// After how many values it comes round again. `None` for years.
    pub(super) cycle: Option<u16>,
    /// Where `*/2` begins.
    pub(super) star: u16,
    /// The names of the values from `first` on.
    pub(super) names: &'static [&'static str],
    /// What an error says of its values.
    pub(super) values: &'static str,
}

const MONTHS: &[&str] = &[
    "JANUARY",
    "FEBRUARY",
    "MARCH",
    "APRIL",
    "MAY",
    "JUNE",
    "JULY",
    "AUGUST",
    "SEPTEMBER",
    "OCTOBER",
    "NOVEMBER",
    "DECEMBER",
];

pub(super) const SECOND: Field = Field::new("second", 0, 59, "0-59");
pub(super) const MINUTE: Field = Field::new("minute", 0, 59, "0-59");
pub(super) const HOUR: Field = Field::new("hour", 0, 23, "0-23");
pub(super) const DAY: Field = Field::new("day of month", 1, 31, "1-31, L, L-3, 15W or LW");
pub(super) const MONTH: Field = Field { names: MONTHS, ..Field::new("month", 1, 12, "1-12 or JAN-DEC") };
pub(super) const YEAR: Field = Field { cycle: None, ..Field::new("year", 1970, 2199, "1970-2199") };

impl Field {
    pub(super) const fn new(name: &'static str, first: u16, last: u16, values: &'static str) -> Self {
        Self { name, first, last, cycle: Some(last - first + 1), star: first, names: &[], values }
    }

    /// Reads each item of the list `text`, in upper case. An error names this field.
    pub(super) fn list<T: Ord, I: IntoIterator<Item = T>>(
        &self,
        text: &str,
        item: impl Fn(&str) -> Parsed<I>,
    ) -> Parsed<BTreeSet<T>> {
        let items = text.to_uppercase().split(',').map(item).collect::<Parsed<Vec<_>>>();
        Ok(items.map_err(|why| self.refuse(text, &why))?.into_iter().flatten().collect())
    }

    pub(super) fn refuse(&self, text: &str, why: &str) -> String {
        format!("the {} field is {text:?}: {why}", self.name)
    }

    /// The values of `5`, `MON-FRI`, `22-2`, `*`, `*/15`, `/15`, `5/15` or `9-17/2`.
    pub(super) fn range(&self, item: &str) -> Parsed<Vec<u16>> {
        let (span, step) = item.split_once('/').map_or((item, None), |(span, step)| (span, Some(step)));
        let (start, end) = match span.split_once('-') {
            Some((start, end)) => (self.value(start)?, self.value(end)?),
            None if span == "*" || span.is_empty() && step.is_some() => (self.star, self.last),
            None => self.value(span).map(|start| (start, if step.is_some() { self.last } else { start }))?,
        };
        let end = match self.cycle {
            _ if start <= end => end,
            Some(cycle) => end + cycle,
            None => return Err("the range runs backwards".to_owned()),
        };
        let step = step.map_or(Ok(1), |step| self.step(step, end - start))?;
        let wrap = |value| self.cycle.map_or(value, |cycle| self.first + (value - self.first) % cycle);
        Ok((start..=end).step_by(step.into()).map(wrap).collect())
    }

    /// A step starts afresh in each cycle. So one that never fits into its range would keep the cycle's pace, not its own.
    fn step(&self, text: &str, room: u16) -> Parsed<u16> {
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        let step = text.parse().unwrap_or(u16::MAX);
        if !is_number || step == 0 {
            Err("a step is a whole number from 1, as in */5".to_owned())
        } else if step > room.max(1) && Some(step) != self.cycle {
            Err(format!(
                "a step of {text} is longer than its range, so cron would not run at that interval: write a period such as \
                 \"@every 90m\", or list the values"
            ))
        } else {
            Ok(step)
        }
    }

    /// A number, or at least three letters of a name.
    pub(super) fn value(&self, text: &str) -> Parsed<u16> {
        let named = (self.first..).zip(self.names).find(|(_, name)| text.len() >= 3 && name.starts_with(text));
        let number = text.parse().ok().filter(|number| (self.first..=self.last).contains(number));
        named.map(|(value, _)| value).or(number.filter(|_| !text.starts_with('+'))).ok_or_else(|| match text {
            "" => "a value is missing".to_owned(),
            "?" => "? stands only for a whole day field: write *".to_owned(),
            _ if text == "H" || text.starts_with("H(") || text.contains('~') => {
                "it asks for a time picked by hash or at random, as in Jenkins or cronie: write the time".to_owned()
            }
            _ => format!("its values are {}", self.values),
        })
    }
}

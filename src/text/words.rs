//! Times and counts, briefly.

use crate::record::model::{Process, Time};
use crate::record::utc;

/// As in `2026-12-30 07:20:11 UTC`.
pub(crate) fn moment(time: Time) -> String {
    utc(time).replace('T', " ").replace('Z', " UTC")
}

pub(crate) fn span(seconds: f64) -> String {
    let whole = seconds.round() as u64;
    match seconds {
        ..0.9995 => format!("{} ms", (seconds * 1e3).round() as u64),
        ..9.95 => format!("{seconds:.1} s"),
        ..119.5 => format!("{whole} s"),
        ..3599.5 => format!("{} min {} s", whole / 60, whole % 60),
        ..172_799.5 => format!("{} h {} min", whole / 3600, whole / 60 % 60),
        _ => format!("{} days", whole / 86_400),
    }
}

/// Five characters at most, below 10^16.
pub(crate) fn count(number: u64) -> String {
    let units = [(1_000_000_000_000, "T"), (1_000_000_000, "G"), (1_000_000, "M"), (1_000, "k")];
    let unit = units.into_iter().find(|&(size, _)| number >= 100_000 && number / size >= 10);
    unit.map_or_else(|| number.to_string(), |(size, unit)| format!("{}{unit}", number / size))
}

pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn process(Process { pid, host, start, .. }: &Process) -> String {
    format!("pid {pid} on {host}, started {}", moment(*start))
}

//! The time for which a pool has been too slow, measured once for all the rules that explain it.

use super::past::{Span, Tick};
use super::rules::change::{self, Slowdown, Surge};
use super::rules::stall;
use super::rules::tenants::Flood;
use super::thresholds::baseline::{OLD_BACKLOG, SHORTEST_TROUBLE};
use super::thresholds::change::HARMED_SHARE;
use super::thresholds::stall::SUSPECTED;
use super::thresholds::{JUST_NOW, RECENT};
use super::{Evidence, Size};

pub(crate) struct Trouble<'a> {
    pub(super) span: Span<'a>,
    /// Those that cost the most first.
    pub(super) slowed: Vec<Slowdown<'a>>,
    pub(super) surged: Vec<Surge<'a>>,
    pub(super) flood: Option<Flood>,
    /// Nothing has finished in it, so it may yet turn out to be a stall.
    pub(super) is_silent: bool,
    pub(super) size: Size,
}

impl<'a> Trouble<'a> {
    /// `None` unless there has been enough of it, and it is not over.
    pub(super) fn of(evidence: &Evidence<'a>) -> Option<Self> {
        let Evidence { pool, past, .. } = *evidence;
        let has_lasted = past.lasted(Tick::is_costly) >= SHORTEST_TROUBLE || pool.oldest_wait >= OLD_BACKLOG;
        if !has_lasted || !past.ticks_within(JUST_NOW).any(Tick::is_costly) {
            return None;
        }
        let span = Span::of(pool, past, RECENT, Tick::is_costly)?;
        let harmed = past.ticks().take(span.ticks).filter(|tick| tick.is_harmed).count();
        let slowed = change::slowdowns(evidence, &span, harmed > 0);
        let is_long_enough = span.seconds >= JUST_NOW.as_secs_f64();
        let is_overloaded = harmed as f64 >= HARMED_SHARE * span.ticks as f64 && is_long_enough;
        let surged = if is_overloaded { change::surges(evidence, &span, &slowed) } else { Vec::new() };
        let has_slowed = slowed.iter().any(|slowed| !slowed.is_beside_the_point(&surged));
        let flood = is_overloaded.then(|| Flood::find(evidence, &span, has_slowed)).flatten();
        let is_silent = stall::silence(pool, past) >= SUSPECTED && span.flow.finished == 0;
        let size = match &flood {
            _ if harmed == 0 => Size::Enough,
            Some(flood) => Size::Bottleneck { sign: flood.why_no_size(), seen: past.at() },
            _ if is_long_enough => Size::measure(evidence, &span, &slowed),
            // A moment's arrivals are no rate.
            _ => Size::Unmeasured,
        };
        Some(Self { span, slowed, surged, flood, is_silent, size })
    }
}

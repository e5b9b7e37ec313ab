//! `contended`: workers that take turns at one lock, or at something else of which there are few.

use super::change::describe_slowdown;
use crate::diagnosis::evidence::{blame, describe_queue};
use crate::diagnosis::past::{Past, Span};
use crate::diagnosis::sizing::advise_limit;
use crate::diagnosis::threads::{Resource, main_stack, stacks_of};
use crate::diagnosis::thresholds::LISTED;
use crate::diagnosis::words::percent;
use crate::diagnosis::{Cause, Evidence, Finding};
use crate::label::FindingCode;
use crate::sort::Sort;

/// What the workers take turns at. Turns are taken only while tasks finish.
pub(in crate::diagnosis) fn find<'a>(past: &'a Past, span: &Span<'a>, have_slowed: bool) -> Option<Resource<'a>> {
    // Those of the first tick may have ended before a stall began.
    let has_gone_on = past.ticks().take((span.ticks - 1).max(1)).any(|tick| tick.flow.finished > 0);
    has_gone_on.then(|| Resource::find(&span.rounds, past.stacked(), have_slowed))?
}

pub(in crate::diagnosis) fn contended(evidence: &Evidence) -> Option<Cause> {
    let (Evidence { pool, past, .. }, trouble) = (*evidence, evidence.trouble?);
    let span = &trouble.span;
    let resource = find(past, span, !trouble.slowed.is_empty())?;
    let waiters = || span.samples().filter(|sample| resource.keeps_waiting(sample));
    let share = waiters().count() as f64 / span.samples().count() as f64;
    let holder = resource.holder(&span.rounds, past.stacked());

    let mut names: Vec<&str> = span.loads.iter().map(|load| &*load.now.name).collect();
    let weight = |name: &str| match &holder {
        // It is to blame for how long the others wait.
        Some((holder, _)) if *holder == name => usize::MAX,
        _ => waiters().filter(|sample| *sample.task == *name).count(),
    };
    names.retain(|name| weight(name) > 0);
    names.order_by_key(|name| std::cmp::Reverse(weight(name)));

    let stack = main_stack(past.stacked().filter(|sample| resource.keeps_waiting(sample)));
    let function = stack.filter(|stack| !stack.headline.is_empty());
    let function = function.map_or_else(String::new, |stack| format!(" in {}", stack.headline));
    let (what, share_of_time) = (resource.words(), percent(share));
    let mut finding = Finding::new(
        FindingCode::Contended,
        format!("The workers take turns at {what}, and spend {share_of_time} of their time waiting for it{function}."),
        "Hold it for less time, do no I/O while holding it, or split or enlarge it. More threads would only wait too.",
    );
    let held_by = match &holder {
        Some((name, place)) => {
            let place = place.words().map_or_else(String::new, |words| format!(", {words}"));
            format!("the likely holders are {name:?} tasks{place}")
        }
        None => "no task was seen to hold it, so a thread outside the pool may".to_owned(),
    };
    finding.evidence.push(held_by);
    finding.evidence.extend(trouble.slowed.first().map(describe_slowdown).into_iter().chain(describe_queue(pool)));
    finding.culprits = blame(pool, names.iter().copied());
    let latest = past.stack_rounds().next_back().into_iter().flat_map(|round| &round.busy);
    finding.stacks = stacks_of(latest.filter(|sample| names.contains(&&*sample.task)));
    finding.stacks.truncate(LISTED);
    if let [only] = names[..] {
        advise_limit(pool, span, only, &mut finding);
    }
    Some(finding.weighing(share))
}

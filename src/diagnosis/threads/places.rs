//! Where a thread is, in words.

use super::tally;
use crate::diagnosis::thresholds::threads::{FEWEST_FOR_A_PLACE, MAIN_SHARE};
use crate::diagnosis::words::time;
use crate::raw::{Activity, Call, FutexKind, Io, Target, Timeout};
use crate::snapshot::WorkerSample;
use crate::stacks::Stack;

/// What the OS and the thread's stack say. Either may be missing.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::diagnosis) struct Place<'a> {
    /// Such as "charge_card > reqwest::blocking::RequestBuilder::send".
    pub(super) function: Option<&'a str>,
    pub(super) wait: Option<Wait>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Wait {
    /// Such as "in a read from 127.0.0.1:5432, which has no timeout".
    pub(super) words: String,
    /// Whether a function's name would say all of that, and more.
    pub(super) is_vague: bool,
}

impl<'a> Place<'a> {
    pub(super) fn new(stack: Option<&'a Stack>, wait: Option<Wait>) -> Self {
        Self { function: stack.map(|stack| &*stack.headline).filter(|headline| !headline.is_empty()), wait }
    }

    pub(in crate::diagnosis) fn has_function(&self) -> bool {
        self.function.is_some()
    }

    /// `None` if nothing is known.
    pub(in crate::diagnosis) fn words(&self) -> Option<String> {
        match (self.function, &self.wait) {
            (Some(function), Some(wait)) if !wait.is_vague => Some(format!("in {function}, {}", wait.words)),
            (Some(function), _) => Some(format!("in {function}")),
            (None, wait) => wait.as_ref().map(|wait| wait.words.clone()),
        }
    }
}

/// Where most of `samples` found their threads, with the function that most of `stacked` did.
pub(in crate::diagnosis) fn main_place<'a>(
    samples: impl Iterator<Item = &'a WorkerSample> + Clone,
    stacked: impl Iterator<Item = &'a WorkerSample> + Clone,
) -> Place<'a> {
    let all = samples.clone().count();
    let is_main = |count: usize| all >= FEWEST_FOR_A_PLACE && count as f64 >= MAIN_SHARE * all as f64;
    // Most samples are alike, so they are counted before they are put into words.
    let alike = tally(samples.map(|sample| (sample.waits_for_a_pool, sample.activity.as_ref())));
    let mut waits: Vec<(Wait, usize)> = Vec::new();
    for (wait, count) in alike.into_iter().filter_map(|((on_pool, seen), count)| Some((wait(on_pool, seen)?, count))) {
        match waits.iter_mut().find(|(known, _)| *known == wait) {
            Some((_, total)) => *total += count,
            None => waits.push((wait, count)),
        }
    }
    let wait = waits.into_iter().max_by_key(|(_, count)| *count).filter(|(_, count)| is_main(*count));
    let wait = wait.map(|(wait, _)| wait);
    // Or the function of one wait would be joined to the peer of another.
    let agrees = |sample: &&WorkerSample| wait.is_none() || wait_of(sample) == wait;
    Place::new(main_stack(stacked.filter(agrees)), wait.clone())
}

/// A stack with the headline that most of `stacked` have.
pub(in crate::diagnosis) fn main_stack<'a>(
    stacked: impl Iterator<Item = &'a WorkerSample> + Clone,
) -> Option<&'a Stack> {
    let mut stacks = stacked.filter_map(|sample| sample.stack.as_deref());
    let (headline, count) = *tally(stacks.clone().map(|stack| &stack.headline)).first()?;
    let is_main = count as f64 >= MAIN_SHARE * stacks.clone().count() as f64;
    stacks.find(|stack| is_main && stack.headline == *headline)
}

/// Whether nothing shows that the wait will end by itself.
pub(in crate::diagnosis) fn may_wait_for_ever(sample: &WorkerSample) -> bool {
    let timeout = match &sample.activity {
        Some(Activity::Io(io)) => io.timeout,
        Some(Activity::Futex { timeout, .. } | Activity::Polling { timeout, .. }) => *timeout,
        Some(Activity::Child { .. }) => Timeout::Never,
        _ => return false,
    };
    matches!(timeout, Timeout::Never | Timeout::Unknown)
}

pub(super) fn wait_of(sample: &WorkerSample) -> Option<Wait> {
    wait(sample.waits_for_a_pool, sample.activity.as_ref())
}

fn wait(is_on_a_pool: bool, activity: Option<&Activity>) -> Option<Wait> {
    let vague = |words: &str| Some(Wait { words: words.to_owned(), is_vague: true });
    let words = match activity {
        _ if is_on_a_pool => return vague("on another task or on room in a queue"),
        None | Some(Activity::Blocked) => return None,
        Some(Activity::Runnable) => return vague("on a core or in line for one"),
        Some(Activity::Futex { kind: FutexKind::Lock, .. }) => return vague("at a lock"),
        Some(Activity::Futex { kind: FutexKind::Park, .. }) => return vague("on a channel or a future"),
        Some(Activity::Futex { .. }) => return vague("on a condition variable, a channel or a lock"),
        Some(Activity::Polling { peers, .. }) if peers.is_empty() => return vague("in a poll for I/O"),
        Some(Activity::Child { program: None }) => return vague("on a child process"),
        Some(Activity::Sleeping) => "in a timed sleep".to_owned(),
        Some(Activity::Polling { peers, timeout }) => {
            format!("in a poll of {}{}", peers.join(" and "), limit(*timeout))
        }
        Some(Activity::Child { program: Some(program) }) => format!("on the child process {program:?}"),
        Some(Activity::Io(io)) => in_call(io),
    };
    Some(Wait { words, is_vague: false })
}

fn in_call(Io { call, target, timeout }: &Io) -> String {
    let call = match call {
        Call::Read => "in a read from",
        Call::Write => "in a write to",
        Call::Poll => "in a poll of",
        Call::Connect => "in an attempt to connect to",
        Call::Accept => "on a connection to",
        Call::LookUp => "in a look-up of",
        Call::Sync => "in a sync of",
        Call::Lock => "at the lock on",
    };
    format!("{call} {}{}", thing(target), limit(*timeout))
}

fn limit(timeout: Timeout) -> String {
    match timeout {
        Timeout::Unknown | Timeout::Set => String::new(),
        Timeout::Never => ", which has no timeout".to_owned(),
        Timeout::After(limit) => format!(", which times out after {}", time(limit)),
    }
}

/// Paths and programs are quoted and escaped, so that they cannot end the line.
pub(super) fn thing(target: &Target) -> String {
    match target {
        Target::Peer(address) => address.clone(),
        Target::Socket => "a socket".to_owned(),
        Target::Pipe => "a pipe".to_owned(),
        Target::Stdout => "standard output".to_owned(),
        Target::Stderr => "standard error".to_owned(),
        Target::File(path) => format!("{path:?}"),
        Target::Child(program) => format!("the child process {program:?}"),
    }
}

//! The runs that have a turn now.

use std::num::NonZeroUsize;
use std::sync::Arc;

use crate::clock::Stamp;
use crate::task::{Key, RunContext, Ticket};

/// Room for more runs than this is given back once none is left. Only deep nesting needs so much.
const KEPT: usize = 1024;

/// The right to run, among the tasks of a key and under the running limits. It must be ended.
#[derive(Clone, Copy)]
pub(crate) struct Turn(NonZeroUsize);

impl Turn {
    /// In one word, which a worker passes around in a register.
    #[inline(always)]
    fn new(place: usize, is_repeat: bool) -> Self {
        Self(NonZeroUsize::MIN | place << 2 | usize::from(is_repeat) << 1)
    }

    #[inline(always)]
    fn place(self) -> usize {
        self.0.get() >> 2
    }

    #[inline(always)]
    fn is_repeat(self) -> bool {
        self.0.get() & 2 != 0
    }
}

/// The thread that a run is on.
#[derive(Clone)]
pub(crate) enum Holder {
    /// It is the outermost run of the worker of this number.
    Worker(u64),
    /// It is run by its caller or its waiter, and this is the outermost run on that thread.
    Inside(Arc<RunContext>),
    /// It has yet to begin, or never will.
    Unknown,
}

/// When a run ended, and how long it took.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ran {
    pub(crate) at: Stamp,
    pub(crate) nanos: u64,
}

pub(super) struct Run {
    pub(super) ticket: Ticket,
    pub(super) lane: usize,
    pub(super) holder: Holder,
    /// The time that its tenant was charged in advance.
    pub(super) charge: Option<u64>,
    /// Whether it counts under the running limits.
    pub(super) has_place: bool,
}

impl Run {
    /// Whether it is inside `outer`, on one thread, and counts under the same limits.
    fn repeats(&self, outer: &Self) -> bool {
        let is_alike = (self.ticket.name, self.ticket.tenant) == (outer.ticket.name, outer.ticket.tenant);
        is_alike && matches!((&self.holder, &outer.holder), (Holder::Inside(a), Holder::Inside(b)) if Arc::ptr_eq(a, b))
    }
}

#[derive(Default)]
pub(super) struct Runs {
    distinct: Places,
    /// Kept apart, so that asking who fills a limit costs no more for deep nesting.
    repeats: Places,
}

#[derive(Default)]
struct Places {
    runs: Vec<Option<Run>>,
    vacant: Vec<usize>,
}

impl Runs {
    #[inline(always)]
    fn places(&mut self, is_repeat: bool) -> &mut Places {
        if is_repeat { &mut self.repeats } else { &mut self.distinct }
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, run: Run) -> Turn {
        let is_repeat = matches!(run.holder, Holder::Inside(_)) && self.distinct().any(|(_, outer)| run.repeats(outer));
        let Places { runs, vacant } = self.places(is_repeat);
        let place = vacant.pop().unwrap_or_else(|| {
            runs.push(None);
            runs.len() - 1
        });
        runs[place] = Some(run);
        Turn::new(place, is_repeat)
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, turn: Turn) -> &mut Run {
        self.places(turn.is_repeat()).runs[turn.place()].as_mut().expect("a turn ends once")
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, turn: Turn) {
        let places = self.places(turn.is_repeat());
        places.runs[turn.place()] = None;
        places.vacant.push(turn.place());
        if places.vacant.len() > KEPT && places.vacant.len() == places.runs.len() {
            *places = Places::default();
        }
    }

    /// Without the repeats, which take no thread of their own.
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.distinct.runs.len() - self.distinct.vacant.len()
    }

    /// At least one for each thread, name and tenant.
    pub(super) fn distinct(&self) -> impl Iterator<Item = (Turn, &Run)> {
        let places = self.distinct.runs.iter().enumerate();
        places.filter_map(|(place, run)| run.as_ref().map(|run| (Turn::new(place, false), run)))
    }

    pub(super) fn of_key(&self, key: Key) -> Option<&Run> {
        self.distinct.runs.iter().chain(&self.repeats.runs).flatten().find(|run| run.ticket.key == Some(key))
    }
}

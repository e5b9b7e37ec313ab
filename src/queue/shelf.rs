//! The locked front of the queue: a lane for each priority, each in ticket order.

use std::collections::VecDeque;

use super::Husks;
use crate::task::{Entry, Priority};

/// How many times in a row a waiting lane can be passed over.
const PATIENCE: u8 = 16;
const NORMAL: usize = Priority::Normal as usize;

#[derive(Default)]
pub(super) struct Shelf {
    /// Highest priority first.
    lanes: [VecDeque<Entry>; 3],
    passed_over: [u8; 3],
}

impl Shelf {
    pub(super) fn is_empty(&self) -> bool {
        self.lanes.iter().all(VecDeque::is_empty)
    }

    pub(super) fn has_normal(&self) -> bool {
        !self.lanes[NORMAL].is_empty()
    }

    pub(super) fn file(&mut self, entry: Entry) {
        let lane = &mut self.lanes[entry.lane()];
        let is_older = |filed: &Entry| entry.ticket().since(filed.ticket()) > 0;
        let place = if lane.back().is_none_or(is_older) { lane.len() } else { lane.partition_point(is_older) };
        lane.insert(place, entry);
    }

    pub(super) fn take_next(&mut self) -> Option<Entry> {
        let waiting = self.lanes.each_ref().map(|lane| !lane.is_empty());
        let out_of_patience = (0..3).find(|&lane| waiting[lane] && self.passed_over[lane] >= PATIENCE);
        let chosen = out_of_patience.or(waiting.iter().position(|&waits| waits))?;
        for (lane, passed_over) in self.passed_over.iter_mut().enumerate() {
            *passed_over = if waiting[lane] && lane != chosen { *passed_over + 1 } else { 0 };
        }
        self.lanes[chosen].pop_front()
    }

    pub(super) fn take_victim(&mut self) -> Option<Entry> {
        self.lanes.iter_mut().rev().find_map(VecDeque::pop_front)
    }

    pub(super) fn live_normal_up_to(&self, limit: usize) -> usize {
        self.lanes[NORMAL].iter().filter(|entry| entry.is_live()).take(limit).count()
    }

    pub(super) fn oldest(&self, limit: usize) -> Vec<&Entry> {
        let live_fronts = self.lanes.iter().flat_map(|lane| lane.iter().filter(|entry| entry.is_live()).take(limit));
        let mut entries: Vec<_> = live_fronts.collect();
        entries.sort_by(|a, b| a.ticket().since(b.ticket()).cmp(&0));
        entries.truncate(limit);
        entries
    }

    /// Takes the dead entries off the front of each lane.
    pub(super) fn trim_dead(&mut self) -> Husks {
        let mut husks = Husks::new();
        for lane in &mut self.lanes {
            let dead = lane.iter().take_while(|entry| !entry.is_live()).count();
            husks.extend(lane.drain(..dead));
        }
        husks
    }

    pub(super) fn remove_dead(&mut self) -> Husks {
        let mut husks = Husks::new();
        for lane in &mut self.lanes {
            let (live, dead): (Vec<_>, Vec<_>) = std::mem::take(lane).into_iter().partition(Entry::is_live);
            *lane = live.into();
            husks.extend(dead);
        }
        husks
    }

    pub(super) fn release_memory(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.shrink_to(64));
    }
}

//! The timers, in the order that they fall due.
//!
//! Most timers are timeouts, and a timeout is often cancelled before the next is set. So the newest stays beside the tree,
//! where adding and removing it costs a move.

use std::collections::BTreeMap;

use crate::task::TimerKey;

pub(super) struct TimerMap<T> {
    tree: BTreeMap<TimerKey, T>,
    newest: Option<(TimerKey, T)>,
}

impl<T> TimerMap<T> {
    pub(super) fn new() -> Self {
        Self { tree: BTreeMap::new(), newest: None }
    }

    pub(super) fn len(&self) -> usize {
        self.tree.len() + usize::from(self.newest.is_some())
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, key: TimerKey, timer: T) {
        if let Some((key, timer)) = self.newest.replace((key, timer)) {
            self.tree.insert(key, timer);
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, key: TimerKey) -> Option<T> {
        match self.newest.take_if(|(newest, _)| *newest == key) {
            Some((_, timer)) => Some(timer),
            None => self.tree.remove(&key),
        }
    }

    #[inline(always)]
    pub(super) fn first_key(&self) -> Option<TimerKey> {
        let in_tree = self.tree.first_key_value().map(|(key, _)| *key);
        self.newest.as_ref().map_or(in_tree, |(newest, _)| Some(in_tree.map_or(*newest, |first| first.min(*newest))))
    }

    /// The timers from `first` on, in order.
    pub(super) fn iter_from(&self, first: TimerKey) -> impl Iterator<Item = (TimerKey, &T)> {
        let mut newest = self.newest.as_ref().filter(|(key, _)| *key >= first).map(|(key, timer)| (*key, timer));
        let mut tree = self.tree.range(first..).map(|(key, timer)| (*key, timer)).peekable();
        std::iter::from_fn(move || {
            newest.take_if(|(key, _)| tree.peek().is_none_or(|(next, _)| *key < *next)).or_else(|| tree.next())
        })
    }
}

#[cfg(all(test, not(any(glasspool_loom, glasspool_shuttle))))]
mod tests {
    use super::*;

    #[test]
    fn it_acts_as_one_ordered_map() {
        let (mut map, mut plain, mut random) = (TimerMap::new(), BTreeMap::new(), fastrand::Rng::with_seed(1));
        let mut keys = Vec::new();
        for id in 0..2_000 {
            keys.push((random.u64(..8), id));
            map.insert(keys[id as usize], id);
            plain.insert(keys[id as usize], id);
            for _ in 0..random.usize(..4) {
                let recent = keys[random.usize(keys.len().saturating_sub(4)..keys.len())];
                assert_eq!(map.remove(recent), plain.remove(&recent));
            }
            let first = (random.u64(..9), random.u64(..=id));
            assert!(map.iter_from(first).eq(plain.range(first..).map(|(key, id)| (*key, id))));
            assert_eq!((map.len(), map.first_key()), (plain.len(), plain.keys().next().copied()));
        }
    }
}

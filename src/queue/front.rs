//! Entries in the order of their permits, open to inserting and removing anywhere.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Bound::{Excluded, Unbounded};

use crate::task::{Entry, Permit};

/// Small chunks, because one long list would be copied whole as it grew, and a tree of entries is half empty.
pub(super) const CHUNK: usize = 32;

/// No chunk is empty. Each is filed under a permit that is at most its first entry's, and above those of earlier chunks.
#[derive(Default)]
pub(super) struct Front(BTreeMap<Permit, VecDeque<Entry>>);

impl Front {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        let permit = entry.tag.permit();
        if let Some((_, chunk)) = self.0.range_mut(..=permit).next_back() {
            let place = chunk.partition_point(|earlier| earlier.tag.permit() < permit);
            if place < CHUNK.max(chunk.len()) {
                chunk.insert(place, entry);
                if chunk.len() >= 2 * CHUNK {
                    let later = chunk.split_off(CHUNK);
                    self.0.insert(later[0].tag.permit(), later);
                }
                return;
            }
        }
        self.0.insert(permit, VecDeque::from([entry]));
    }

    pub(super) fn pop_first_if(&mut self, may_take: impl FnOnce(&Entry) -> bool) -> Option<Entry> {
        let mut chunk = self.0.first_entry().filter(|chunk| may_take(&chunk.get()[0]))?;
        let entry = chunk.get_mut().pop_front();
        if chunk.get().is_empty() {
            chunk.remove();
        }
        self.free_if_empty();
        entry
    }

    /// Lends `edit` the first chunk that has an entry from `from` on, and that entry's index. `None` if there is none.
    pub(super) fn edit_from<T>(
        &mut self,
        from: Option<Permit>,
        edit: impl FnOnce(&mut VecDeque<Entry>, usize) -> T,
    ) -> Option<T> {
        let is_before = |entry: &Entry| from.is_some_and(|from| entry.tag.permit() < from);
        let around = from.and_then(|from| self.0.range(..=from).next_back());
        let mut candidates = around.into_iter().chain(self.0.range((from.map_or(Unbounded, Excluded), Unbounded)));
        let key = *candidates.find(|(_, chunk)| !chunk.back().is_some_and(is_before))?.0;
        let chunk = self.0.get_mut(&key)?;
        let start = chunk.partition_point(is_before);
        let result = edit(chunk, start);
        if chunk.is_empty() {
            self.0.remove(&key);
            self.free_if_empty();
        } else if chunk.len() * 4 <= chunk.capacity() {
            chunk.shrink_to_fit();
        }
        Some(result)
    }

    /// An empty tree keeps its root.
    fn free_if_empty(&mut self) {
        if self.0.is_empty() {
            self.0 = BTreeMap::new();
        }
    }
}

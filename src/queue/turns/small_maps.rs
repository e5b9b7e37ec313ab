//! A hash map in many small parts. One large map would be copied whole, under its owner's lock, as it grew or shrank.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use crate::task::Key;

const PARTS: usize = 64;
/// A part never gives back room for so few values.
const SMALL: usize = 7;

pub(super) struct SmallMaps<T>(Vec<HashMap<Key, T, BuildHasherDefault<Unchanged>>>);

impl<T> Default for SmallMaps<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// A key is a hash already.
#[derive(Default)]
struct Unchanged(u64);

impl Hasher for Unchanged {
    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("a key is one u64");
    }

    #[inline]
    fn write_u64(&mut self, key: u64) {
        self.0 = key;
    }
}

/// From the middle bits, since a `HashMap` uses those at both ends.
#[inline(always)]
fn part_of(key: Key) -> usize {
    (key.0.get() >> 32) as usize % PARTS
}

impl<T> SmallMaps<T> {
    #[inline]
    pub(super) fn get(&self, key: Key) -> Option<&T> {
        self.0.get(part_of(key))?.get(&key)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        self.0.get_mut(part_of(key))?.get_mut(&key)
    }

    #[inline]
    pub(super) fn get_or_insert_with(&mut self, key: Key, make: impl FnOnce() -> T) -> &mut T {
        if self.0.is_empty() {
            self.0.resize_with(PARTS, HashMap::default);
        }
        self.0[part_of(key)].entry(key).or_insert_with(make)
    }

    #[inline]
    pub(super) fn remove(&mut self, key: Key) {
        let Some(part) = self.0.get_mut(part_of(key)) else { return };
        part.remove(&key);
        if part.capacity() > SMALL.max(8 * part.len()) {
            part.shrink_to(SMALL.max(2 * part.len()));
        }
    }
}

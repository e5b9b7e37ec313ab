//! A pool's task names, interned so that an entry carries one byte and the metrics stay bounded.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::label::check_label_value;

const UNNAMED: &str = "_unnamed";
pub(crate) const OTHER: &str = "_other";

/// 32 names of the user's, and the two above.
pub(crate) const NAME_SLOTS: usize = 34;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NameId(pub(super) u8);

impl NameId {
    pub(crate) const UNNAMED: Self = Self(0);
    pub(crate) const OTHER: Self = Self(NAME_SLOTS as u8 - 1);

    pub(crate) fn from_index(index: usize) -> Self {
        debug_assert!(index < NAME_SLOTS);
        Self(index as u8)
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

#[derive(Debug)]
pub(crate) struct Names {
    /// Filled from the front, except `_other`. A slot is empty until its name is first used.
    slots: [OnceLock<Arc<str>>; NAME_SLOTS],
    /// The slot last found for a string at about this address. Literals never move, so they skip the search.
    hints: [AtomicU8; 256],
}

impl Names {
    pub(crate) fn new() -> Self {
        let names = Self { slots: [const { OnceLock::new() }; NAME_SLOTS], hints: [const { AtomicU8::new(0) }; 256] };
        names.intern(UNNAMED);
        names
    }

    #[inline(always)]
    pub(crate) fn intern_hinted(&self, name: &str) -> NameId {
        let hint = &self.hints[((name.as_ptr().addr() as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 56) as usize];
        let guess = NameId(hint.load(Relaxed));
        if self.slots[guess.index()].get().is_some_and(|known| **known == *name) {
            return guess;
        }
        let id = self.intern(name);
        if id != guess {
            hint.store(id.0, Relaxed);
        }
        id
    }

    pub(crate) fn intern(&self, name: &str) -> NameId {
        if name != OTHER && check_label_value(name).is_ok() {
            let own_slots = &self.slots[..NameId::OTHER.index()];
            if let Some(index) = own_slots.iter().position(|slot| **slot.get_or_init(|| name.into()) == *name) {
                return NameId(index as u8);
            }
        }
        self.slots[NameId::OTHER.index()].get_or_init(|| OTHER.into());
        NameId::OTHER
    }

    pub(crate) fn label(&self, id: NameId) -> Arc<str> {
        self.get(id).clone()
    }

    #[inline]
    pub(crate) fn get(&self, id: NameId) -> &Arc<str> {
        self.slots[id.index()].get().expect("an id comes from `intern`")
    }

    pub(crate) fn in_use(&self) -> impl Iterator<Item = (NameId, &str)> {
        (0..).zip(&self.slots).filter_map(|(id, slot)| Some((NameId(id), &**slot.get()?)))
    }
}

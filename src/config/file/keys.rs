//! The names of the settings, and the ways in which they are spelled.

use std::fmt;
use std::sync::LazyLock;

use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

use super::ENVELOPE;
use super::value::shorten;
use crate::config::all_settings;
use crate::sort::Sort;

macro_rules! names {
    ($($field:ident)+) => {
        &[$(stringify!($field)),+]
    };
}
pub(super) const KEYS: &[&str] = all_settings!(names);

const LONGEST_KEY: usize = 64;

/// `word` without letter case and separators, so that all its spellings compare equal.
pub(super) fn fold(word: &str) -> String {
    word.chars().filter(|&c| !c.is_whitespace() && c != '_' && c != '-').flat_map(char::to_lowercase).collect()
}

/// [`KEYS`], then their usual other spellings. Under `#[serde(flatten)]` a struct is shown only the keys that it lists,
/// so without these `max-threads` would be dropped in silence.
pub(super) fn spellings() -> &'static [&'static str] {
    static SPELLINGS: LazyLock<Vec<String>> =
        LazyLock::new(|| KEYS.iter().flat_map(|key| other_spellings(key)).collect());
    static LIST: LazyLock<Vec<&str>> =
        LazyLock::new(|| KEYS.iter().copied().chain(SPELLINGS.iter().map(String::as_str)).collect());
    &LIST
}

fn other_spellings(key: &str) -> Vec<String> {
    type Case = fn(&str) -> String;
    let (lower, upper): (Case, Case) = (str::to_owned, str::to_uppercase);
    let title: Case = |word| word[..1].to_uppercase() + &word[1..];
    let mut spellings = Vec::new();
    for (first, rest) in [(lower, lower), (upper, upper), (title, title), (lower, title), (title, lower)] {
        let words = Vec::from_iter(key.split('_').enumerate().map(|(i, word)| if i == 0 { first } else { rest }(word)));
        spellings.extend(["_", "-", " ", ""].map(|separator| words.join(separator)));
    }
    spellings.retain(|spelling| spelling != key);
    spellings.order_by(Ord::cmp);
    spellings.dedup();
    spellings
}

/// A key that was read.
pub(super) enum Key {
    Setting {
        key: &'static str,
        spelling: String,
    },
    /// A place in [`ENVELOPE`].
    Envelope(usize),
    /// A field's place in a format that stores no names.
    Place(usize),
}

/// The setting that `spelling` stands for.
pub(super) fn find<E: Error>(spelling: &str) -> Result<&'static str, E> {
    let folded = (spelling.len() <= LONGEST_KEY).then(|| fold(spelling));
    let key = folded.and_then(|folded| KEYS.iter().copied().find(|key| fold(key) == folded));
    key.ok_or_else(|| E::unknown_field(&shorten(spelling), KEYS))
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_identifier(KeyVisitor)
    }
}

struct KeyVisitor;

impl Visitor<'_> for KeyVisitor {
    type Value = Key;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the name of a setting, such as max_threads")
    }

    fn visit_str<E: Error>(self, spelling: &str) -> Result<Key, E> {
        match ENVELOPE.iter().position(|&name| name == spelling) {
            Some(place) => Ok(Key::Envelope(place)),
            None => Ok(Key::Setting { key: find(spelling)?, spelling: spelling.to_owned() }),
        }
    }

    fn visit_bytes<E: Error>(self, spelling: &[u8]) -> Result<Key, E> {
        self.visit_str(&String::from_utf8_lossy(spelling))
    }

    /// Packed CBOR numbers its fields.
    fn visit_u64<E: Error>(self, number: u64) -> Result<Key, E> {
        match usize::try_from(number) {
            Ok(index) if index < KEYS.len() => Ok(Key::Place(index)),
            _ => Err(E::invalid_value(Unexpected::Unsigned(number), &self)),
        }
    }
}

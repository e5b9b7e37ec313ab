//! Functions' names from a file's symbol table, in one pass that keeps only what was asked for.

use std::fmt::Write;

use super::bytes::Bytes;
use super::elf::{self, Sections};
use crate::sort::Sort;
use crate::stacks::path;

const SYMBOL_SIZE: usize = 24;
const SYMBOLS_AT_ONCE: usize = 2048;
const STT_FUNC: u8 = 2;
/// How many of a function's aliases are read, and how many that differ are kept.
const MOST_ALIASES: usize = 64;
const MOST_NAMES: usize = 8;
/// In characters.
pub(super) const LONGEST_NAME: usize = 300;

/// The names of the function that each of `addresses`, which are sorted, lies in. One that is merely near a symbol has none.
pub(super) fn functions(sections: &Sections, addresses: &[u64]) -> Vec<Vec<String>> {
    let table = |symbols, strings| sections.get(symbols).zip(sections.get(strings));
    let Some((symbols, strings)) = table(".symtab", ".strtab").or_else(|| table(".dynsym", ".dynstr")) else {
        return vec![Vec::new(); addresses.len()];
    };
    let mut aliases = vec![Vec::new(); addresses.len()];
    // What was found before a table turns out to be cut short still holds.
    _ = symbols.scan(SYMBOLS_AT_ONCE * SYMBOL_SIZE, 0, |piece| {
        for (name, start, size) in piece.chunks_exact(SYMBOL_SIZE).filter_map(function) {
            let first = addresses.partition_point(|address| *address < start);
            let inside = (first..addresses.len()).take_while(|index| addresses[*index] - start < size);
            for index in inside {
                if aliases[index].len() < MOST_ALIASES {
                    aliases[index].push(name);
                }
            }
        }
    });
    aliases.iter().map(|aliases| names(strings, aliases)).collect()
}

/// Where its name is, its address and its size, if this symbol is a function's.
fn function(symbol: &[u8]) -> Option<(u32, u64, u64)> {
    let word = |start: usize| symbol[start..].first_chunk().copied().map(u64::from_le_bytes);
    let start = (symbol[4] & 0xf == STT_FUNC).then(|| word(8))??;
    Some((u32::from_le_bytes(*symbol.first_chunk()?), start, word(16)?)).filter(|_| start > 0)
}

fn names(strings: &Bytes, aliases: &[u32]) -> Vec<String> {
    let symbols = aliases.iter().filter_map(|offset| elf::string_at(strings, (*offset).into()).ok());
    let mut names: Vec<_> = symbols.map(|symbol| readable(&symbol)).filter(|name| !name.is_empty()).collect();
    // Aliases in C are one function, as `__libc_read` is `read`. In Rust they are several that were merged.
    if names.iter().all(|name| path::crate_of(name).is_none()) {
        return names.into_iter().min_by_key(|name| (name.starts_with('_'), name.len())).into_iter().collect();
    }
    names.order_by_key(|name| (path::as_called(name), name.len()));
    names.dedup_by_key(|name| path::as_called(name));
    names.truncate(MOST_NAMES);
    names
}

pub(super) fn readable(symbol: &str) -> String {
    let mut name = String::new();
    // It fails on a name that would grow to a megabyte, and the start of that is enough.
    _ = write!(name, "{:#}", rustc_demangle::demangle(symbol));
    path::tidy(&name).chars().take(LONGEST_NAME).collect()
}

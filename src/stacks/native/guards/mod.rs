//! Telling whether a waiting thread holds a lock.
//!
//! A lock does not record its owner, and a guard looks like any other reference to it, if it is kept at all. But for each
//! call, the compiler emits the *cleanup* that drops whatever is alive if that call panics. So a thread holds a lock if
//! the cleanup of one of its calls would unlock it. That code is followed on paper, from the thread's own registers and
//! stack. Nothing is run, and nothing is written.
//!
//! It needs no symbols. It finds no holder with `panic = "abort"`, for a guard that was leaked, or where the guard, or
//! the flag that says it has not been dropped yet, is only in a register that no inner call has saved.

mod dry_run;
mod instruction;

use std::ops::RangeInclusive;

use gimli::{DW_EH_PE_omit, DW_EH_PE_udata4, DW_EH_PE_uleb128, DwEhPe, Reader};

use super::bytes::Bytes;

/// The general registers, by their numbers in machine code. `None` for a value that is not known.
pub(super) type RegisterFile = [Option<u64>; 16];

pub(super) const RSP: usize = 4;
pub(super) const RBP: usize = 5;
/// The registers that a call leaves as they were: `rbx`, `rbp`, and `r12` to `r15`.
pub(super) const PRESERVED: [usize; 6] = [3, RBP, 12, 13, 14, 15];

/// The most call sites that are read in one function's table.
const MOST_CALL_SITES: usize = 1 << 14;

/// What would run if one of a thread's calls panicked.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cleanup {
    pub(super) code: u64,
    pub(super) registers: RegisterFile,
}

impl Cleanup {
    /// Whether it is certain to release the lock whose state is a word at one of these addresses.
    pub(super) fn releases(&self, memory: &Bytes, lock: &RangeInclusive<u64>) -> bool {
        dry_run::releases(memory, self, lock)
    }
}

/// Where the cleanup is for the call at `offset` in a function, as another such offset. `table` is the function's
/// language-specific data area, which has the same form in Rust and C++.
pub(super) fn landing_pad(mut table: Bytes, offset: u64) -> gimli::Result<Option<u64>> {
    let has_its_own_base = DwEhPe(table.read_u8()?) != DW_EH_PE_omit;
    if DwEhPe(table.read_u8()?) != DW_EH_PE_omit {
        table.skip_leb128()?;
    }
    let encoding = DwEhPe(table.read_u8()?);
    if has_its_own_base || ![DW_EH_PE_uleb128, DW_EH_PE_udata4].contains(&encoding) {
        return Ok(None);
    }
    let length = table.read_uleb128()?;
    table.truncate(length as usize)?;
    for _ in 0..MOST_CALL_SITES {
        let mut field =
            || if encoding == DW_EH_PE_udata4 { table.read_u32().map(u64::from) } else { table.read_uleb128() };
        let (start, length, pad) = (field()?, field()?, field()?);
        if offset < start.saturating_add(length) {
            return Ok(Some(pad).filter(|pad| *pad != 0 && offset >= start));
        }
        table.skip_leb128()?;
    }
    Ok(None)
}

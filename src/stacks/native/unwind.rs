//! Walking a stack by the unwind tables that are loaded with the code.
//!
//! Each step follows a table. Where there is none, or it needs a register that is not known, the walk ends and the stack
//! counts as cut: nothing is guessed from what lies on the stack.

use std::collections::HashMap;

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameHdr, FrameDescriptionEntry, Reader, RegisterRule};
use gimli::{Register, UnwindContext, UnwindSection, X86_64};

use super::bytes::Bytes;
use super::guards::{self, Cleanup, PRESERVED, RBP, RSP, RegisterFile};
use super::modules::{self, Module};
use super::prologue;

pub(super) const MOST_FRAMES: usize = 256;
const MOST_STEPS_KEPT: usize = 4096;
/// The unwind tables' numbers for the registers in [`PRESERVED`].
const PRESERVED_IN_TABLES: [Register; 6] =
    [X86_64::RBX, X86_64::RBP, X86_64::R12, X86_64::R13, X86_64::R14, X86_64::R15];

#[derive(Clone, Copy, Debug)]
pub(super) struct Registers {
    /// An address within the current instruction, which in all but the innermost frame is a call.
    pub(super) instruction: u64,
    pub(super) rsp: u64,
    /// The kernel does not tell it for a waiting thread.
    pub(super) rbp: Option<u64>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Walk {
    /// Each frame's instruction, innermost first.
    pub(super) addresses: Vec<u64>,
    pub(super) is_whole: bool,
    /// `rsp` in each frame.
    stack_pointers: Vec<u64>,
}

/// How to get from a frame to its caller's, at one instruction. The frame's *base* is what `rsp` was before the call that
/// made it, which DWARF calls the CFA.
#[derive(Clone, Copy, Debug)]
enum Step {
    /// The thread began here.
    End,
    Up {
        base: Base,
        /// Where the caller's values of the [`PRESERVED`] registers are.
        saved: [Saved; 6],
        /// The code that would run if this call panicked.
        cleanup: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug)]
enum Base {
    Rsp(i64),
    /// `depth` is how far `rsp` is below `rbp`, if the function's code shows that.
    Rbp {
        offset: i64,
        depth: Option<u64>,
    },
}

#[derive(Clone, Copy, Debug)]
enum Saved {
    Unchanged,
    /// At this offset from the base.
    At(i16),
    Lost,
}

impl Saved {
    /// The caller's value of a register that has the value `own` in the frame with this `base`.
    fn recover(self, own: Option<u64>, base: u64, stack: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        match self {
            Self::Unchanged => own,
            Self::At(offset) => base.checked_add_signed(offset.into()).and_then(stack),
            Self::Lost => None,
        }
    }
}

/// What is known of one instruction.
#[derive(Clone, Copy, Debug)]
struct Place {
    step: Option<Step>,
    ends_a_call: bool,
}

/// Remembers what it has looked up, so that a stack like an earlier one takes only the reading of the stack.
#[derive(Debug, Default)]
pub(super) struct Unwinder {
    places: HashMap<u64, Place>,
}

impl Unwinder {
    /// `stack` gives the word at an address of the stack.
    pub(super) fn walk(
        &mut self,
        memory: &Bytes,
        modules: &[Module],
        stack: impl Fn(u64) -> Option<u64>,
        mut registers: Registers,
    ) -> Walk {
        let mut walk = Walk { addresses: Vec::new(), is_whole: false, stack_pointers: Vec::new() };
        // How much of the walk does not rest on a computed `rbp`.
        let mut certain = None;
        while let Some(module) = modules::find(modules, registers.instruction) {
            let place = self.place(memory, module, registers.instruction);
            if !walk.addresses.is_empty() && !place.ends_a_call {
                break;
            }
            walk.addresses.push(registers.instruction);
            walk.stack_pointers.push(registers.rsp);
            walk.is_whole = matches!(place.step, Some(Step::End));
            if walk.is_whole || walk.addresses.len() == MOST_FRAMES {
                return walk;
            }
            let Some(Step::Up { base, saved: [_, callers_rbp, ..], .. }) = place.step else { break };
            if let (Base::Rbp { depth, .. }, None) = (base, registers.rbp) {
                certain.get_or_insert(walk.addresses.len());
                registers.rbp = depth.and_then(|depth| registers.rsp.checked_add(depth));
            }
            let Some(caller) = step_up(registers, base, callers_rbp, &stack) else { break };
            registers = caller;
        }
        // A computed `rbp` is trusted only if it leads all the way.
        if let Some(frames) = certain {
            walk.addresses.truncate(frames);
            walk.stack_pointers.truncate(frames);
        }
        walk
    }

    /// The cleanups of the calls in `walk`, innermost first. A frame's registers are known only where some function that it
    /// called has saved them.
    pub(super) fn cleanups(&mut self, memory: &Bytes, modules: &[Module], walk: &Walk) -> Vec<Cleanup> {
        let (mut cleanups, mut registers) = (Vec::new(), RegisterFile::default());
        for (&instruction, frame) in walk.addresses.iter().zip(walk.stack_pointers.windows(2)) {
            let step =
                modules::find(modules, instruction).and_then(|module| self.place(memory, module, instruction).step);
            let Some(Step::Up { base, saved, cleanup }) = step else { break };
            registers[RSP] = Some(frame[0]);
            if let Base::Rbp { offset, .. } = base {
                registers[RBP] = Some(frame[1].wrapping_sub(offset as u64));
            }
            cleanups.extend(cleanup.map(|code| Cleanup { code, registers }));
            for (number, saved) in PRESERVED.into_iter().zip(saved) {
                registers[number] = saved.recover(registers[number], frame[1], |address| memory.word(address));
            }
        }
        cleanups
    }

    fn place(&mut self, memory: &Bytes, module: &Module, instruction: u64) -> Place {
        if self.places.len() >= MOST_STEPS_KEPT {
            self.places.clear();
        }
        *self.places.entry(instruction).or_insert_with(|| {
            let before = memory.from(instruction.saturating_sub(6)).and_then(|mut code| code.read_u8_array());
            let step = look_up(memory, module, instruction);
            Place { step, ends_a_call: before.is_ok_and(prologue::ends_with_a_call) }
        })
    }
}

fn step_up(from: Registers, base: Base, rbp: Saved, stack: &impl Fn(u64) -> Option<u64>) -> Option<Registers> {
    let base = match base {
        Base::Rsp(offset) => from.rsp.checked_add_signed(offset),
        Base::Rbp { offset, .. } => from.rbp?.checked_add_signed(offset),
    };
    let base = base.filter(|base| *base > from.rsp)?;
    let rbp = rbp.recover(from.rbp, base, stack);
    Some(Registers { instruction: stack(base.checked_sub(8)?)?.checked_sub(1)?, rsp: base, rbp })
}

/// The unwind table of the function that an instruction is in, and what is needed to read it.
struct Table {
    function: FrameDescriptionEntry<Bytes>,
    tables: EhFrame<Bytes>,
    bases: BaseAddresses,
}

impl Table {
    fn find(memory: &Bytes, module: &Module, instruction: u64) -> Option<Self> {
        let (address, length) = module.unwind_index?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(address);
        let index = EhFrameHdr::from(memory.range(address, length).ok()?).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let (tables, bases) = (EhFrame::from(memory.from(start).ok()?), bases.set_eh_frame(start));
        let offset = index.table()?.lookup(instruction, &bases).ok()?.direct().ok()?.checked_sub(start)?;
        let function = tables.fde_from_offset(&bases, (offset as usize).into(), EhFrame::cie_from_offset).ok()?;
        function.contains(instruction).then_some(Self { function, tables, bases })
    }

    fn code(&self, memory: &Bytes) -> Option<Vec<u8>> {
        Some(memory.range(self.function.initial_address(), self.function.len()).ok()?.to_slice().ok()?.into_owned())
    }

    fn cleanup(&self, memory: &Bytes, instruction: u64) -> Option<u64> {
        let (start, table) = (self.function.initial_address(), memory.from(self.function.lsda()?.direct().ok()?).ok()?);
        start.checked_add(guards::landing_pad(table, instruction.wrapping_sub(start)).ok()??)
    }
}

fn look_up(memory: &Bytes, module: &Module, instruction: u64) -> Option<Step> {
    let table = Table::find(memory, module, instruction)?;
    let mut context = Box::new(UnwindContext::new());
    let mut rows = table.function.rows(&table.tables, &table.bases, &mut context).ok()?;
    // Where the function first has its frame pointer set.
    let mut body = None;
    let row = loop {
        let row = rows.next_row().ok()??;
        if matches!(row.cfa(), CfaRule::RegisterAndOffset { register: X86_64::RBP, .. }) {
            body.get_or_insert(row.start_address());
        }
        if row.contains(instruction) {
            break row;
        }
    };
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else { return None };
    let base = match (row.register(X86_64::RA), register) {
        (RegisterRule::Undefined, _) => return Some(Step::End),
        (RegisterRule::Offset(-8), X86_64::RSP) => Base::Rsp(offset),
        (RegisterRule::Offset(-8), X86_64::RBP) => {
            let below_rbp = |(_, rule): &(_, RegisterRule<usize>)| match rule {
                RegisterRule::Offset(saved) => u64::try_from(saved.checked_add(offset)?.checked_neg()?).ok(),
                _ => None,
            };
            let (start, saved) = (table.function.initial_address(), row.registers().filter_map(below_rbp).max());
            let [body, at] = [body?, instruction].map(|address| address.wrapping_sub(start) as usize);
            let depth = table.code(memory).and_then(|code| prologue::depth(&code, body, saved.unwrap_or(0), at));
            Base::Rbp { offset, depth }
        }
        _ => return None,
    };
    let saved = PRESERVED_IN_TABLES.map(|register| match row.register(register) {
        RegisterRule::Undefined | RegisterRule::SameValue => Saved::Unchanged,
        RegisterRule::Offset(offset) => offset.try_into().map_or(Saved::Lost, Saved::At),
        _ => Saved::Lost,
    });
    // A cleanup begins with the arguments that were pushed for its call taken off, which is not allowed for.
    let cleanup = table.cleanup(memory, instruction).filter(|_| row.saved_args_size() == 0);
    Some(Step::Up { base, saved, cleanup })
}

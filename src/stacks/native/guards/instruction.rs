//! Decoding the few x86-64 instructions that destructors are made of. Any other is not decoded.

use gimli::Reader;

use super::super::bytes::Bytes;
use super::RegisterFile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Instruction {
    pub(super) operation: Operation,
    pub(super) target: Operand,
    pub(super) source: Operand,
    /// Of the operands, in bytes.
    pub(super) width: u64,
    pub(super) is_atomic: bool,
    /// The address of the instruction after it.
    pub(super) next: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operation {
    Move,
    MoveSigned,
    Exchange,
    Add,
    Subtract,
    And,
    Or,
    Xor,
    Compare,
    Test,
    /// Any other change to its target and the flags.
    Change,
    Push,
    Pop,
    Call,
    Jump,
    Branch(Condition),
    MoveIf(Condition),
    Set(Condition),
    Nothing,
}

/// The value of the zero flag for which it holds. `None` if it goes by other flags.
pub(super) type Condition = Option<bool>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operand {
    Register(usize),
    /// `None` if the address is not known.
    Memory(Option<u64>),
    Value(Option<u64>),
}

const UNKNOWN: Operand = Operand::Value(None);

/// The instruction at `address`, with its operands' addresses worked out from `registers`.
pub(super) fn decode(memory: &Bytes, address: u64, registers: &RegisterFile) -> Option<Instruction> {
    let mut decoder =
        Decoder { code: memory.range(address, LONGEST).ok()?, address, registers, prefixes: Prefixes::default() };
    let opcode = decoder.opcode()?;
    let (operation, target, source, width) = decoder.rest(opcode)?;
    Some(Instruction { operation, target, source, width, is_atomic: decoder.prefixes.lock, next: decoder.position() })
}

/// In bytes.
const LONGEST: u64 = 15;

#[derive(Default)]
struct Prefixes {
    lock: bool,
    is_16_bits: bool,
    is_thread_local: bool,
    rex: u8,
}

struct Decoder<'a> {
    code: Bytes,
    address: u64,
    registers: &'a RegisterFile,
    prefixes: Prefixes,
}

impl Decoder<'_> {
    /// Reads the prefixes too. An opcode of two bytes has the first, `0x0f`, as its high byte.
    fn opcode(&mut self) -> Option<u16> {
        loop {
            match self.byte()? {
                0xf0 => self.prefixes.lock = true,
                0x66 => self.prefixes.is_16_bits = true,
                0x64 => self.prefixes.is_thread_local = true,
                0x2e | 0x3e | 0xf2 | 0xf3 => {}
                // It only pads a call that the linker has made direct.
                0x67 => return (self.byte()? == 0xe8).then_some(0xe8),
                rex @ 0x40..=0x4f => self.prefixes.rex = rex,
                0x0f => return Some(0x0f00 | u16::from(self.byte()?)),
                opcode => return Some(opcode.into()),
            }
        }
    }

    fn rest(&mut self, opcode: u16) -> Option<(Operation, Operand, Operand, u64)> {
        use Operand::{Memory, Register, Value};
        use Operation::*;
        const ARITHMETIC: [Operation; 8] = [Add, Or, Change, Change, And, Subtract, Xor, Compare];

        let full = if self.prefixes.rex & 8 != 0 { 8 } else { 4 >> u8::from(self.prefixes.is_16_bits) };
        // Most opcodes come in pairs, of which the even one works on bytes.
        let width = if opcode & 1 == 0 { 1 } else { full };
        let (in_opcode, longest_value) = (Register(self.extend(opcode as u8, 1)), width.min(4));
        let condition = [4, 5].contains(&(opcode & 15)).then_some(opcode & 1 == 0);
        Some(match opcode {
            0x00..=0x3f | 0x88..=0x8b if opcode & 4 == 0 => {
                let operation = ARITHMETIC.get(usize::from(opcode >> 3)).copied().unwrap_or(Move);
                let (register, other) = self.operands(width)?;
                let (target, source) = if opcode & 2 == 0 { (other, register) } else { (register, other) };
                (operation, target, source, width)
            }
            0x00..=0x3f if opcode & 2 == 0 => {
                (ARITHMETIC[usize::from(opcode >> 3)], Register(0), self.value(longest_value)?, width)
            }
            0x50..=0x57 => (Push, UNKNOWN, in_opcode, 8),
            0x58..=0x5f => (Pop, in_opcode, UNKNOWN, 8),
            0x63 => self.operands(4).map(|(target, source)| (MoveSigned, target, source, 4))?,
            0x70..=0x7f => (Branch(condition), UNKNOWN, self.relative(1)?, 8),
            0x80 | 0x81 | 0x83 => {
                let length = if opcode == 0x81 { longest_value } else { 1 };
                let (kind, target) = self.kind_and_operand(width, length)?;
                (ARITHMETIC[kind], target, self.value(length)?, width)
            }
            0x84 | 0x85 => self.operands(width).map(|(source, target)| (Test, target, source, width))?,
            0x86 | 0x87 => self.operands(width).map(|(source, target)| (Exchange, target, source, width))?,
            // lea
            0x8d => match self.operands(full)? {
                (target, Memory(address)) => (Move, target, Value(address), full),
                _ => return None,
            },
            0x90 => (Nothing, UNKNOWN, UNKNOWN, 8),
            0xa8 | 0xa9 => (Test, Register(0), self.value(longest_value)?, width),
            0xb0..=0xb7 => (Move, self.unless_high_byte(in_opcode, 1)?, self.value(1)?, 1),
            0xb8..=0xbf => (Move, in_opcode, self.value(full)?, full),
            // Shifts.
            0xc0 | 0xc1 => (Change, self.kind_and_operand(width, 1)?.1, self.value(1)?, width),
            0xd0..=0xd3 => (Change, self.kind_and_operand(width, 0)?.1, UNKNOWN, width),
            0xc6 | 0xc7 => (Move, self.kind_and_operand(width, longest_value)?.1, self.value(longest_value)?, width),
            0xe8 => (Call, UNKNOWN, self.relative(4)?, 8),
            0xe9 => (Jump, UNKNOWN, self.relative(4)?, 8),
            0xeb => (Jump, UNKNOWN, self.relative(1)?, 8),
            0xf6 | 0xf7 => match self.kind_and_operand(width, longest_value)? {
                (0, target) => (Test, target, self.value(longest_value)?, width),
                _ => return None,
            },
            0xfe | 0xff => match self.kind_and_operand(width, 0)? {
                (0, target) => (Add, target, Value(Some(1)), width),
                (1, target) => (Subtract, target, Value(Some(1)), width),
                (2, source) => (Call, UNKNOWN, source, 8),
                (4, source) => (Jump, UNKNOWN, source, 8),
                _ => return None,
            },
            // Padding, and what changes only a vector register. Then the stores of one.
            0x0f10 | 0x0f1e | 0x0f1f | 0x0f28 | 0x0f57 => self.operands(8).map(|_| (Nothing, UNKNOWN, UNKNOWN, 8))?,
            0x0f11 | 0x0f29 => match self.operands(8)? {
                (_, target @ Memory(_)) => (Move, target, UNKNOWN, 16),
                _ => return None,
            },
            0x0f40..=0x0f4f => self.operands(full).map(|(target, source)| (MoveIf(condition), target, source, full))?,
            0x0f80..=0x0f8f => (Branch(condition), UNKNOWN, self.relative(4)?, 8),
            0x0f90..=0x0f9f => (Set(condition), self.kind_and_operand(1, 0)?.1, UNKNOWN, 1),
            // imul and cmpxchg
            0x0faf => self.operands(full).map(|(target, source)| (Change, target, source, full))?,
            0x0fb1 => self.operands(full).map(|(source, target)| (Change, target, source, full))?,
            // movzx
            0x0fb6 => self.operands(1).map(|(target, source)| (Move, target, source, 1))?,
            0x0fb7 => self.operands(2).map(|(target, source)| (Move, target, source, 2))?,
            // xadd
            0x0fc1 => self.operands(full).map(|(source, target)| (Exchange, target, source, full))?,
            _ => return None,
        })
    }

    /// The two that a ModRM byte names: a register, and a register or memory.
    fn operands(&mut self, width: u64) -> Option<(Operand, Operand)> {
        let (register, other) = self.kind_and_operand(width, 0)?;
        Some((Operand::Register(self.extend(register as u8, 4)), other))
    }

    /// The same, where the first is a part of the opcode. `following` bytes of the instruction come after these.
    fn kind_and_operand(&mut self, width: u64, following: u64) -> Option<(usize, Operand)> {
        let byte = self.byte()?;
        let (mode, kind, mut base) = (byte >> 6, usize::from(byte >> 3 & 7), byte & 7);
        if mode == 3 {
            return Some((kind, self.unless_high_byte(Operand::Register(self.extend(base, 1)), width)?));
        }
        let (has_index, mut indexed) = (base == 4, Some(0));
        if has_index {
            let byte = self.byte()?;
            let index = self.extend(byte >> 3, 2);
            base = byte & 7;
            indexed =
                if index == super::RSP { Some(0) } else { self.registers[index].map(|value| value << (byte >> 6)) };
        }
        let has_base = mode != 0 || base != 5;
        let offset = self.signed(if has_base { [0, 1, 4][usize::from(mode)] } else { 4 })?;
        let start = match (has_base, has_index) {
            (true, _) => self.registers[self.extend(base, 1)],
            (false, true) => Some(0),
            (false, false) => Some(self.position().wrapping_add(following)),
        };
        let address = start.zip(indexed).map(|(start, indexed)| start.wrapping_add(indexed).wrapping_add(offset));
        Some((kind, Operand::Memory(address.filter(|_| !self.prefixes.is_thread_local))))
    }

    /// A register's number, from the low three of `bits` and that bit of the REX prefix.
    fn extend(&self, bits: u8, rex_bit: u8) -> usize {
        usize::from(bits & 7) + if self.prefixes.rex & rex_bit == 0 { 0 } else { 8 }
    }

    /// Without a REX prefix, these numbers mean `ah` and its like.
    fn unless_high_byte(&self, operand: Operand, width: u64) -> Option<Operand> {
        (width > 1 || self.prefixes.rex != 0 || !matches!(operand, Operand::Register(4..))).then_some(operand)
    }

    fn value(&mut self, length: u64) -> Option<Operand> {
        Some(Operand::Value(Some(self.signed(length)?)))
    }

    fn relative(&mut self, length: u64) -> Option<Operand> {
        Some(Operand::Value(Some(self.signed(length)?.wrapping_add(self.position()))))
    }

    fn signed(&mut self, length: u64) -> Option<u64> {
        let Some(unused) = Some(64 - 8 * length).filter(|bits| *bits < 64) else { return Some(0) };
        Some(((self.code.read_uint(length as usize).ok()? << unused) as i64 >> unused) as u64)
    }

    fn byte(&mut self) -> Option<u8> {
        self.code.read_u8().ok()
    }

    fn position(&self) -> u64 {
        self.address.wrapping_add(LONGEST - self.code.len() as u64)
    }
}

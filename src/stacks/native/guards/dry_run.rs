//! Following a cleanup on paper, to see whether it unlocks a lock.
//!
//! It does if, on every path, its first use of the lock's word is the atomic exchange or addition that unlocking is. A
//! destructor that takes the lock begins by reading it. Known values decide the branches, so a guard that has been moved
//! or dropped, and is only behind a flag or in an empty `Option`, does not count. Whatever is unknown counts against.

use std::ops::RangeInclusive;

use gimli::Reader;

use super::super::bytes::Bytes;
use super::instruction::{Condition, Instruction, Operand, Operation, decode};
use super::{Cleanup, PRESERVED, RSP, RegisterFile};

/// The most instructions that are followed for one cleanup. An unoptimised build unlocks in about 200.
const MOST_STEPS: u32 = 2_000;
/// How deep calls are followed that are given the lock. Others are followed one deep, since the address of a `static` may
/// be in their code.
const DEEPEST: u32 = 8;
/// A branch that is met more often is a loop's. It is then followed both ways, for the last time.
const MOST_REPEATS: usize = 2;
/// How many words of an argument are searched for the lock's address.
const WORDS_SEARCHED: u64 = 8;
/// This much of the stack below a frame belongs to the calls that the panic would have ended.
const UNWOUND: u64 = 1 << 16;
/// Stands for the panic's address, which a cleanup gets in `rax` and ends by passing on. It is no valid address.
const PANIC: u64 = 0xdead_0000_0000_0000;
const RAX: usize = 0;
const RSI: usize = 6;
const RDI: usize = 7;

pub(super) fn releases(memory: &Bytes, cleanup: &Cleanup, lock: &RangeInclusive<u64>) -> bool {
    let Some(frame) = cleanup.registers[RSP] else { return false };
    let mut path = Path { at: cleanup.code, registers: cleanup.registers, is_zero: None, stores: Vec::new() };
    path.registers[RAX] = Some(PANIC);
    DryRun { memory, lock, frame, steps_left: MOST_STEPS }.function(path, 0) == Outcome::Releases
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Releases,
    /// It reads the lock, or tries to take it.
    Uses,
    /// It ends, or cannot be followed further, with the lock untouched.
    Neither,
}

/// One way through the code, and what is known at its end.
#[derive(Clone)]
struct Path {
    at: u64,
    registers: RegisterFile,
    is_zero: Option<bool>,
    /// What it would have written: address, width and value, oldest first.
    stores: Vec<(u64, u64, Option<u64>)>,
}

struct DryRun<'a> {
    memory: &'a Bytes,
    lock: &'a RangeInclusive<u64>,
    /// The stack pointer at which the cleanup begins.
    frame: u64,
    steps_left: u32,
}

impl DryRun<'_> {
    /// Follows every path to the function's end.
    fn function(&mut self, start: Path, depth: u32) -> Outcome {
        let (mut paths, mut branches, mut outcome) = (vec![start], Vec::new(), Outcome::Neither);
        while let Some(mut path) = paths.pop() {
            let Some(steps_left) = self.steps_left.checked_sub(1) else { return Outcome::Neither };
            let Some(instruction) = decode(self.memory, path.at, &path.registers) else { return Outcome::Neither };
            (self.steps_left, path.at) = (steps_left, instruction.next);
            let ending = match (self.use_of_the_lock(&instruction), instruction.operation, instruction.source) {
                (Some(outcome), ..) => Some(outcome),
                (_, Operation::Branch(condition), Operand::Value(Some(target))) => {
                    let times = branches.iter().filter(|&&after| after == path.at).count();
                    branches.push(path.at);
                    match path.meets(condition).filter(|_| times < MOST_REPEATS) {
                        Some(is_taken) => path.at = if is_taken { target } else { path.at },
                        None if times <= MOST_REPEATS => paths.push(Path { at: target, ..path.clone() }),
                        None => continue,
                    }
                    None
                }
                (_, Operation::Call, function) => self.call(&mut path, function, depth),
                _ => self.apply(&mut path, instruction).is_none().then_some(Outcome::Neither),
            };
            match ending {
                Some(Outcome::Releases) => outcome = Outcome::Releases,
                Some(other) => return other,
                None => paths.push(path),
            }
        }
        outcome
    }

    fn use_of_the_lock(&self, instruction: &Instruction) -> Option<Outcome> {
        let is_the_lock = |operand| matches!(operand, Operand::Memory(Some(address)) if self.lock.contains(&address));
        let is_unlocking = match instruction.operation {
            Operation::Exchange => true,
            Operation::Add | Operation::Subtract => instruction.is_atomic,
            _ => false,
        };
        let outcome = if is_unlocking && instruction.width == 4 { Outcome::Releases } else { Outcome::Uses };
        (is_the_lock(instruction.target) || is_the_lock(instruction.source)).then_some(outcome)
    }

    /// `None` if the path goes on after the call.
    fn call(&mut self, path: &mut Path, function: Operand, depth: u32) -> Option<Outcome> {
        let mut kept =
            PRESERVED.iter().map(|&number| path.registers[number]).chain(path.stores.iter().map(|store| store.2));
        // Neither the call that resumes the panic nor one that aborts returns, and what follows it is another cleanup.
        if depth == 0 && (path.registers[RDI] == Some(PANIC) || !kept.any(|value| value == Some(PANIC))) {
            return Some(Outcome::Neither);
        }
        let is_worth_following = depth == 0 || depth < DEEPEST && self.is_given_the_lock(path);
        if let Some(at) = self.read(path, function, 8).filter(|_| is_worth_following) {
            let mut callee = Path { at, ..path.clone() };
            callee.registers[RSP] = path.registers[RSP].map(|rsp| rsp.wrapping_sub(8));
            match self.function(callee, depth + 1) {
                Outcome::Neither => {}
                outcome => return Some(outcome),
            }
        }
        let is_preserved = |number| number == RSP || PRESERVED.contains(&number);
        path.registers = std::array::from_fn(|number| path.registers[number].filter(|_| is_preserved(number)));
        path.is_zero = None;
        None
    }

    fn is_given_the_lock(&self, path: &Path) -> bool {
        let word = |place: u64| self.load(path, path.registers[RDI]?.checked_add(8 * place)?, 8);
        let mut given = [path.registers[RDI], path.registers[RSI]].into_iter().chain((0..WORDS_SEARCHED).map(word));
        given.any(|value| value.is_some_and(|address| self.lock.contains(&address)))
    }

    /// `None` if the path cannot be followed further.
    fn apply(&self, path: &mut Path, Instruction { operation, target, source, width, .. }: Instruction) -> Option<()> {
        use Operation::*;
        let given = self.read(path, source, width);
        match operation {
            Move => path.write(target, width, given),
            MoveSigned => path.write(target, 8, given.map(|value| value as i32 as u64)),
            MoveIf(condition) if path.meets(condition) == Some(false) => {}
            MoveIf(condition) => path.write(target, width, path.meets(condition).and(given)),
            Set(condition) => path.write(target, width, path.meets(condition).map(u64::from)),
            Jump => path.at = given?,
            Push => {
                path.registers[RSP] = Some(path.registers[RSP]?.checked_sub(8)?);
                path.write(Operand::Memory(path.registers[RSP]), 8, given);
            }
            Pop => {
                let top = path.registers[RSP]?;
                path.registers[RSP] = top.checked_add(8);
                path.write(target, 8, self.load(path, top, 8));
            }
            Exchange => {
                [target, source].into_iter().for_each(|operand| path.write(operand, width, None));
                path.is_zero = None;
            }
            Add | Subtract | And | Or | Xor | Compare | Test | Change => {
                let result = match (operation, self.read(path, target, width).zip(given)) {
                    (Xor, _) if target == source => Some(0),
                    (Change, _) | (_, None) => None,
                    (Add, Some((a, b))) => Some(a.wrapping_add(b)),
                    (Subtract | Compare, Some((a, b))) => Some(a.wrapping_sub(b)),
                    (Or, Some((a, b))) => Some(a | b),
                    (Xor, Some((a, b))) => Some(a ^ b),
                    (_, Some((a, b))) => Some(a & b),
                };
                path.is_zero = result.map(|result| low_bytes(result, width) == 0);
                if !matches!(operation, Compare | Test) {
                    path.write(target, width, result);
                }
            }
            Call | Branch(_) | Nothing => {}
        }
        Some(())
    }

    fn read(&self, path: &Path, operand: Operand, width: u64) -> Option<u64> {
        let value = match operand {
            Operand::Register(number) => path.registers[number],
            Operand::Memory(address) => self.load(path, address?, width),
            Operand::Value(value) => value,
        };
        value.map(|value| low_bytes(value, width))
    }

    fn load(&self, path: &Path, address: u64, width: u64) -> Option<u64> {
        let overlaps = |(start, length, _): &&(u64, u64, _)| {
            *start < address.saturating_add(width) && address < start.saturating_add(*length)
        };
        match path.stores.iter().rfind(overlaps) {
            Some(&(start, length, value)) => value.filter(|_| start == address && length >= width),
            None if (self.frame.saturating_sub(UNWOUND)..self.frame).contains(&address) => None,
            None => self.memory.from(address).and_then(|mut bytes| bytes.read_uint(width as usize)).ok(),
        }
    }
}

impl Path {
    fn meets(&self, condition: Condition) -> Option<bool> {
        Some(condition? == self.is_zero?)
    }

    /// A part of a register is taken for the whole, since compiled code does not go on to use the rest.
    fn write(&mut self, target: Operand, width: u64, value: Option<u64>) {
        let value = value.map(|value| low_bytes(value, width));
        match target {
            Operand::Register(number) => self.registers[number] = value,
            Operand::Memory(Some(address)) => self.stores.push((address, width, value)),
            Operand::Memory(None) | Operand::Value(_) => {}
        }
    }
}

fn low_bytes(value: u64, width: u64) -> u64 {
    value & u64::MAX >> (64 - 8 * width.min(8))
}

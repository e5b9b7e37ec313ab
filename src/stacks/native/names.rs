//! Turning addresses into frames, and remembering the answers.

use std::collections::{BTreeSet, HashMap};

use super::disk::DISK;
use super::elf::Sections;
use super::lines::{self, Position};
use super::modules::Module;
use super::origin::Crates;
use super::symbols;
use crate::stacks::{Frame, Origin};

/// Beyond this many, the frames of earlier batches are forgotten.
const MOST_FRAMES_KEPT: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Names {
    /// Each address has one frame, and before it those that were inlined there.
    frames: HashMap<u64, Vec<Frame>>,
    crates: Crates,
    /// The modules that `crates` has learnt from, by their bias.
    searched: Vec<u64>,
    /// The addresses whose frames have no names because the disk did not answer. They are tried again.
    unread: Vec<u64>,
}

impl Names {
    /// Reads the names of those `addresses` that are new, opening each module's file once.
    pub(super) fn learn(&mut self, modules: &[Module], mut addresses: BTreeSet<u64>) {
        self.unread.drain(..).for_each(|address| _ = self.frames.remove(&address));
        if self.frames.values().map(Vec::len).sum::<usize>() > MOST_FRAMES_KEPT {
            self.frames.retain(|address, _| addresses.contains(address));
        }
        addresses.retain(|address| !self.frames.contains_key(address));
        for module in modules {
            let offsets: Vec<_> = addresses.range(module.code.clone()).map(|at| at.wrapping_sub(module.bias)).collect();
            if offsets.is_empty() {
                continue;
            }
            let found = self.read(module, &offsets).unwrap_or_else(|| {
                self.unread.extend(addresses.range(module.code.clone()));
                positions(&Sections::default(), &offsets)
            });
            for (offset, positions) in offsets.iter().zip(found) {
                let frame = |(depth, Position { names, file, line })| Frame {
                    function: names.first().cloned(),
                    aliases: names.into_iter().skip(1).collect(),
                    file,
                    line,
                    origin: Origin::Unknown,
                    is_inlined: depth > 0,
                    module: module.name(),
                    build_id: module.build_id.clone(),
                    offset: *offset,
                };
                let frames = positions.into_iter().enumerate().rev().map(frame).collect();
                self.frames.insert(offset.wrapping_add(module.bias), frames);
            }
        }
    }

    /// `None` if the disk does not answer.
    fn read(&mut self, module: &Module, offsets: &[u64]) -> Option<Vec<Vec<Position>>> {
        let crates = (!self.searched.contains(&module.bias)).then(|| self.crates.clone());
        let (its_module, offsets) = (module.clone(), offsets.to_vec());
        let (crates, found) = DISK.read(move || {
            let sections = its_module.open().and_then(|file| Sections::of(&file).ok()).unwrap_or_default();
            let mut crates = crates.clone().filter(|_| sections.get(".symtab").is_some());
            crates.iter_mut().for_each(|crates| crates.learn(&sections));
            (crates, positions(&sections, &offsets))
        })?;
        if let Some(crates) = crates {
            self.searched.push(module.bias);
            self.crates = crates;
        }
        Some(found)
    }

    /// The frames of a stack, and whether all of its addresses were known. A library may have been unloaded.
    pub(super) fn frames(&self, addresses: &[u64]) -> (Vec<Frame>, bool) {
        let known: Vec<_> = addresses.iter().map_while(|address| self.frames.get(address)).collect();
        let mut frames: Vec<_> = known.iter().copied().flatten().cloned().collect();
        self.crates.attribute(&mut frames);
        (frames, known.len() == addresses.len())
    }
}

/// For each of the sorted `offsets`, its function and then the calls that were inlined there.
pub(super) fn positions(sections: &Sections, offsets: &[u64]) -> Vec<Vec<Position>> {
    let mut positions = lines::positions(sections, offsets);
    for (positions, names) in positions.iter_mut().zip(symbols::functions(sections, offsets)) {
        // The lines and the inlined calls of merged functions are those of just one of them.
        if names.len() > 1 {
            *positions = vec![Position::default()];
        }
        positions[0].names = names;
    }
    positions
}

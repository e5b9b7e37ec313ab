//! Real tables and stacks with random damage. Nothing may panic, hang or grow without bound.
//!
//! `GLASSPOOL_SEED=N` plays one round again, and `GLASSPOOL_ROUNDS=N` plays more of them.

use std::cell::Cell;

use super::super::bytes::Source;
use super::super::elf::Sections;
use super::super::origin::Crates;
use super::*;

/// Damages about one page in `rarity`, and the same page in the same way each time that it is read.
struct Damaged {
    file: Arc<File>,
    seed: u64,
    rarity: u64,
    /// How many more reads are allowed. This bounds the work without a clock.
    reads: Cell<u32>,
}

impl Source for Damaged {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> std::io::Result<usize> {
        self.reads.set(self.reads.get().checked_sub(1).unwrap_or_else(|| panic!("seed {} reads for ever", self.seed)));
        let length = self.file.read_at(buffer, position)?;
        // Memory is laid out anew in each process, so it is damaged by what it holds and not by where.
        let page = buffer.iter().take(64).fold(self.seed, |hash, byte| hash.wrapping_mul(31) ^ u64::from(*byte));
        let mut random = fastrand::Rng::with_seed(page);
        if length == 0 || random.u64(..self.rarity) > 0 {
            return Ok(length);
        }
        for _ in 0..1 << random.u32(..7) {
            let start = random.usize(..length);
            let bytes = &mut buffer[start..length.min(start + random.usize(1..=8))];
            match random.u8(..4) {
                0 => bytes.fill(0),
                1 => bytes.fill(0xff),
                2 => random.fill(bytes),
                _ => bytes[0] ^= 1 << random.u8(..8),
            }
        }
        Ok(if random.u8(..16) == 0 { random.usize(..length) } else { length })
    }
}

fn damaged(path: &str, seed: u64, rarities: &[u64]) -> Bytes {
    let (file, rarity) = (Arc::new(File::open(path).unwrap()), rarities[seed as usize % rarities.len()]);
    Bytes::new(Damaged { file, seed, rarity, reads: Cell::new(1_000_000) })
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    number("GLASSPOOL_SEED").map_or(0..number("GLASSPOOL_ROUNDS").unwrap_or(usual), |seed| seed..seed + 1)
}

/// A thread that is parked for good, its trace, and a reader that has the modules.
fn parked() -> (ThreadProbe, Trace, StackReader) {
    let (thread, mut reader) = (start(|| recurse(5, &park_for_good)), StackReader::default());
    await_stack(&mut reader, |reader| reader.read(thread), |stack| stack.primitive() == Some(Primitive::Park));
    (thread, reader.read(thread).unwrap(), reader)
}

/// Tells the seed if the round panics.
fn play<T>(seed: u64, round: impl FnOnce() -> T) -> T {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(round)).unwrap_or_else(|_| panic!("GLASSPOOL_SEED={seed}"))
}

#[test]
fn the_unwinder_survives_damaged_tables_code_and_stacks() {
    let (thread, trace, reader) = parked();
    let stop = Stop::of(thread.id()).unwrap().unwrap();
    let registers = Registers { instruction: stop.instruction, rsp: stop.stack_pointer, rbp: None };
    let round = |seed| {
        let memory = damaged("/proc/self/mem", seed, &[1, 2, 4, 16]);
        let modules = if seed % 3 == 0 { modules::list(&memory) } else { reader.modules.clone() };
        let mut unwinder = Unwinder::default();
        let walk = unwinder.walk(&memory, &modules, |address| memory.word(address), registers);
        assert!(walk.addresses.len() <= unwind::MOST_FRAMES);
        for cleanup in unwinder.cleanups(&memory, &modules, &walk) {
            cleanup.releases(&memory, &(0x1000..=0x1004));
        }
        walk.addresses != *trace.addresses
    };
    let changed = seeds(2000).filter(|seed| play(*seed, || round(*seed))).count();
    assert!(changed >= seeds(2000).count() / 20, "the damage was hardly felt");
}

#[test]
fn a_stack_of_random_words_gives_no_frame_beyond_the_true_ones() {
    let (thread, trace, mut reader) = parked();
    let (stop, memory) = (Stop::of(thread.id()).unwrap().unwrap(), Bytes::new(open_memory().unwrap()));
    let registers = Registers { instruction: stop.instruction, rsp: stop.stack_pointer, rbp: None };
    for seed in seeds(2000) {
        // Everything from some height up is overwritten.
        let sound = stop.stack_pointer + 8 * fastrand::Rng::with_seed(seed).u64(..128);
        let noise = |address: u64| fastrand::Rng::with_seed(seed ^ (address - sound) << 32).u64(..);
        let stack = |address| if address < sound { memory.word(address) } else { Some(noise(address)) };
        let walk = reader.unwinder.walk(&memory, &reader.modules, stack, registers);
        assert!(trace.addresses.starts_with(&walk.addresses), "GLASSPOOL_SEED={seed}");
        assert_eq!(walk.is_whole, walk.addresses == *trace.addresses, "GLASSPOOL_SEED={seed}");
    }
}

/// Without debug information in the test binary, this reaches only the symbol table. `.ci/check-stacks` runs it on a
/// binary that has some, named by `GLASSPOOL_BINARY`.
#[test]
fn the_symbol_reader_survives_a_damaged_file() {
    let path = std::env::var("GLASSPOOL_BINARY").unwrap_or("/proc/self/exe".into());
    let sound = Bytes::new(Arc::new(File::open(&path).unwrap()));
    let code = elf::segments(&sound).unwrap().into_iter().find(|segment| segment.is_code).unwrap();
    let round = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut offsets = [(); 2].map(|()| code.address + random.u64(..code.size));
        offsets.sort_unstable();
        let file = damaged(&path, seed, &[1, 4, 16, 64]);
        _ = elf::segments(&file).map(|segments| elf::build_id(&segments, |notes| file.range(notes.offset, notes.size)));
        let sections = Sections::of(&file).unwrap_or_default();
        if seed % 16 == 1 {
            Crates::default().learn(&sections);
        }
        let names = names::positions(&sections, &offsets).concat().into_iter().flat_map(|position| position.names);
        names.inspect(|name| assert!(name.chars().count() <= symbols::LONGEST_NAME)).count()
    };
    let named: usize = seeds(48).map(|seed| play(seed, || round(seed))).sum();
    assert!(named >= seeds(48).count() / 2, "hardly anything could be read");
}

#[test]
fn any_text_can_be_a_name() {
    let parts = ["<", ">", "::", " as ", "impl ", "->", "&", "a", "Type", "é", "{{closure}}", "std", "_ZN", "\n", "_R"];
    for seed in seeds(5000) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut name =
            || symbols::readable(&Vec::from_iter((0..random.u8(..12)).map(|_| parts[random.usize(..15)])).concat());
        let names = [name(), format!("app::{}", name()), name()];
        let text = play(seed, || Stack::of_functions(&names.each_ref().map(String::as_str)).to_string());
        assert!(text.lines().count() <= 1 + names.len(), "GLASSPOOL_SEED={seed}: {text}");
    }
}

//! Files, lines and inlined calls, from a file's debug information.
//!
//! Only the compilation units that hold the given addresses are read, one at a time and as a stream.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use gimli::{AttributeValue, DebugInfoOffset, DebuggingInformationEntry, Dwarf, Reader, Result, Unit, UnitOffset};

use super::bytes::Bytes;
use super::elf::Sections;
use super::origin;
use super::symbols::{LONGEST_NAME, readable};

/// The most calls that are taken to be inlined at one address.
const MOST_INLINED: usize = 64;
/// How many references are followed from a call to the function's name.
const MOST_REFERENCES: usize = 4;

type Entry<'a> = DebuggingInformationEntry<'a, 'a, Bytes>;

/// A function that is active at an address, and where in its source it is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    /// More than one if functions were merged.
    pub(super) names: Vec<String>,
    pub(super) file: Option<String>,
    pub(super) line: Option<u32>,
}

/// For each of `addresses`, which are sorted: the function that it lies in, unnamed, and then the calls that were inlined
/// there, outermost first.
pub(super) fn positions(sections: &Sections, addresses: &[u64]) -> Vec<Vec<Position>> {
    let mut positions = vec![vec![Position::default()]; addresses.len()];
    let Some(Ok(nothing)) = sections.get(".debug_info").map(|info| info.range(0, 0)) else { return positions };
    let Ok(dwarf) = Dwarf::load(|id| Result::Ok(sections.get(id.name()).unwrap_or(&nothing).clone())) else {
        return positions;
    };
    let mut units = HashMap::new();
    // Units that were found before an error can still be read.
    _ = find_units(&dwarf, addresses, &mut units);
    for (offset, indexes) in units {
        let own: Vec<_> = indexes.iter().map(|index| addresses[*index]).collect();
        let found = read_unit(&dwarf, offset, &own).unwrap_or_default();
        indexes.into_iter().zip(found).for_each(|(index, found)| positions[index] = found);
    }
    positions
}

/// The indexes of the sorted `addresses` that are in `range`. A linker moves the code that it has dropped to address zero.
fn within(addresses: &[u64], range: Range<u64>) -> Range<usize> {
    let index = |limit| addresses.partition_point(|address| *address < limit);
    if range.start == 0 { 0..0 } else { index(range.start)..index(range.end.max(range.start)) }
}

fn find_units(dwarf: &Dwarf<Bytes>, addresses: &[u64], units: &mut HashMap<DebugInfoOffset, Vec<usize>>) -> Result<()> {
    let (mut headers, mut is_placed) = (dwarf.debug_aranges.headers(), vec![false; addresses.len()]);
    while let Some(header) = headers.next()? {
        let mut entries = header.entries();
        while let Some(entry) = entries.next()? {
            for index in within(addresses, entry.range().begin..entry.range().end) {
                if !std::mem::replace(&mut is_placed[index], true) {
                    let indexes = units.entry(header.debug_info_offset()).or_default();
                    indexes.insert(indexes.partition_point(|known| *known < index), index);
                }
            }
        }
    }
    Ok(())
}

fn read_unit(dwarf: &Dwarf<Bytes>, offset: DebugInfoOffset, addresses: &[u64]) -> Result<Vec<Vec<Position>>> {
    let unit = dwarf.unit(dwarf.debug_info.header_from_offset(offset)?)?;
    let (calls, lines) = (inlined_calls(dwarf, &unit, addresses)?, lines(&unit, addresses)?);
    let describe = |(calls, last): (Vec<UnitOffset>, Option<(u64, u64)>)| {
        // Each function is at the line that calls the next, and the last is at the line of the address itself.
        let (mut positions, mut function) = (Vec::new(), None);
        let position = |function: Option<String>, place: Option<(u64, u64)>| {
            let file = place.and_then(|(file, _)| file_name(dwarf, &unit, file));
            let line = place.and_then(|(_, line)| u32::try_from(line).ok()).filter(|line| *line > 0 && file.is_some());
            Position { names: Vec::from_iter(function), file, line }
        };
        for call in calls {
            let call = unit.entry(call)?;
            let file = match call.attr_value(gimli::DW_AT_call_file)? {
                Some(AttributeValue::FileIndex(file)) => Some(file),
                _ => None,
            };
            let line = call.attr_value(gimli::DW_AT_call_line)?.and_then(|line| line.udata_value());
            positions.push(position(function, file.zip(line)));
            function = name(dwarf, &unit, &call, MOST_REFERENCES)?;
        }
        positions.push(position(function, last));
        Ok(positions)
    };
    calls.into_iter().zip(lines).map(describe).collect()
}

/// For each address, the inlined calls that it lies in, outermost first.
fn inlined_calls(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, addresses: &[u64]) -> Result<Vec<Vec<UnitOffset>>> {
    let mut calls = vec![Vec::new(); addresses.len()];
    // The depth of the function being read, if it holds any of the addresses.
    let mut function = None;
    // Functions with the same code may have been merged, and then only the first counts.
    let (mut is_taken, mut is_current) = (vec![false; addresses.len()], vec![false; addresses.len()]);
    let mut entries = unit.entries_raw(None)?;
    while !entries.is_empty() {
        let (offset, depth) = (entries.next_offset(), entries.next_depth());
        let Some(abbreviation) = entries.read_abbreviation()? else { continue };
        entries.skip_attributes(abbreviation.attributes())?;
        if function.take_if(|function| depth <= *function).is_some() {
            is_current.fill(false);
            if is_taken.iter().all(|is_taken| *is_taken) {
                break;
            }
        }
        let is_function = abbreviation.tag() == gimli::DW_TAG_subprogram;
        let is_call = abbreviation.tag() == gimli::DW_TAG_inlined_subroutine && function.is_some();
        let is_address = |name| name == gimli::DW_AT_low_pc || name == gimli::DW_AT_ranges;
        if !(is_function || is_call) || !abbreviation.attributes().iter().any(|it| is_address(it.name())) {
            continue;
        }
        for_each_range(dwarf, unit, &unit.entry(offset)?, |range| {
            for index in within(addresses, range) {
                if is_function && !is_taken[index] {
                    (is_taken[index], is_current[index]) = (true, true);
                    function.get_or_insert(depth);
                } else if is_call && is_current[index] && calls[index].len() < MOST_INLINED {
                    calls[index].push(offset);
                }
            }
        })?;
    }
    Ok(calls)
}

/// The addresses of an entry's code. `Dwarf::die_ranges` overflows on a damaged size.
fn for_each_range(
    dwarf: &Dwarf<Bytes>,
    unit: &Unit<Bytes>,
    entry: &Entry,
    mut visit: impl FnMut(Range<u64>),
) -> Result<()> {
    if let Some(list) = entry.attr_value(gimli::DW_AT_ranges)? {
        let Some(mut ranges) = dwarf.attr_ranges(unit, list)? else { return Ok(()) };
        while let Some(range) = ranges.next()? {
            visit(range.begin..range.end);
        }
    } else if let Some((low, high)) =
        entry.attr_value(gimli::DW_AT_low_pc)?.zip(entry.attr_value(gimli::DW_AT_high_pc)?)
    {
        let start = dwarf.attr_address(unit, low)?.unwrap_or(0);
        let end = high.udata_value().and_then(|size| start.checked_add(size)).or(dwarf.attr_address(unit, high)?);
        visit(start..end.unwrap_or(start));
    }
    Ok(())
}

/// For each address, the index of its file and its line.
fn lines(unit: &Unit<Bytes>, addresses: &[u64]) -> Result<Vec<Option<(u64, u64)>>> {
    let mut lines = vec![None; addresses.len()];
    let Some(mut rows) = unit.line_program.clone().map(|program| program.rows()) else { return Ok(lines) };
    let (mut last, mut is_dropped) = (None::<gimli::LineRow>, false);
    while let Some((_, row)) = rows.next_row()? {
        match last {
            None => is_dropped = row.address() == 0,
            Some(_) if is_dropped => {}
            Some(last) => {
                for index in within(addresses, last.address()..row.address()) {
                    lines[index].get_or_insert((last.file_index(), last.line().map_or(0, u64::from)));
                }
            }
        }
        last = Some(*row).filter(|row| !row.end_sequence());
    }
    Ok(lines)
}

fn file_name(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let (file, text) = (header.file(index)?, |value| string(dwarf, unit, value).ok());
    // The first folder is the one that the compiler ran in. Without it, a path reads as it does in a panic's message.
    let folder = file.directory(header).filter(|_| file.directory_index() > 0).and_then(text).unwrap_or_default();
    let path = Path::new(&folder).join(text(file.path_name())?);
    // A dependency is compiled in its own folder, and only that tells its `src/lib.rs` from the program's.
    let whole = unit.comp_dir.as_ref().and_then(|root| Some(Path::new(&*root.to_string().ok()?).join(&path)));
    let path = whole.filter(|whole| origin::of_file(&whole.to_string_lossy()).is_some()).unwrap_or(path);
    let path = path.to_string_lossy();
    Some(path.chars().skip(path.chars().count().saturating_sub(LONGEST_NAME)).collect())
}

/// The name of the function that `entry` calls or declares. With `debug = "line-tables-only"` it has no path.
fn name(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, entry: &Entry, references: usize) -> Result<Option<String>> {
    for kind in [gimli::DW_AT_linkage_name, gimli::DW_AT_name] {
        if let Some(value) = entry.attr_value(kind)? {
            return Ok(Some(readable(&string(dwarf, unit, value)?)));
        }
    }
    let reference = entry.attr_value(gimli::DW_AT_abstract_origin)?.or(entry.attr_value(gimli::DW_AT_specification)?);
    match reference.filter(|_| references > 0) {
        Some(AttributeValue::UnitRef(offset)) => name(dwarf, unit, &unit.entry(offset)?, references - 1),
        // Link-time optimisation inlines across units.
        Some(AttributeValue::DebugInfoRef(offset)) => {
            let mut headers = dwarf.units();
            while let Some(header) = headers.next()? {
                if let Some(offset) = offset.to_unit_offset(&header) {
                    let other = dwarf.unit(header)?;
                    return name(dwarf, &other, &other.entry(offset)?, references - 1);
                }
            }
            Ok(None)
        }
        _ => Ok(None),
    }
}

fn string(dwarf: &Dwarf<Bytes>, unit: &Unit<Bytes>, value: AttributeValue<Bytes>) -> Result<String> {
    Ok(dwarf.attr_string(unit, value)?.to_string_lossy()?.into_owned())
}

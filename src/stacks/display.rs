//! A stack in words.

use std::fmt;

use super::{Frame, Origin, Stack, path};
use crate::sort::Sort;

/// How many frames in a row are printed that are not the program's own, apart from the innermost.
const LONGEST_RUN: usize = 4;

pub(super) fn headline(frames: &[Frame]) -> String {
    let own = frames.iter().position(|frame| frame.origin == Origin::Own);
    let call = outermost_call(&frames[..own.unwrap_or_else(|| task_end(frames))]);
    match (own.map(|own| names(&frames[own], path::short)), call.map(|call| names(call, path::as_called))) {
        (Some(own), Some(call)) => format!("{own} > {call}"),
        (Some(own), None) => own,
        // With its callers unnamed or cut off, `syscall` or `read` would add nothing to what the OS says.
        (None, Some(call)) if call.contains("::") || task_end(frames) < frames.len() => call,
        (None, _) => String::new(),
    }
}

fn names(frame: &Frame, spell: fn(&str) -> String) -> String {
    let mut names: Vec<_> = frame.function.iter().chain(&frame.aliases).map(|name| spell(name)).collect();
    names.dedup();
    names.join(" or ")
}

/// Where the frames that run a task begin. The task's closure may have been inlined into the first of them.
fn task_end(frames: &[Frame]) -> usize {
    frames.iter().position(|frame| frame.origin == Origin::Pool).unwrap_or(frames.len())
}

/// The call that says most about `frames`: the one into a library, or else the outermost that is neither glue nor
/// one of several merged functions.
fn outermost_call(frames: &[Frame]) -> Option<&Frame> {
    const GLUE: [&str; 8] = [
        "core::ops::",
        "core::iter::",
        "panic",
        "backtrace",
        "thread_start",
        "spawn_unchecked",
        "start_thread",
        "clone",
    ];
    let mut named = frames.iter().rev().filter(|frame| frame.function.is_some() && !frame.lacks_its_path());
    let is_glue = |frame: &Frame| GLUE.iter().any(|glue| frame.function.as_ref().is_some_and(|f| f.contains(glue)));
    let library = named.clone().find(|frame| frame.origin == Origin::Library);
    library.or_else(|| named.find(|frame| frame.origin == Origin::Pool || !is_glue(frame) && frame.aliases.is_empty()))
}

impl fmt::Display for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headline = if self.headline.is_empty() { "code with no names" } else { &self.headline };
        write!(f, "{} × {headline}", self.count)?;
        if !self.threads.is_empty() {
            let names: Vec<_> = self.threads.iter().map(|name| name.escape_debug().to_string()).collect();
            write!(f, " ({}{})", names.join(", "), if self.count > names.len() { ", …" } else { "" })?;
        }
        if !self.is_whole {
            write!(f, "\n  … cut here: the outer frames could not be read")?;
        }
        let mut frames: Vec<_> = self.frames.iter().rev().collect();
        // What starts a thread and runs a task is the same everywhere.
        let start = frames.iter().position(|frame| !frame.origin.is_folded());
        frames.drain(..start.unwrap_or(frames.len().saturating_sub(LONGEST_RUN)));
        for run in frames.chunk_by(|a, b| !is_always_printed(a) && !is_always_printed(b)) {
            write_run(f, run)?;
        }
        let unnamed = self.frames.iter().filter(|frame| frame.origin == Origin::Unknown);
        let mut builds = Vec::from_iter(unnamed.filter_map(|frame| Some((&frame.module, frame.build_id.as_ref()?))));
        builds.order_by(Ord::cmp);
        builds.dedup();
        builds.iter().try_for_each(|(module, id)| write!(f, "\n  {} has the build id {id}", module.escape_debug()))
    }
}

fn is_always_printed(frame: &Frame) -> bool {
    matches!(frame.origin, Origin::Own | Origin::Unknown)
}

/// Of frames that are not the program's own: the call that entered them, the first frame in each further library, and
/// the innermost function, which is where the thread is.
fn write_run(f: &mut fmt::Formatter<'_>, run: &[&Frame]) -> fmt::Result {
    let innermost = run.iter().rposition(|frame| frame.function.as_deref().is_some_and(|name| name != "syscall"));
    let (mut crates, mut folded) = (Vec::new(), 0);
    for (at, frame) in run.iter().enumerate() {
        let name = frame.function.as_deref().and_then(path::crate_of);
        let enters_a_library = frame.origin == Origin::Library && crates.len() < LONGEST_RUN && !crates.contains(&name);
        if enters_a_library {
            crates.push(name);
        }
        if !(at == 0 || enters_a_library || Some(at) == innermost) {
            folded += 1;
            continue;
        }
        if folded > 0 {
            write!(f, "\n    … {} more", std::mem::take(&mut folded))?;
        }
        write!(f, "\n  {}{frame}", if is_always_printed(frame) { "" } else { "  " })?;
    }
    Ok(())
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(function) if self.aliases.is_empty() && self.origin != Origin::Std => f.write_str(function)?,
            Some(_) => f.write_str(&names(self, path::as_called))?,
            None => write!(f, "{}+{:#x}", self.module.escape_debug(), self.offset)?,
        }
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, " at {}:{line}", file.escape_debug()),
            _ => Ok(()),
        }
    }
}

//! A stack as plain data.

use super::{Primitive, display, primitive};
use crate::sort::Sort;

/// How many of its threads a stack names.
const THREADS_NAMED: usize = 4;

/// The calls that one or more threads were in.
///
/// It prints as its headline and then its frames, from the task's own function inwards, with those of std and of the pool
/// folded.
///
/// A function that the compiler inlined is missing unless the binary has debug information, and functions that it
/// merged read `a or b`. After a deploy has replaced the program's files, the executable's functions keep their names,
/// and a shared library's become offsets. If reading the symbols makes no progress for a second, as on a disk that
/// hangs, stacks go without names until that read has ended.
///
/// ```
/// # #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))] {
/// let pool = glasspool::ThreadPool::single("mail").build()?;
/// let (_release, gate) = std::sync::mpsc::channel::<()>();
/// pool.execute(move || _ = gate.recv())?;
/// # let began = std::time::Instant::now();
/// // There is a stack once the task has begun to wait.
/// let stack = loop {
///     if let Some(stack) = pool.stacks().pop() {
///         break stack;
///     }
/// #   assert!(began.elapsed().as_secs() < 120);
/// };
/// println!("{stack}");
/// assert_eq!(stack.threads, ["mail-1"]);
/// # }
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Deserialize))]
#[non_exhaustive]
pub struct Stack {
    /// The program's innermost function and the call that it made, such as
    /// `charge_card > reqwest::blocking::RequestBuilder::send`. It is empty if the frames have no names.
    pub headline: String,
    /// How many threads were in these calls, or how many samples found one there.
    pub count: usize,
    /// The names of up to four of those threads.
    pub threads: Vec<String>,
    /// The frames of the first of them, innermost first, as in a backtrace.
    pub frames: Vec<Frame>,
    /// Whether the frames reach the start of the thread. If not, the outer ones are missing.
    ///
    /// A stack is cut beyond 256 calls, in code without unwind tables such as musl's libc, in very deeply nested
    /// scopes, which run on a stack of their own, and where the function that made the system call uses `alloca` or
    /// realigns the stack.
    pub is_whole: bool,
}

/// One call in a [`Stack`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Deserialize))]
#[non_exhaustive]
pub struct Frame {
    /// The function's path, without generic arguments. `None` in a stripped binary.
    pub function: Option<String>,
    /// Other functions that it may be instead. The compiler keeps one copy of functions whose code is the same.
    #[cfg_attr(all(test, feature = "serde"), serde(default))]
    pub aliases: Vec<String>,
    /// Its source file, where the binary has debug information.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// Whose code it is.
    pub origin: Origin,
    /// Whether the compiler inlined it into the next frame, which then has the same offset.
    pub is_inlined: bool,
    /// The file name of the executable or shared library.
    pub module: String,
    /// That file's build id, in hexadecimal.
    pub build_id: Option<String>,
    /// The address of the call in that file, as `addr2line` takes it.
    pub offset: u64,
}

/// Whose code a [`Frame`] is, as far as its name and its source file tell.
///
/// A crate is a library if the binary has a source path such as `reqwest-0.13.1/src/`. A crate that has none counts as
/// the program's own, unless a library that the program called is what calls it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize), serde(rename_all = "snake_case"))]
#[cfg_attr(all(test, feature = "serde"), derive(serde::Deserialize))]
#[non_exhaustive]
pub enum Origin {
    /// The program's own crates.
    Own,
    /// A dependency, in Rust or in C.
    Library,
    /// Rust's standard library, or the system's C library.
    Std,
    /// This crate.
    Pool,
    /// Code with no name.
    Unknown,
}

impl Stack {
    /// Of one thread, which is not named.
    #[allow(dead_code, reason = "not every build reads stacks")]
    pub(super) fn new(frames: Vec<Frame>, is_whole: bool) -> Self {
        Self { headline: display::headline(&frames), count: 1, threads: Vec::new(), frames, is_whole }
    }

    /// What the thread waits on, if that is one of the usual means of synchronisation.
    pub(crate) fn primitive(&self) -> Option<Primitive> {
        primitive::find(&self.frames)
    }

    /// The path of the program's innermost function.
    pub(crate) fn own_function(&self) -> Option<&str> {
        self.frames.iter().find(|frame| frame.origin == Origin::Own)?.function.as_deref()
    }

    /// A worker reaches its first task by another path through the pool than its later ones, and a loop is found in
    /// different helpers of std from one moment to the next. Neither makes a different stack.
    fn is_like(&self, other: &Self) -> bool {
        fn places(stack: &Stack) -> impl Iterator<Item = (Result<&str, u64>, Option<u32>)> {
            let shown = stack.frames.iter().filter(|frame| !frame.origin.is_folded());
            shown.map(|frame| (frame.function.as_deref().ok_or(frame.offset), frame.line))
        }
        self.headline == other.headline && self.is_whole == other.is_whole && places(self).eq(places(other))
    }
}

impl Frame {
    /// With `debug = "line-tables-only"`, an inlined function has a bare name such as `lock`, which says little.
    pub(super) fn lacks_its_path(&self) -> bool {
        self.is_inlined && self.function.as_deref().is_none_or(|name| !name.contains("::"))
    }
}

impl Origin {
    pub(super) fn is_folded(self) -> bool {
        matches!(self, Self::Std | Self::Pool)
    }
}

/// Merges like stacks, each given with the name of its thread. The commonest comes first.
pub(crate) fn group<'a>(stacks: impl IntoIterator<Item = (&'a str, impl std::borrow::Borrow<Stack>)>) -> Vec<Stack> {
    let mut groups: Vec<Stack> = Vec::new();
    for (thread, stack) in stacks {
        let stack: &Stack = stack.borrow();
        let index = groups.iter().position(|group| group.is_like(stack)).unwrap_or_else(|| {
            groups.push(Stack { count: 0, threads: Vec::new(), ..stack.clone() });
            groups.len() - 1
        });
        let group = &mut groups[index];
        group.count += stack.count;
        if group.threads.len() < THREADS_NAMED && group.threads.iter().all(|known| known != thread) {
            group.threads.push(thread.to_owned());
        }
    }
    groups.order_by_key(|group| std::cmp::Reverse(group.count));
    groups
}

#[cfg(test)]
impl Stack {
    /// A whole stack of these functions, innermost first. Those of the crate `app` are the program's own.
    pub(crate) fn of_functions(functions: &[&str]) -> Self {
        let frame = |(function, offset): (&&str, u64)| Frame {
            function: Some((*function).to_owned()),
            aliases: Vec::new(),
            file: None,
            line: None,
            origin: match super::path::crate_of(function) {
                Some("app") => Origin::Own,
                Some("glasspool") => Origin::Pool,
                Some(name) if !super::path::is_std(name) => Origin::Library,
                _ => Origin::Std,
            },
            is_inlined: false,
            module: "app".into(),
            build_id: None,
            offset,
        };
        Self::new(functions.iter().zip(0..).map(frame).collect(), true)
    }
}

//! Telling the program's own functions from its dependencies'.
//!
//! A symbol has only its crate's name. But a binary holds the source path of every place that can panic, and Cargo keeps
//! a dependency in a folder such as `reqwest-0.13.1`, so even a release build lists nearly all of its dependencies.

use std::collections::HashSet;

use memchr::memmem;

use super::elf::Sections;
use crate::stacks::{Frame, Origin, path};

const PIECE: usize = 64 << 10;
/// More than the name of a crate and its version.
const OVERLAP: usize = 128;
const MOST_CRATES: usize = 4096;

/// What the files that have been read tell of their crates.
#[derive(Clone, Debug, Default)]
pub(super) struct Crates {
    /// Those that have a `main`.
    own: HashSet<String>,
    dependencies: HashSet<String>,
}

impl Crates {
    pub(super) fn learn(&mut self, sections: &Sections) {
        let search =
            |section, sign: &str, found: &mut HashSet<String>, name: &dyn Fn(&[u8], usize) -> Option<String>| {
                let finder = memmem::Finder::new(sign);
                // What was found before an error still holds.
                _ = sections.get(section).map(|bytes| {
                    bytes.scan(PIECE, OVERLAP, |piece| {
                        let room = MOST_CRATES.saturating_sub(found.len());
                        found.extend(finder.find_iter(piece).filter_map(|at| name(piece, at)).take(room));
                    })
                });
            };
        search(".rodata", "/src/", &mut self.dependencies, &|piece, at| dependency(&piece[..at]));
        search(".strtab", "4main", &mut self.own, &crate_with_main);
    }

    /// Sets the origin of each of a stack's frames.
    pub(super) fn attribute(&self, frames: &mut [Frame]) {
        let (mut own, mut caller) = (Vec::new(), None);
        for frame in frames.iter_mut().rev() {
            let name = frame.function.as_deref().and_then(path::crate_of);
            let by_file = frame.file.as_deref().and_then(of_file);
            frame.origin = match name {
                _ if is_c_library(&frame.module) => Origin::Std,
                Some(name) if path::is_std(name) => Origin::Std,
                Some(name) if self.own.contains(name) || own.iter().any(|known| known == name) => Origin::Own,
                Some(env!("CARGO_CRATE_NAME")) => Origin::Pool,
                Some(name) if self.dependencies.contains(name) => Origin::Library,
                // Generic code of other crates can be inlined from anywhere, so only an inlined frame's file is its own.
                _ if by_file.is_some() && (frame.is_inlined || name.is_none()) => by_file.unwrap_or(Origin::Library),
                // A small dependency may have no place that panics. It is then known by being called from another.
                Some(_) if !own.is_empty() && caller == Some(Origin::Library) => Origin::Library,
                Some(_) => Origin::Own,
                None if frame.file.as_deref().is_some_and(|file| file.ends_with(".rs")) => Origin::Own,
                None if frame.function.as_deref().is_some_and(is_glue) => Origin::Std,
                None if frame.function.is_some() => Origin::Library,
                None => Origin::Unknown,
            };
            if frame.origin == Origin::Own {
                own.extend(name.map(str::to_owned));
            }
            caller = Some(frame.origin).filter(|origin| *origin != Origin::Std).or(caller);
        }
    }
}

/// Whose source a path is, unless it may be the program's.
pub(super) fn of_file(file: &str) -> Option<Origin> {
    let package = file.rfind("/src/").and_then(|at| dependency(&file.as_bytes()[..at]));
    match package.as_deref() {
        _ if ["/rustc/", "/rust/deps/", "/rustlib/src/rust/"].iter().any(|sign| file.contains(sign)) => {
            Some(Origin::Std)
        }
        _ if file.starts_with(concat!(env!("CARGO_MANIFEST_DIR"), "/src/")) => Some(Origin::Pool),
        Some(env!("CARGO_CRATE_NAME")) => Some(Origin::Pool),
        Some(_) => Some(Origin::Library),
        None => ["/registry/src/", "/git/checkouts/"].iter().any(|sign| file.contains(sign)).then_some(Origin::Library),
    }
}

fn is_c_library(module: &str) -> bool {
    ["libc.so", "libc-", "libpthread", "ld-linux", "ld-musl", "[vdso]"].iter().any(|start| module.starts_with(start))
}

/// The functions with C names that every Rust program has, and those of a static libc that start a thread or wait.
fn is_glue(function: &str) -> bool {
    let starts = ["__rust", "__libc_", "pthread_", "__pthread_", "__futex", "__lll_", "__clone"];
    matches!(function, "main" | "_start" | "start_thread" | "clone" | "clone3" | "syscall")
        || starts.iter().any(|start| function.starts_with(start))
}

/// The crate whose folder ends `path`, if that is `NAME-VERSION` or `vendor/NAME`.
fn dependency(path: &[u8]) -> Option<String> {
    let path = &path[path.len().saturating_sub(OVERLAP)..];
    let (parent, folder) = path.split_at(memchr::memrchr(b'/', path)?);
    let folder = std::str::from_utf8(&folder[1..]).ok()?;
    let is_version = |text: &str| {
        let numbers: Vec<_> = text.split(['-', '+']).take(1).flat_map(|version| version.split('.')).collect();
        numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u32>().is_ok())
    };
    let versioned = folder.match_indices('-').map(|(at, _)| at).find(|at| is_version(&folder[at + 1..]));
    let name = versioned.map(|at| &folder[..at]).or(parent.ends_with(b"vendor").then_some(folder))?;
    Some(name.replace('-', "_"))
}

/// The crate of the symbol around `strings[at]`, if that is `CRATE::main` or a closure in it.
fn crate_with_main(strings: &[u8], at: usize) -> Option<String> {
    let start = memchr::memrchr(0, &strings[..at]).map(|end| end + 1).filter(|start| at - start < OVERLAP)?;
    let symbol = std::ffi::CStr::from_bytes_until_nul(&strings[start..]).ok()?.to_str().ok()?;
    let function = super::symbols::readable(symbol);
    let (name, rest) = function.split_once("::")?;
    (rest.split("::").next() == Some("main")).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stacks::Stack;

    #[test]
    fn a_dependency_is_known_by_its_folder() {
        for (path, name) in [
            ("/home/me/.cargo/registry/src/index/tokio-postgres-0.7.13", Some("tokio_postgres")),
            ("text before/md-5-0.11.0-rc.1", Some("md_5")),
            ("/deps/zstd-sys-2.0.1+zstd.1.5.7", Some("zstd_sys")),
            ("vendor/redis", Some("redis")),
            ("crates/billing-2", None),
            ("billing", None),
        ] {
            assert_eq!(dependency(path.as_bytes()).as_deref(), name, "{path}");
        }
    }

    #[test]
    fn a_crate_that_is_not_known_is_own_unless_it_was_reached_through_a_library() {
        let crates = Crates { own: ["shop".into()].into(), dependencies: ["r2d2".into(), "tokio".into()].into() };
        let own = |functions: &[&str]| {
            let mut frames = Stack::of_functions(functions).frames;
            crates.attribute(&mut frames);
            Vec::from_iter(frames.into_iter().filter(|it| it.origin == Origin::Own).flat_map(|it| it.function))
        };
        assert_eq!(own(&["adapter::connect", "r2d2::get", "billing::find", "shop::f"]), ["billing::find", "shop::f"]);
        assert_eq!(own(&["billing::query", "tokio::block_on", "billing::find"]), ["billing::query", "billing::find"]);
        assert_eq!(own(&["shop::query", "tokio::block_on", "billing::find"]), ["shop::query", "billing::find"]);
        assert_eq!(own(&["billing::handle", "tokio::worker::run"]), ["billing::handle"]);
    }
}

//! Staged incidents, on real pools and in real time, each with the verdict that it should get.
//!
//! ```sh
//! cargo bench --bench incidents                 # all of them
//! cargo bench --bench incidents -- stalled      # those whose name contains this
//! cargo bench --bench incidents -- --adaptive   # under Growth::Adaptive
//! cargo bench --bench incidents -- --blind      # with /proc unreadable
//! ```
//!
//! They sleep, so they are no part of the tests. `docs/monitor.md` has the method.

#[cfg(target_os = "linux")]
mod linux {
    pub mod changes;
    pub mod kit;
    pub mod others;
    pub mod stops;
    pub mod trial;
}

#[cfg(target_os = "linux")]
fn main() -> anyhow::Result<()> {
    linux::trial::main()
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("the staged incidents need Linux");
}

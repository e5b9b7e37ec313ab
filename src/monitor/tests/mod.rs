//! Whole histories played through the tracker and the rules, with no clock and no thread.

mod adaptive;
mod causes;
mod memory;
mod pool;

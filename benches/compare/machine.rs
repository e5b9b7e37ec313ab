//! How many threads the workloads use. All follow from the cores that the process may run on, so `taskset` changes them.

use std::sync::LazyLock;

/// Producers, and workers.
pub type Shape = (u64, usize);

/// A pool that is sized for blocking work has at least this many workers, whatever the machine.
const MANY_WORKERS: usize = 64;

/// Read once, since some workloads go on to confine their threads to one core.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().unwrap().get());
    *CORES
}

/// One producer, and as many as workers, for 2, 4, 8… workers up to one for each core. Then both with more threads than cores.
pub fn shapes() -> Vec<Shape> {
    let sizes = (1..).map(|power| 1 << power).take_while(|&size| size < cores()).chain([cores()]);
    let mut shapes = Vec::from_iter(sizes.flat_map(|size| [(1, size), (size as u64, size)]));
    shapes.extend([(2 * cores() as u64, 2 * cores()), (1, MANY_WORKERS.max(2 * cores()))]);
    shapes.dedup();
    shapes
}

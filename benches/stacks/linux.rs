#[path = "../compare/watching.rs"]
mod watching;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, c_char, c_int};
use std::hint::black_box;
use std::sync::RwLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use glasspool::{Queue, ThreadPool};

const MB: f64 = 1e6;
const PHASE: Duration = Duration::from_secs(15);

// What makes a binary large and naming slow: 400,000 functions with names as long as Rust's, and 30 MB of constants.
std::arch::global_asm!(
    r#"
    .macro function
    .type _ZN7ballast10a_module_x24a_module_inside_that_one39ATypeWithGenericArgumentsAndALongerName33a_method_that_is_never_called_but8function17h\@E, @function
    _ZN7ballast10a_module_x24a_module_inside_that_one39ATypeWithGenericArgumentsAndALongerName33a_method_that_is_never_called_but8function17h\@E:
    .fill 32, 1, 0xc3
    .size _ZN7ballast10a_module_x24a_module_inside_that_one39ATypeWithGenericArgumentsAndALongerName33a_method_that_is_never_called_but8function17h\@E, 32
    .endm
    .pushsection .text.ballast, "axR"
    .rept 400000
    function
    .endr
    .popsection
    .pushsection .rodata.ballast, "aR"
    .fill 30000000, 1, 0x2f
    .popsection
    "#,
    options(raw)
);

struct Counting;

static HEAP: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

// SAFETY: it passes everything on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HEAP.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How often the process has opened its memory, to read a stack, and its executable, to read symbols.
static OPENS: [(&CStr, AtomicUsize); 2] =
    [(c"/proc/self/mem", AtomicUsize::new(0)), (c"/proc/self/exe", AtomicUsize::new(0))];

/// Takes the place of libc's, which std opens every file with.
#[unsafe(no_mangle)]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_int) -> c_int {
    // SAFETY: the caller passes a string, as libc asks.
    let name = unsafe { CStr::from_ptr(path) };
    OPENS.iter().filter(|(watched, _)| *watched == name).for_each(|(_, count)| _ = count.fetch_add(1, Relaxed));
    // SAFETY: this is the call that libc would make.
    unsafe { libc::syscall(libc::SYS_open, path, flags, mode) as c_int }
}

/// A size from `/proc/self/status`, in bytes.
fn status(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kilobytes = status.lines().find_map(|line| line.strip_prefix(key)?.split_whitespace().nth(1)).unwrap();
    kilobytes.parse::<f64>().unwrap() * 1024.0
}

static DEPENDENCY: RwLock<()> = RwLock::new(());

#[inline(never)]
fn charge_card() {
    drop(DEPENDENCY.read());
    sleep(Duration::from_millis(20));
    black_box(());
}

/// Memory above these, which were taken once the pool was warm.
struct Baseline {
    heap: f64,
    resident: f64,
}

/// Offers 100 tasks a second, prints a row, and gives the opens and the peak of resident memory.
fn phase(name: &str, pool: &ThreadPool, baseline: &Baseline) -> ([usize; 2], f64) {
    let (start, cpu) = (Instant::now(), watching::cpu_time());
    PEAK.store(0, Relaxed);
    while start.elapsed() < PHASE {
        _ = pool.task("payment").execute(charge_card);
        sleep(Duration::from_millis(10));
    }
    let opens @ [stacks, symbols] = OPENS.each_ref().map(|(_, count)| count.swap(0, Relaxed));
    let [peak, heap] = [&PEAK, &HEAP].map(|bytes| (bytes.load(Relaxed) as f64 - baseline.heap) / MB);
    let [highest, resident] = ["VmHWM", "VmRSS"].map(|key| (status(key) - baseline.resident) / MB);
    let monitor = 100.0 * (watching::cpu_time() - cpu).div_duration_f64(start.elapsed());
    println!("| {name} | {stacks} | {symbols} | {peak:.2} MB | {heap:.2} MB | {resident:.1} MB | {monitor:.2}% |");
    (opens, highest)
}

pub fn main() {
    let size = std::fs::metadata("/proc/self/exe").unwrap().len() as f64 / MB;
    let pool = ThreadPool::fixed("payments", 8).queue(Queue::Bounded(100)).daemon(true).build().unwrap();
    (0..8).for_each(|_| pool.task("payment").execute(charge_card).unwrap());
    sleep(Duration::from_secs(2));
    let baseline = Baseline { heap: HEAP.load(Relaxed) as f64, resident: status("VmRSS") };

    println!("A binary of {size:.0} MB. Memory is what has been added since the start.\n");
    println!(
        "| {}s of | stacks walked | executable opened | heap at most | heap after | resident after | monitor |",
        PHASE.as_secs()
    );
    println!("|---|---|---|---|---|---|---|");
    let (healthy, _) = phase("health", &pool, &baseline);
    let held = DEPENDENCY.write();
    let (stalled, _) = phase("a stall", &pool, &baseline);
    phase("more of it", &pool, &baseline);
    drop(held);
    phase("recovery", &pool, &baseline);
    let (again, highest) = phase("health again", &pool, &baseline);

    let _held = DEPENDENCY.write();
    pool.execute(charge_card).unwrap();
    sleep(Duration::from_millis(100));
    let start = Instant::now();
    let stacks = pool.stacks();
    println!("\nResident memory rose by {highest:.1} MB at most. A first `stacks()` took {:.0?}.", start.elapsed());
    let (start, resident) = (Instant::now(), status("VmRSS"));
    black_box(std::backtrace::Backtrace::force_capture().to_string());
    let kept = (status("VmRSS") - resident) / MB;
    println!("A first `std::backtrace::Backtrace` took {:.0?}, and kept {kept:.1} MB.", start.elapsed());

    let findings = pool.episodes().into_iter().flat_map(|episode| episode.findings);
    let is_named = |stacks: &[glasspool::Stack]| stacks.iter().any(|stack| stack.headline.starts_with("charge_card"));
    assert!(is_named(&stacks) && is_named(&Vec::from_iter(findings.flat_map(|finding| finding.stacks))));
    assert!(size >= 100.0 && stalled.iter().all(|opens| *opens > 0), "the benchmark does not measure what it says");
    assert_eq!([healthy, again], [[0; 2]; 2], "a healthy pool was read");
    assert!(highest < 20.0);
}

//! What a thread of this process waits on, from `/proc/self/task/TID/syscall`. No signal is sent.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use libc::{c_int, c_long};

use super::activity::{Activity, Call, FutexKind, Io, Target, Timeout};
use super::descriptor::{self, Descriptor};
use crate::sort::Sort;

/// The most descriptors of one poll that are asked about.
const MOST_POLLED: usize = 16;
const PEERS_LISTED: usize = 4;
/// An epoll set of this many descriptors is read only once in so many times.
const LONG_SET: usize = 100;
const LONG_SET_SKIPS: u32 = 100;

#[cfg(test)]
mod tests;

/// Where a thread that is off its core entered the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stop {
    /// The call's number and arguments. `None` in a page fault.
    call: Option<(c_long, [u64; 6])>,
    pub(crate) stack_pointer: u64,
    /// An address within the instruction that entered the kernel.
    pub(crate) instruction: u64,
}

impl Stop {
    /// `Ok(None)` if the thread runs. An error if the OS does not tell: under gVisor, or in a process that is not
    /// dumpable.
    pub(crate) fn of(thread: u32) -> std::io::Result<Option<Self>> {
        // In one call, since each read makes the kernel wait until the thread is off its core.
        let mut line = [0; 256];
        let length = File::open(format!("/proc/self/task/{thread}/syscall"))?.read(&mut line)?;
        match String::from_utf8_lossy(&line[..length]).trim_end() {
            "running" => Ok(None),
            line => Self::parse(line).map(Some).ok_or_else(|| std::io::ErrorKind::InvalidData.into()),
        }
    }

    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        let number = words.next()?.parse().ok()?;
        let values: Option<Vec<_>> = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).collect();
        let values = values?;
        let (arguments, &[stack_pointer, next]) = values.split_last_chunk()?;
        let call = arguments.try_into().ok().map(|arguments| (number, arguments));
        Some(Self { call, stack_pointer, instruction: next.wrapping_sub(call.is_some().into()) })
    }
}

/// `None` if the OS does not tell.
pub(super) fn activity(thread: u32) -> Option<Activity> {
    let Some(stop) = Stop::of(thread).ok()? else { return Some(Activity::Runnable) };
    let activity = stop.call.and_then(|(number, arguments)| interpret(thread, number, arguments));
    // If the thread has moved on, its descriptors may by now stand for something else.
    let is_sure = |activity: &Activity| {
        matches!(activity, Activity::Futex { .. } | Activity::Sleeping) || Stop::of(thread).ok() == Some(Some(stop))
    };
    Some(activity.filter(is_sure).unwrap_or(Activity::Blocked))
}

fn interpret(thread: u32, number: c_long, arguments: [u64; 6]) -> Option<Activity> {
    use libc::*;
    let [first, second, third, fourth, ..] = arguments;
    let on_descriptor = |call| {
        let descriptor = Descriptor::new(first as c_int)?;
        Some(io(call, descriptor.target(thread, call)?, descriptor.timeout(call)))
    };
    #[allow(non_upper_case_globals, reason = "libc's names")]
    match number {
        SYS_futex => Some(futex(first, third as u32, fourth != 0)),
        SYS_nanosleep | SYS_clock_nanosleep => Some(Activity::Sleeping),
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_recvfrom | SYS_recvmsg => on_descriptor(Call::Read),
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_sendto | SYS_sendmsg => on_descriptor(Call::Write),
        SYS_connect => Some(io(Call::Connect, address_at(second, third), Timeout::Unknown)),
        #[cfg(target_arch = "x86_64")]
        SYS_accept => on_descriptor(Call::Accept),
        SYS_accept4 => on_descriptor(Call::Accept),
        #[cfg(target_arch = "x86_64")]
        SYS_open | SYS_stat | SYS_lstat => look_up(first),
        SYS_openat | SYS_statx => look_up(second),
        SYS_fsync | SYS_fdatasync => on_descriptor(Call::Sync),
        SYS_flock => on_descriptor(Call::Lock),
        SYS_fcntl if matches!(second as c_int, F_SETLKW | F_OFD_SETLKW) => on_descriptor(Call::Lock),
        SYS_ppoll => Some(polled(thread, poll_list(first, second), timespec_at(third))),
        #[cfg(target_arch = "x86_64")]
        SYS_poll => Some(polled(thread, poll_list(first, second), milliseconds(third))),
        #[cfg(target_arch = "x86_64")]
        SYS_epoll_wait => Some(polled(thread, epoll_list(first), set_if(fourth as c_int >= 0))),
        SYS_epoll_pwait => Some(polled(thread, epoll_list(first), set_if(fourth as c_int >= 0))),
        SYS_epoll_pwait2 => Some(polled(thread, epoll_list(first), set_if(fourth != 0))),
        #[cfg(target_arch = "x86_64")]
        SYS_select => Some(polled(thread, None, set_if(arguments[4] != 0))),
        SYS_pselect6 => Some(polled(thread, None, set_if(arguments[4] != 0))),
        SYS_wait4 => Some(child(first)),
        SYS_waitid => Some(child(if first as idtype_t == P_PID { second } else { 0 })),
        SYS_restart_syscall => interpret(thread, resumed_call(thread)?, arguments),
        _ => None,
    }
}

/// After the process was stopped and continued, a timed wait goes on as `restart_syscall`. Its arguments are still in
/// their registers, and the kernel function that it sleeps in tells which call it was.
fn resumed_call(thread: u32) -> Option<c_long> {
    let function = std::fs::read_to_string(format!("/proc/self/task/{thread}/wchan")).ok()?;
    let calls = [
        ("futex", libc::SYS_futex),
        ("nanosleep", libc::SYS_nanosleep),
        #[cfg(target_arch = "x86_64")]
        ("poll", libc::SYS_poll),
        // The kernel skips its scheduler's functions here, and those of a resumed sleep are all among them.
        ("syscall", libc::SYS_nanosleep),
    ];
    calls.into_iter().find(|(word, _)| function.contains(word)).map(|(_, number)| number)
}

/// `expected` is the value that the caller found in the futex's word, which each kind of caller uses in its own way.
fn futex(address: u64, expected: u32, has_timeout: bool) -> Activity {
    const CONTENDED_MUTEX: u32 = 2;
    const PARKED: u32 = u32::MAX;
    /// The state of an `RwLock` that readers wait for: held by a writer, or with a writer next in line.
    const READERS_WAITING: std::ops::RangeInclusive<u32> = 0xc000_0000..=0xc000_ffff;
    const WRITE_LOCKED: u32 = 0x7fff_ffff;

    let kind = match expected {
        PARKED => FutexKind::Park,
        _ if has_timeout => FutexKind::Other,
        CONTENDED_MUTEX | WRITE_LOCKED => FutexKind::Lock,
        _ if READERS_WAITING.contains(&expected) => FutexKind::Lock,
        _ => FutexKind::Other,
    };
    let timeout = match kind {
        _ if has_timeout => Timeout::Set,
        FutexKind::Lock => Timeout::Never,
        FutexKind::Park | FutexKind::Other => Timeout::Unknown,
    };
    Activity::Futex { address, kind, timeout }
}

fn io(call: Call, target: Target, timeout: Timeout) -> Activity {
    Activity::Io(Arc::new(Io { call, target, timeout }))
}

/// Zero and negative ids stand for any of several children.
fn child(process: u64) -> Activity {
    let process = u32::try_from(process as libc::pid_t).ok();
    Activity::Child { program: process.and_then(descriptor::program).map(Arc::from) }
}

/// A poll whose descriptors all lead to one place is a wait for that place. Clients written in C wait for their socket
/// in `poll`, those on an async runtime in `epoll_wait`, and `Command::output` polls two pipes to its child.
fn polled(thread: u32, list: Option<Vec<(c_int, Call)>>, timeout: Timeout) -> Activity {
    let described = list.and_then(|list| {
        list.into_iter().map(|(number, call)| Some((Descriptor::new(number)?, call))).collect::<Option<Vec<_>>>()
    });
    // A timer among the descriptors is a timeout too.
    let may_have_timer = described.as_ref().is_none_or(|list| list.iter().any(|(one, _)| one.is_timer()));
    let timeout = if timeout == Timeout::Never && may_have_timer { Timeout::Unknown } else { timeout };
    let mut waits: Vec<_> = (described.iter().flatten())
        .filter(|(descriptor, _)| !descriptor.only_wakes())
        .map(|(descriptor, call)| {
            (if descriptor.is_connecting() { Call::Connect } else { *call }, descriptor.target(thread, *call))
        })
        .collect();
    waits.dedup_by(|(_, later), (_, earlier)| later == earlier);
    if let [(call, Some(target))] = &waits[..] {
        return io(*call, target.clone(), timeout);
    }
    let peer = |(_, target)| if let Some(Target::Peer(peer)) = target { Some(peer) } else { None };
    let mut peers = Vec::from_iter(waits.into_iter().filter_map(peer));
    peers.order_by(Ord::cmp);
    peers.dedup();
    peers.truncate(PEERS_LISTED);
    Activity::Polling { peers: peers.into(), timeout }
}

fn poll_list(address: u64, count: u64) -> Option<Vec<(c_int, Call)>> {
    const ENTRY: usize = size_of::<libc::pollfd>();
    let mut bytes = [0; MOST_POLLED * ENTRY];
    let bytes = bytes.get_mut(..(count as usize).checked_mul(ENTRY)?)?;
    read_memory(address, bytes)?;
    let decode = |entry: &[u8]| {
        let events = i16::from_ne_bytes(*entry[4..].first_chunk()?);
        let call = if events & libc::POLLOUT == 0 { Call::Read } else { Call::Write };
        // The kernel skips negative descriptors.
        Some((c_int::from_ne_bytes(*entry.first_chunk()?), call)).filter(|(number, _)| *number >= 0)
    };
    Some(bytes.chunks(ENTRY).filter_map(decode).collect())
}

fn epoll_list(epoll: u64) -> Option<Vec<(c_int, Call)>> {
    // The kernel writes out a whole set under its lock, which would hold up a server that has thousands of sockets in it.
    // So a set that proves long is left alone for the next many times. This has its descriptor, and how many remain.
    static LONG_SETS: [(AtomicI32, AtomicU32); 16] = [const { (AtomicI32::new(0), AtomicU32::new(0)) }; 16];
    let (epoll, (known, skips)) = (epoll as c_int, &LONG_SETS[epoll as usize % LONG_SETS.len()]);
    if known.load(Relaxed) == epoll && skips.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        return None;
    }
    let (info, mut text) = (File::open(format!("/proc/self/fdinfo/{epoll}")).ok()?, String::new());
    info.take(256 * LONG_SET as u64).read_to_string(&mut text).ok()?;
    let numbers = text.lines().filter_map(|line| line.strip_prefix("tfd:")?.split_whitespace().next()?.parse().ok());
    let list: Vec<_> = numbers.map(|number| (number, Call::Poll)).collect();
    if list.len() >= LONG_SET {
        known.store(epoll, Relaxed);
        skips.store(LONG_SET_SKIPS, Relaxed);
    }
    (list.len() <= MOST_POLLED).then_some(list)
}

fn address_at(address: u64, length: u64) -> Target {
    let mut bytes = [0; size_of::<libc::sockaddr_storage>()];
    let decode = |bytes: &mut [u8]| read_memory(address, bytes).and_then(|()| descriptor::decode_address(bytes));
    bytes.get_mut(..length as u32 as usize).and_then(decode).map_or(Target::Socket, Target::Peer)
}

/// `None` for an empty path, which stands for a descriptor.
fn look_up(path: u64) -> Option<Activity> {
    // The read may end early, with the memory that the path is in.
    let mut bytes = [0; descriptor::LONGEST_PATH];
    File::open("/proc/self/mem").and_then(|memory| memory.read_at(&mut bytes, path)).ok()?;
    let path = bytes.split(|&byte| byte == 0).next().filter(|path| !path.is_empty())?;
    Some(io(Call::LookUp, Target::File(String::from_utf8_lossy(path).into_owned()), Timeout::Unknown))
}

fn set_if(has_timeout: bool) -> Timeout {
    if has_timeout { Timeout::Set } else { Timeout::Never }
}

#[cfg(target_arch = "x86_64")]
fn milliseconds(argument: u64) -> Timeout {
    u64::try_from(argument as c_int).map_or(Timeout::Never, |count| Timeout::After(Duration::from_millis(count)))
}

fn timespec_at(address: u64) -> Timeout {
    let word = |address| {
        let mut bytes = [0; 8];
        read_memory(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    };
    let read = || Duration::from_secs(word(address)?).checked_add(Duration::from_nanos(word(address.checked_add(8)?)?));
    if address == 0 { Timeout::Never } else { read().map_or(Timeout::Set, Timeout::After) }
}

/// The kernel checks the address, so a bad one is an error and not a crash.
fn read_memory(address: u64, bytes: &mut [u8]) -> Option<()> {
    File::open("/proc/self/mem").and_then(|memory| memory.read_exact_at(bytes, address)).ok()
}

//! What a thread of this process waits on, from `/proc/self/task/TID/syscall`.
//!
//! Nothing here disturbs the thread: no signal is sent, and its descriptors are only asked about, never duplicated or
//! closed, which would release its file locks.

use std::fs::File;
use std::io::Read;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use libc::{c_int, c_long};

use super::activity::{Activity, Call, Io, Target, Timeout};

const LONGEST_PATH: usize = 200;

/// `None` if the OS does not tell: under gVisor, or in a process that is not dumpable.
pub(super) fn activity(thread: u32) -> Option<Activity> {
    let path = format!("/proc/self/task/{thread}/syscall");
    let line = read_line(&path)?;
    if line.starts_with("running") {
        return Some(Activity::Runnable);
    }
    let activity = parse(&line).and_then(|(number, arguments)| interpret(number, arguments));
    // If the thread has moved on, its descriptor may by now stand for something else.
    let is_sure =
        |activity: &Activity| !matches!(activity, Activity::Io(_)) || read_line(&path).as_ref() == Some(&line);
    Some(activity.filter(is_sure).unwrap_or(Activity::Blocked))
}

/// In one call, since each read makes the kernel wait until the thread is off its core.
fn read_line(path: &str) -> Option<String> {
    let mut line = [0; 256];
    let length = File::open(path).and_then(|mut file| file.read(&mut line)).ok()?;
    Some(String::from_utf8_lossy(&line[..length]).into_owned())
}

/// The call's number and its first four arguments.
fn parse(line: &str) -> Option<(c_long, [u64; 4])> {
    let mut words = line.split(' ');
    let number = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    Some((number, [argument()?, argument()?, argument()?, argument()?]))
}

fn interpret(number: c_long, [first, second, third, fourth]: [u64; 4]) -> Option<Activity> {
    use libc::*;
    let on_descriptor = |call| describe(first as c_int, call, None);
    #[allow(non_upper_case_globals, reason = "libc's names")]
    match number {
        SYS_futex => Some(Activity::Futex { address: first, has_timeout: fourth != 0 }),
        SYS_nanosleep | SYS_clock_nanosleep => Some(Activity::Sleeping),
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_recvfrom | SYS_recvmsg => on_descriptor(Call::Read),
        SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_sendto | SYS_sendmsg => on_descriptor(Call::Write),
        SYS_connect => on_descriptor(Call::Connect),
        SYS_accept4 => on_descriptor(Call::Accept),
        SYS_fsync | SYS_fdatasync => on_descriptor(Call::Sync),
        SYS_flock => on_descriptor(Call::Lock),
        SYS_fcntl if matches!(second as c_int, F_SETLKW | F_OFD_SETLKW) => on_descriptor(Call::Lock),
        SYS_ppoll => Some(polled(first, second, third != 0)),
        #[cfg(target_arch = "x86_64")]
        SYS_poll => Some(polled(first, second, third as c_int >= 0)),
        #[cfg(target_arch = "x86_64")]
        SYS_select | SYS_epoll_wait => Some(Activity::Polling),
        SYS_pselect6 | SYS_epoll_pwait => Some(Activity::Polling),
        SYS_wait4 | SYS_waitid => Some(Activity::Child),
        _ => None,
    }
}

/// Clients written in C mostly wait for their one socket in `poll`. The kernel checks the address that is read here.
fn polled(list: u64, count: u64, has_timeout: bool) -> Activity {
    let only_descriptor = || {
        let mut entry = [0; size_of::<libc::pollfd>()];
        File::open("/proc/self/mem").and_then(|memory| memory.read_exact_at(&mut entry, list)).ok()?;
        let [a, b, c, d, e, f, ..] = entry;
        let call = if i16::from_ne_bytes([e, f]) & libc::POLLOUT == 0 { Call::Read } else { Call::Write };
        let timeout = if has_timeout { Timeout::Unknown } else { Timeout::Never };
        describe(c_int::from_ne_bytes([a, b, c, d]), call, Some(timeout))
    };
    (count == 1).then(only_descriptor).flatten().unwrap_or(Activity::Polling)
}

/// `timeout` is that of the call, where it has one of its own.
fn describe(descriptor: c_int, call: Call, timeout: Option<Timeout>) -> Option<Activity> {
    let link = std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
    let link = link.to_string_lossy();
    let (target, own_timeout) = match link.split_once(":[") {
        _ if link.starts_with('/') => (Target::File(link.chars().take(LONGEST_PATH).collect()), Timeout::Unknown),
        Some(("socket", _)) => {
            (peer(descriptor).map_or(Target::Socket, Target::Peer), socket_timeout(descriptor, call))
        }
        Some(("pipe", _)) => (Target::Pipe, Timeout::Never),
        _ => return None,
    };
    Some(Activity::Io(Arc::new(Io { call, target, timeout: timeout.unwrap_or(own_timeout) })))
}

fn peer(socket: c_int) -> Option<String> {
    let mut address = [0_u8; size_of::<libc::sockaddr_storage>()];
    let mut length = address.len() as libc::socklen_t;
    // SAFETY: the kernel writes at most `length` bytes, and asks no alignment. A stale descriptor is an error.
    let status = unsafe { libc::getpeername(socket, address.as_mut_ptr().cast(), &mut length) };
    (status == 0).then(|| decode_address(address.get(..length as usize)?))?
}

/// A `sockaddr_in`, `sockaddr_in6` or `sockaddr_un`.
fn decode_address(address: &[u8]) -> Option<String> {
    let (family, rest) = address.split_first_chunk()?;
    let port = u16::from_be_bytes(*rest.first_chunk()?);
    match c_int::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Some(SocketAddr::from((Ipv4Addr::from(*rest[2..].first_chunk()?), port)).to_string()),
        libc::AF_INET6 => {
            Some(SocketAddr::from((Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?), port)).to_string())
        }
        libc::AF_UNIX => Some(format!("the socket {:?}", String::from_utf8_lossy(rest).trim_matches('\0'))),
        _ => None,
    }
}

fn socket_timeout(socket: c_int, call: Call) -> Timeout {
    let option = match call {
        Call::Read | Call::Accept => libc::SO_RCVTIMEO,
        Call::Write => libc::SO_SNDTIMEO,
        // The kernel gives up on a connection by itself in the end.
        Call::Connect | Call::Sync | Call::Lock => return Timeout::Unknown,
    };
    let mut time = libc::timeval { tv_sec: 0, tv_usec: 0 };
    let mut length = size_of_val(&time) as libc::socklen_t;
    // SAFETY: `time` is valid for a write of `length` bytes. A stale descriptor is an error.
    let status = unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, option, (&raw mut time).cast(), &mut length) };
    match Duration::from_secs(time.tv_sec as u64).saturating_add(Duration::from_micros(time.tv_usec as u64)) {
        _ if status != 0 => Timeout::Unknown,
        Duration::ZERO => Timeout::Never,
        limit => Timeout::After(limit),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::{UnixListener, UnixStream};
    use std::process::{Command, Stdio};
    use std::sync::mpsc;
    use std::time::Instant;

    use super::*;
    use crate::raw::ThreadProbe;

    const GUARD: Duration = Duration::from_secs(20);

    /// Runs `wait` on a thread until it is seen as `expected`.
    #[track_caller]
    fn assert_seen(wait: impl FnOnce() + Send + 'static, expected: impl Fn(&Activity) -> bool) {
        let (send, id) = mpsc::channel();
        std::thread::spawn(move || (send.send(ThreadProbe::of_this_thread().unwrap().id()), wait()));
        let (id, start) = (id.recv().unwrap(), Instant::now());
        // Where the OS does not tell, there is nothing to compare.
        while let Some(seen) = activity(id).filter(|seen| !expected(seen)) {
            assert!(start.elapsed() < GUARD, "{seen:?}");
            std::thread::yield_now();
        }
    }

    fn io(call: Call, target: Target, timeout: Timeout) -> impl Fn(&Activity) -> bool {
        let expected = Activity::Io(Arc::new(Io { call, target, timeout }));
        move |seen| *seen == expected
    }

    #[test]
    fn a_read_from_a_socket_has_its_peer_and_its_timeout() {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        for (limit, timeout) in [(None, Timeout::Never), (Some(GUARD), Timeout::After(GUARD))] {
            let mut stream = TcpStream::connect(address).unwrap();
            stream.set_read_timeout(limit).unwrap();
            assert_seen(move || _ = stream.read(&mut [0]), io(Call::Read, Target::Peer(address.to_string()), timeout));
        }
    }

    #[test]
    fn a_poll_of_one_socket_is_a_read_from_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("db");
        let (_server, stream) = (UnixListener::bind(&path).unwrap(), UnixStream::connect(&path).unwrap());
        let poll = move || {
            let mut entry = libc::pollfd { fd: stream.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: `entry` is one live `pollfd`.
            unsafe { libc::poll(&mut entry, 1, -1) };
        };
        assert_seen(poll, io(Call::Read, Target::Peer(format!("the socket {path:?}")), Timeout::Never));
    }

    #[test]
    fn a_write_to_a_full_pipe() {
        let mut child = Command::new("sleep").arg("60").stdin(Stdio::piped()).spawn().unwrap();
        let mut pipe = child.stdin.take().unwrap();
        assert_seen(move || _ = pipe.write_all(&vec![0; 4 << 20]), io(Call::Write, Target::Pipe, Timeout::Never));
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    #[test]
    fn a_channel_is_a_futex_with_or_without_a_timeout() {
        let ((_first, untimed), (_second, timed)) = (mpsc::channel::<()>(), mpsc::channel::<()>());
        assert_seen(move || _ = untimed.recv(), |seen| matches!(seen, Activity::Futex { has_timeout: false, .. }));
        assert_seen(
            move || _ = timed.recv_timeout(GUARD),
            |seen| matches!(seen, Activity::Futex { has_timeout: true, .. }),
        );
    }

    #[test]
    fn an_address_of_version_six_and_one_without_a_name() {
        let mut address = [0; 28];
        address[..2].copy_from_slice(&(libc::AF_INET6 as u16).to_ne_bytes());
        (address[2], address[3], address[23]) = (0x15, 0x38, 1);
        assert_eq!(decode_address(&address).unwrap(), "[::1]:5432");
        assert_eq!(decode_address(&(libc::AF_UNIX as u16).to_ne_bytes()), None);
    }

    #[test]
    fn a_thread_that_waits_outside_any_call_has_no_arguments() {
        assert_eq!(parse("-1 0x7ffd0 0x7f10\n"), None);
    }
}

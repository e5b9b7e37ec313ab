//! What another thread's file descriptor stands for.
//!
//! It is only asked about, never duplicated or closed, which would release the process's locks on its file. One that
//! has been closed meanwhile is an error.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use libc::c_int;

use super::activity::{Call, Target, Timeout};

pub(super) const LONGEST_PATH: usize = 200;
/// How many of a thread's children are searched for the other end of a pipe.
const MOST_CHILDREN: usize = 8;

pub(super) struct Descriptor {
    number: c_int,
    /// A path, or a kind and an id, such as `pipe:[81]`.
    link: String,
}

impl Descriptor {
    pub(super) fn new(number: c_int) -> Option<Self> {
        Some(Self { number, link: link("self", number)? })
    }

    /// `thread` is the one that makes the call.
    pub(super) fn target(&self, thread: u32, call: Call) -> Option<Target> {
        Some(match self.number {
            libc::STDOUT_FILENO if call == Call::Write => Target::Stdout,
            libc::STDERR_FILENO if call == Call::Write => Target::Stderr,
            _ if self.link.starts_with('/') => Target::File(self.link.chars().take(LONGEST_PATH).collect()),
            _ if self.is_socket() => self.peer().map_or(Target::Socket, Target::Peer),
            _ if self.is_pipe() => self.child_at_other_end(thread).map_or(Target::Pipe, Target::Child),
            _ => return None,
        })
    }

    /// The limit on a blocking call.
    pub(super) fn timeout(&self, call: Call) -> Timeout {
        let option = match call {
            _ if self.is_pipe() => return Timeout::Never,
            Call::Read | Call::Accept => libc::SO_RCVTIMEO,
            Call::Write => libc::SO_SNDTIMEO,
            Call::Poll | Call::Connect | Call::LookUp | Call::Sync | Call::Lock => return Timeout::Unknown,
        };
        let Some(time) = self.option::<16>(libc::SOL_SOCKET, option) else { return Timeout::Unknown };
        let [seconds, micros] = [0, 8].map(|start| u64::from_ne_bytes(std::array::from_fn(|at| time[start + at])));
        match Duration::from_secs(seconds).saturating_add(Duration::from_micros(micros)) {
            Duration::ZERO => Timeout::Never,
            limit => Timeout::After(limit),
        }
    }

    pub(super) fn is_timer(&self) -> bool {
        self.link == "anon_inode:[timerfd]"
    }

    /// Whether it is of a kind that event loops add to a poll in order to wake themselves: an `eventfd`, a timer, or one
    /// of a pair of sockets.
    pub(super) fn only_wakes(&self) -> bool {
        let is_local = || self.option(libc::SOL_SOCKET, libc::SO_DOMAIN) == Some(libc::AF_UNIX.to_ne_bytes());
        self.is_timer() || self.link == "anon_inode:[eventfd]" || is_local() && self.peer().is_none()
    }

    pub(super) fn is_connecting(&self) -> bool {
        const SYN_SENT: u8 = 2;
        // The state is the first byte of `tcp_info`.
        self.option(libc::IPPROTO_TCP, libc::TCP_INFO) == Some([SYN_SENT])
    }

    fn is_socket(&self) -> bool {
        self.link.starts_with("socket:")
    }

    fn is_pipe(&self) -> bool {
        self.link.starts_with("pipe:")
    }

    fn peer(&self) -> Option<String> {
        let mut address = [0_u8; size_of::<libc::sockaddr_storage>()];
        let mut length = address.len() as libc::socklen_t;
        // SAFETY: the kernel writes at most `length` bytes, and asks no alignment.
        if unsafe { libc::getpeername(self.number, address.as_mut_ptr().cast(), &mut length) } == 0 {
            return decode_address(address.get(..length as usize)?);
        }
        // This option also answers while the socket connects, but refuses a buffer that is longer than the address.
        let six = self.option::<{ size_of::<libc::sockaddr_in6>() }>(libc::SOL_SOCKET, libc::SO_PEERNAME);
        let four = || self.option::<{ size_of::<libc::sockaddr_in>() }>(libc::SOL_SOCKET, libc::SO_PEERNAME);
        six.map_or_else(|| decode_address(&four()?), |address| decode_address(&address))
    }

    /// The first `N` bytes of a socket's option.
    fn option<const N: usize>(&self, level: c_int, name: c_int) -> Option<[u8; N]> {
        let (mut value, mut length) = ([0_u8; N], N as libc::socklen_t);
        // SAFETY: the kernel writes at most `length` bytes, and asks no alignment.
        let get = || unsafe { libc::getsockopt(self.number, level, name, value.as_mut_ptr().cast(), &mut length) };
        (self.is_socket().then(get) == Some(0)).then_some(value)
    }

    /// The program of the child of `thread` that has this pipe as a standard stream.
    fn child_at_other_end(&self, thread: u32) -> Option<String> {
        // One of our own standard streams is inherited by every child, and leads to none of them.
        if self.number <= libc::STDERR_FILENO {
            return None;
        }
        let children = std::fs::read_to_string(format!("/proc/self/task/{thread}/children")).ok()?;
        let has_it = |child: &&str| (0..3).any(|stream| link(child, stream).as_ref() == Some(&self.link));
        program(children.split_whitespace().take(MOST_CHILDREN).find(has_it)?.parse().ok()?)
    }
}

fn link(process: &str, descriptor: c_int) -> Option<String> {
    Some(std::fs::read_link(format!("/proc/{process}/fd/{descriptor}")).ok()?.to_string_lossy().into_owned())
}

pub(super) fn program(process: u32) -> Option<String> {
    super::os::read_name(&format!("/proc/{process}"))
}

/// A `sockaddr_in`, `sockaddr_in6` or `sockaddr_un`.
pub(super) fn decode_address(address: &[u8]) -> Option<String> {
    let (family, rest) = address.split_first_chunk()?;
    let port = u16::from_be_bytes(*rest.first_chunk()?);
    match c_int::from(u16::from_ne_bytes(*family)) {
        libc::AF_INET => Some(SocketAddr::from((Ipv4Addr::from(*rest[2..].first_chunk()?), port)).to_string()),
        libc::AF_INET6 => {
            Some(SocketAddr::from((Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?), port)).to_string())
        }
        libc::AF_UNIX => {
            // An abstract name begins with a NUL. A caller's buffer may hold anything after the NUL that ends a path.
            let name = rest.split(|byte| *byte == 0).find(|part| !part.is_empty())?;
            Some(format!("the socket {:?}", String::from_utf8_lossy(name)))
        }
        _ => None,
    }
}

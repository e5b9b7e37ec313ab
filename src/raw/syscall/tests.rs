use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::sync::{Condvar, Mutex, RwLock, mpsc};
use std::time::Instant;

use super::*;
use crate::raw::ThreadProbe;

const GUARD: Duration = Duration::from_secs(20);

/// Runs `wait` on a thread until it is seen as `expected`, and returns the thread's id.
#[track_caller]
fn assert_seen(wait: impl FnOnce() + Send + 'static, expected: impl Fn(&Activity) -> bool) -> u32 {
    let (send, id) = mpsc::channel();
    std::thread::spawn(move || (send.send(ThreadProbe::of_this_thread().unwrap().id()), wait()));
    let id = id.recv().unwrap();
    await_seen(id, expected);
    id
}

#[track_caller]
fn await_seen(thread: u32, expected: impl Fn(&Activity) -> bool) {
    let start = Instant::now();
    while let Some(seen) = Some(activity(thread).expect("the thread waits")).filter(|seen| !expected(seen)) {
        assert!(start.elapsed() < GUARD, "{seen:?}");
        std::thread::yield_now();
    }
}

fn in_call(call: Call, target: Target, timeout: Timeout) -> impl Fn(&Activity) -> bool {
    let expected = io(call, target, timeout);
    move |seen| *seen == expected
}

fn at_futex(kind: FutexKind, timeout: Timeout) -> impl Fn(&Activity) -> bool {
    move |seen| matches!(*seen, Activity::Futex { kind: k, timeout: t, .. } if (k, t) == (kind, timeout))
}

fn listen() -> (TcpListener, std::net::SocketAddr, Target) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    (server, address, Target::Peer(address.to_string()))
}

fn poll(descriptor: &impl AsRawFd, milliseconds: c_int) {
    let mut entry = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `entry` is one live `pollfd`.
    unsafe { libc::poll(&mut entry, 1, milliseconds) };
}

fn block_on(future: impl Future) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(future);
}

#[test]
fn a_read_from_a_socket_has_its_peer_and_its_timeout() {
    let (_server, address, peer) = listen();
    for (limit, timeout) in [(None, Timeout::Never), (Some(GUARD), Timeout::After(GUARD))] {
        let mut stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(limit).unwrap();
        assert_seen(move || _ = stream.read(&mut [0]), in_call(Call::Read, peer.clone(), timeout));
    }
}

#[test]
fn an_open_that_waits_has_its_path() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("fifo").to_str().unwrap().to_owned();
    assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
    let expected = in_call(Call::LookUp, Target::File(path.clone()), Timeout::Unknown);
    assert_seen(move || drop(File::open(path)), expected);
}

#[test]
fn a_poll_of_one_socket_is_a_read_from_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let _server = UnixListener::bind(&path).unwrap();
    for (limit, timeout) in [(-1, Timeout::Never), (20_000, Timeout::After(GUARD))] {
        let (stream, peer) = (UnixStream::connect(&path).unwrap(), Target::Peer(format!("the socket {path:?}")));
        assert_seen(move || poll(&stream, limit), in_call(Call::Read, peer, timeout));
    }
}

#[test]
fn an_async_runtime_waits_for_its_peers_and_has_a_timeout_only_under_a_timer() {
    async fn query(address: std::net::SocketAddr) {
        _ = tokio::net::TcpStream::connect(address).await.unwrap().readable().await;
    }
    let ((_first, first, peer), (_second, second, _)) = (listen(), listen());
    assert_seen(move || block_on(query(first)), in_call(Call::Poll, peer.clone(), Timeout::Never));
    let timed = async move { tokio::time::timeout(GUARD, query(first)).await };
    assert_seen(move || block_on(timed), in_call(Call::Poll, peer, Timeout::Set));

    let mut peers = [first.to_string(), second.to_string()];
    peers.sort();
    let both = Activity::Polling { peers: peers.into(), timeout: Timeout::Never };
    assert_seen(move || block_on(async { tokio::join!(query(first), query(second)) }), |seen| *seen == both);
}

#[test]
fn a_long_epoll_set_is_seldom_read() {
    // SAFETY: it takes only flags, and the new descriptor has no other owner.
    let epoll = unsafe { OwnedFd::from_raw_fd(libc::epoll_create1(libc::EPOLL_CLOEXEC)) };
    let pairs = Vec::from_iter((0..LONG_SET).map(|_| UnixStream::pair().unwrap()));
    let change = |operation| {
        for (socket, _) in &pairs {
            let mut event = libc::epoll_event { events: 0, u64: 0 };
            // SAFETY: both descriptors are open, and `event` is live.
            assert_eq!(unsafe { libc::epoll_ctl(epoll.as_raw_fd(), operation, socket.as_raw_fd(), &mut event) }, 0);
        }
    };
    change(libc::EPOLL_CTL_ADD);
    assert_eq!(epoll_list(epoll.as_raw_fd() as u64), None);
    change(libc::EPOLL_CTL_DEL);
    let skipped = (0..1000).take_while(|_| epoll_list(epoll.as_raw_fd() as u64).is_none()).count();
    assert_eq!(skipped, LONG_SET_SKIPS as usize);
}

#[test]
fn an_attempt_to_connect_has_its_peer_however_it_waits() {
    let (server, address, peer) = listen();
    // SAFETY: the descriptor is open. A second `listen` only changes the backlog, here to one connection.
    unsafe { libc::listen(server.as_raw_fd(), 0) };
    let _backlog = TcpStream::connect(address).unwrap();
    let connects = |seen: &Activity| matches!(seen, Activity::Io(io) if io.call == Call::Connect && io.target == peer);
    assert_seen(move || _ = TcpStream::connect(address), connects);
    assert_seen(move || _ = TcpStream::connect_timeout(&address, GUARD), connects);
    assert_seen(move || block_on(tokio::net::TcpStream::connect(address)), connects);
}

#[test]
fn a_child_is_named_by_its_program() {
    // Each `cat` ends when its input is closed, at the end of this test.
    let cat = || {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let mut command = Command::new("cat");
        command.stdin(OwnedFd::from(theirs));
        (ours, command)
    };
    let ((_first, mut captured), (_second, mut awaited)) = (cat(), cat());
    assert_seen(move || _ = captured.output(), in_call(Call::Read, Target::Child("cat".into()), Timeout::Never));
    assert_seen(move || _ = awaited.status(), |seen| *seen == Activity::Child { program: Some("cat".into()) });
}

#[test]
fn a_pipe_to_another_threads_child_is_only_a_pipe() {
    let mut child = Command::new("sleep").arg("60").stdin(Stdio::piped()).spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    assert_seen(move || _ = pipe.write_all(&vec![0; 4 << 20]), in_call(Call::Write, Target::Pipe, Timeout::Never));
    child.kill().and_then(|()| child.wait()).unwrap();
}

#[test]
fn writes_to_the_standard_streams_are_named() {
    let target = |number| Descriptor::new(number).unwrap().target(0, Call::Write);
    assert_eq!([1, 2].map(target), [Some(Target::Stdout), Some(Target::Stderr)]);
}

#[test]
fn only_a_lock_is_known_to_have_no_timeout() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static SHARED: RwLock<()> = RwLock::new(());
    let _held = (MUTEX.lock(), SHARED.write());
    assert_seen(|| drop(MUTEX.lock()), at_futex(FutexKind::Lock, Timeout::Never));
    assert_seen(|| drop(SHARED.read()), at_futex(FutexKind::Lock, Timeout::Never));

    let ((_first, untimed), (_second, timed)) = (mpsc::channel::<()>(), mpsc::channel::<()>());
    assert_seen(move || _ = untimed.recv(), at_futex(FutexKind::Park, Timeout::Unknown));
    assert_seen(move || _ = timed.recv_timeout(GUARD), at_futex(FutexKind::Park, Timeout::Set));

    let wait = || drop(Condvar::new().wait(Mutex::new(()).lock().unwrap()));
    assert_seen(wait, at_futex(FutexKind::Other, Timeout::Unknown));
}

/// Stopping a process would disturb the other tests, so this one runs again in a child.
#[test]
fn a_wait_that_was_stopped_and_resumed_reads_as_before() {
    const IN_CHILD: &str = "GLASSPOOL_TEST_STOPPED";
    if std::env::var_os(IN_CHILD).is_none() {
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.arg(std::thread::current().name().unwrap()).env(IN_CHILD, "1").output().unwrap();
        let text = String::from_utf8_lossy(&output.stdout);
        return assert!(text.contains("1 passed"), "{text}");
    }
    let (_server, address, peer) = listen();
    let stream = TcpStream::connect(address).unwrap();
    let (polls, parks) = (in_call(Call::Read, peer, Timeout::After(GUARD)), at_futex(FutexKind::Park, Timeout::Set));
    let sleeps = |seen: &Activity| *seen == Activity::Sleeping;
    let waits = [
        (assert_seen(move || poll(&stream, 20_000), &polls), &polls as &dyn Fn(&Activity) -> bool),
        (assert_seen(|| std::thread::park_timeout(GUARD), &parks), &parks),
        (assert_seen(|| std::thread::sleep(GUARD), sleeps), &sleeps),
    ];
    let script = "kill -STOP $PPID; while grep -L 'State:.T' /proc/$PPID/task/*/status | grep -q .; do :; done
                  kill -CONT $PPID";
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
    waits.iter().for_each(|(thread, expected)| await_seen(*thread, expected));
    #[cfg(target_arch = "x86_64")]
    assert_eq!(Stop::of(waits[0].0).unwrap().unwrap().call.unwrap().0, libc::SYS_restart_syscall);
}

#[test]
fn any_thread_of_this_process_can_be_probed_and_no_other() {
    let own = ThreadProbe::of_this_thread().unwrap();
    crate::raw::set_thread_name("snapshotter");
    let listed = crate::raw::threads().into_iter().find(|thread| thread.id() == own.id()).unwrap();
    assert_eq!((listed.cpu_clock, listed.name().unwrap().as_str()), (own.cpu_clock, "snapshotter"));
    assert!([0, std::os::unix::process::parent_id(), u32::MAX].iter().all(|id| ThreadProbe::of(*id).is_none()));
}

#[test]
fn an_address_of_version_six_and_one_without_a_name() {
    let mut address = [0; 28];
    address[..2].copy_from_slice(&(libc::AF_INET6 as u16).to_ne_bytes());
    (address[2], address[3], address[23]) = (0x15, 0x38, 1);
    assert_eq!(descriptor::decode_address(&address).unwrap(), "[::1]:5432");
    assert_eq!(descriptor::decode_address(&(libc::AF_UNIX as u16).to_ne_bytes()), None);
}

#[test]
fn a_thread_that_waits_outside_any_call_has_no_arguments() {
    let expected = Stop { call: None, stack_pointer: 0x7ffd0, instruction: 0x7f10 };
    assert_eq!(Stop::parse("-1 0x7ffd0 0x7f10"), Some(expected));
}

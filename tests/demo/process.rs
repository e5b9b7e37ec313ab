//! Starting servers, talking to them, and making sure that they end.

use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use serde_json::Value;
use ureq::http::Response;

use crate::support::{GUARD, eventually};

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| build_example("demo", "http"));

/// Cargo builds examples only when it builds every test, so this asks for one, with the test's own settings.
pub fn build_example(name: &str, features: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args(["build", "--example", name, "--message-format=json"]);
    cargo.arg(if cfg!(feature = "tracing") { "--all-features".into() } else { format!("--features={features}") });
    // Cargo sets these for a test. Some build scripts watch them, and would be run again now and after the test.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    let built = cargo.args((!cfg!(debug_assertions)).then_some("--release")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    messages.filter_map(|message| Some(message.unwrap()["executable"].as_str()?.into())).last().unwrap()
}

pub fn demo_command(listen: &str) -> Command {
    let mut command = Command::new(&*PROGRAM);
    command.args(["--listen", listen]);
    command
}

/// A child process that serves HTTP on loopback. It is killed on drop.
pub struct Server {
    child: Child,
    lines: mpsc::Receiver<String>,
    pub address: String,
}

impl Server {
    pub fn demo(args: &[&str]) -> Self {
        let mut child = demo_command("127.0.0.1:0").args(args).stdout(Stdio::piped()).spawn().unwrap();
        let output = child.stdout.take().unwrap();
        Self::adopt(child, output, "listening on http://")
    }

    /// Waits for the line of `output` in which the address follows `marker`.
    pub fn adopt(child: Child, output: impl Read + Send + 'static, marker: &str) -> Self {
        let (send, lines) = mpsc::channel();
        std::thread::spawn(move || BufReader::new(output).lines().map_while(Result::ok).try_for_each(|l| send.send(l)));
        let mut server = Self { child, lines, address: String::new() };
        server.address = server.await_line(marker).split_once(marker).unwrap().1.to_owned();
        server
    }

    /// Reads up to and including the next line that has `words`.
    #[track_caller]
    pub fn lines_until(&self, words: &str) -> Vec<String> {
        let (deadline, mut lines) = (Instant::now() + GUARD, Vec::<String>::new());
        while !lines.last().is_some_and(|line| line.contains(words)) {
            let next = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            lines.push(next.unwrap_or_else(|_| panic!("no line has {words:?}: {lines:#?}")));
        }
        lines
    }

    #[track_caller]
    pub fn await_line(&self, words: &str) -> String {
        self.lines_until(words).pop().unwrap()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// How it exits, and the lines not yet read.
    pub fn finish(mut self) -> (ExitStatus, Vec<String>) {
        eventually("the process has exited", || self.child.try_wait().unwrap().is_some());
        (self.child.wait().unwrap(), self.lines.iter().collect())
    }

    pub fn get(&self, path: &str) -> Response<Vec<u8>> {
        read(client().get(format!("http://{}{path}", self.address)).call())
    }

    pub fn post(&self, path: &str, body: &[u8]) -> Response<Vec<u8>> {
        read(client().post(format!("http://{}{path}", self.address)).send(body))
    }

    pub fn text(&self, path: &str) -> String {
        String::from_utf8(self.get(path).into_body()).unwrap()
    }

    /// `Null` while the server is not ready to give any.
    pub fn json(&self, path: &str) -> Value {
        let response = self.get(path);
        if response.status() == 503 { Value::Null } else { serde_json::from_slice(response.body()).unwrap() }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub fn client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(GUARD)).build().into()
}

pub fn read(response: Result<Response<ureq::Body>, ureq::Error>) -> Response<Vec<u8>> {
    response.unwrap().map(|mut body| body.read_to_vec().unwrap())
}

/// Polls at a pace that leaves the servers some CPU.
#[track_caller]
pub fn poll(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || {
        std::thread::sleep(Duration::from_millis(50));
        condition()
    });
}

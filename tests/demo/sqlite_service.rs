//! The service that users are told to copy.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Instant;

use rusqlite::Connection;
use ureq::http::Response;

use crate::process::{Server, build_example, client, poll, read};
use crate::support::GUARD;

struct Service {
    server: Server,
    /// Another connection to its database.
    database: Connection,
    _folder: tempfile::TempDir,
}

impl Service {
    fn start() -> Self {
        static PROGRAM: LazyLock<std::path::PathBuf> = LazyLock::new(|| build_example("sqlite_service", "http,tokio"));
        let folder = tempfile::tempdir().unwrap();
        let (path, (output, input)) = (folder.path().join("notes.db"), UnixStream::pair().unwrap());
        let mut command = Command::new(&*PROGRAM);
        command
            .arg(&path)
            .arg("--port=0")
            .stdout(OwnedFd::from(input.try_clone().unwrap()))
            .stderr(OwnedFd::from(input));
        let server = Server::adopt(command.spawn().unwrap(), output, "listening on http://");
        Self { server, database: Connection::open(path).unwrap(), _folder: folder }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.address)
    }

    fn read_note(&self, tenant: &str, id: u32) -> Response<Vec<u8>> {
        read(client().get(self.url(&format!("/notes/{id}"))).header("X-Tenant", tenant).call())
    }
}

fn add_note(url: &str, tenant: &str) -> Response<Vec<u8>> {
    read(client().post(url).header("X-Tenant", tenant).send("buy tea"))
}

#[test]
fn each_tenant_has_its_own_notes_and_a_signal_stops_it_cleanly() {
    let service = Service::start();
    assert_eq!(add_note(&service.url("/notes"), "acme").body(), b"/notes/1\n");
    assert_eq!(service.read_note("acme", 1).body(), b"buy tea");
    assert_eq!(service.read_note("globex", 1).status(), 404);
    assert_eq!(["/notes/1", "/ready"].map(|path| service.server.get(path).status()), [400, 200]);

    service.server.signal("TERM");
    let (status, lines) = service.server.finish();
    assert!(status.success() && lines.last().unwrap() == "stopped after 3 queries", "{status}: {lines:#?}");
}

#[test]
fn a_tenant_whose_writes_are_stuck_is_told_when_to_retry_and_the_others_are_served() {
    let service = Service::start();
    let (url, is_refused, start) = (service.url("/notes"), AtomicBool::new(false), Instant::now());
    assert_eq!(add_note(&url, "globex").status(), 200);
    service.database.execute_batch("BEGIN IMMEDIATE").unwrap();
    let keep_writing = || {
        while !is_refused.load(SeqCst) && start.elapsed() < GUARD {
            let response = add_note(&url, "acme");
            assert!([503, 504].contains(&response.status().as_u16()), "{response:?}");
            if response.status() == 503 {
                assert!(response.headers()["retry-after"].to_str().unwrap().parse::<u32>().unwrap() >= 1);
                is_refused.store(true, SeqCst);
            }
        }
    };
    std::thread::scope(|scope| {
        (0..12).for_each(|_| drop(scope.spawn(keep_writing)));
        poll("a write is refused", || {
            assert_eq!(service.read_note("globex", 1).status(), 200);
            is_refused.load(SeqCst)
        });
    });

    service.database.execute_batch("ROLLBACK").unwrap();
    poll("it is served again", || add_note(&url, "acme").status() == 200);
}

#[test]
fn a_query_that_hangs_holds_up_neither_its_client_nor_the_stop() {
    let service = Service::start();
    let endless =
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n FROM numbers) SELECT count(*) FROM numbers";
    let hang = format!(
        "CREATE VIEW endless AS {endless}; CREATE TRIGGER hang AFTER INSERT ON notes BEGIN SELECT * FROM endless; END"
    );
    service.database.execute_batch(&hang).unwrap();
    assert_eq!(add_note(&service.url("/notes"), "acme").status(), 504);

    service.server.signal("TERM");
    let (status, lines) = service.server.finish();
    let text = lines.join("\n");
    assert!(
        status.code() == Some(1) && text.contains("\"insert\" for \"acme\" from examples/sqlite_service.rs"),
        "{status}: {text}"
    );
    assert!(!text.contains("the process exits"), "it waited a second time: {text}");
}

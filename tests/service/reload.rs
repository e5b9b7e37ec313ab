//! The example `reload`.

#[path = "../../examples/reload/settings.rs"]
mod settings;

use glasspool::ThreadPool;
use settings::SettingsFile;
use tempfile::TempDir;

use crate::rig::*;

const SAMPLE: &str = include_str!("../../examples/reload/pool.toml");

struct Service {
    folder: TempDir,
    file: SettingsFile,
    pool: ThreadPool,
}

impl Service {
    fn start(contents: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("pool.toml");
        std::fs::write(&path, contents).unwrap();
        let (file, config) = SettingsFile::open(path).unwrap();
        Self { folder, file, pool: ThreadPool::builder("p").config(config).build().unwrap() }
    }

    fn write(&self, contents: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join("pool.toml"), contents).unwrap();
    }

    fn poll(&mut self) -> Result<(), String> {
        self.file.poll(&self.pool).map_err(|error| format!("{error:#}"))
    }

    /// Polls until a change has settled, and checks that it is not dealt with twice.
    fn settle(&mut self) -> Result<(), String> {
        self.poll().unwrap();
        let answer = self.poll();
        self.poll().unwrap();
        answer
    }
}

#[test]
fn an_edit_reaches_the_live_pool() {
    let mut service = Service::start("core_threads = 1");
    let gate = occupy(&service.pool, 1);
    service.pool.execute(gate.task()).unwrap();
    service.write(SAMPLE);
    service.settle().unwrap();
    gate.await_arrivals(2);
    gate.open();
    assert_eq!((service.pool.config().max_threads, service.pool.stats().reconfigurations), (8, 1));
}

#[test]
fn a_bad_file_changes_nothing_and_the_error_names_the_file_and_the_cause() {
    let bad_files: [(&[u8], &str); 7] = [
        (b"max_thread = 4", "unknown field `max_thread`"),
        (b"core_threads = 3\nkeep_alive = \"3", "line 2"),
        (b"core_threads = 5\nmax_threads = 3", "core_threads (5) is above max_threads (3)"),
        (b"queue = \"handoff\"", "cannot be switched"),
        (b"", "no settings"),
        (b"# max_threads = 4\n", "no settings"),
        (b"\xff\xfem\0a\0x\0", "UTF-8"),
    ];
    let mut service = Service::start(SAMPLE);
    for (contents, cause) in bad_files {
        service.write(contents);
        let error = service.settle().unwrap_err();
        assert!(error.contains("pool.toml") && error.contains(cause), "{error}");
    }
    std::fs::remove_file(service.folder.path().join("pool.toml")).unwrap();
    assert!(service.settle().unwrap_err().contains("pool.toml"));
    assert_eq!(service.pool.stats().reconfigurations, 0);

    service.write("max_threads = 3");
    service.settle().unwrap();
    assert_eq!(service.pool.config().max_threads, 3);
}

#[test]
fn a_file_caught_half_written_is_not_applied() {
    let mut service = Service::start(SAMPLE);
    for so_far in ["", "max_threads = 1", "max_threads = 16"] {
        service.write(so_far);
        service.poll().unwrap();
        assert_eq!(service.pool.config().max_threads, 8);
    }
    service.poll().unwrap();
    assert_eq!(service.pool.config().max_threads, 16);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let on_windows = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n"));
    assert_eq!(Service::start(on_windows).pool.config(), Service::start(SAMPLE).pool.config());
}

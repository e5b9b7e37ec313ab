//! What `record_to` does to its folder.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use glasspool::Registry;
use tempfile::tempdir;

use crate::isolation::alone;
use crate::stage::*;
use crate::support::{GUARD, eventually};

fn entries(folder: impl AsRef<Path>) -> Vec<fs::Metadata> {
    fs::read_dir(folder).unwrap().filter_map(|entry| entry.ok()?.metadata().ok()).collect()
}

#[test]
fn a_folder_that_cannot_be_used_is_an_error_that_names_it() {
    let (folder, registry) = (tempdir().unwrap(), Registry::new());
    let file = folder.path().join("file");
    fs::write(&file, "kept").unwrap();
    // Not even root can write in /proc.
    for path in [file.clone(), file.join("below"), "/proc/self".into(), "".into()] {
        let error = registry.record_to(&path).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot record to {path:?}: ")), "{error}");
    }
    assert_eq!(registry.record_with_limit(&folder, 16).unwrap_err().kind(), ErrorKind::InvalidInput);
    registry.record_to(&folder).unwrap();
    registry.record_to(folder.path().join(".")).unwrap();
    assert_eq!(registry.record_to(folder.path().join("other")).unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(fs::read_to_string(file).unwrap(), "kept");
}

#[test]
fn a_healthy_process_writes_nothing_and_only_the_owner_can_read_the_rest() {
    let (parent, registry) = (tempdir().unwrap(), Registry::new());
    let folder = parent.path().join("new/record");
    registry.record_to(&folder).unwrap();
    let healthy = pool("healthy", &registry);
    (0..1000).for_each(|_| healthy.submit(|| ()).unwrap().join().unwrap());
    assert_eq!(Vec::from_iter(entries(&folder).iter().map(fs::Metadata::len)), [0]);

    // The pool is freed with its episode open.
    drop(Stuck::new("db", "charge", &registry));
    eventually("the episode has ended on disk", || report(&folder)["episodes"][0]["end"].is_number());
    assert_eq!(Vec::from_iter(entries(&folder).iter().map(|it| it.permissions().mode() & 0o777)), [0o600; 2]);
    assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700);

    drop((healthy, registry));
    eventually("the thread has ended, and taken its lock away", || entries(&folder).len() == 1);
}

#[test]
fn a_forked_child_records_as_a_process_of_its_own() {
    alone(|| {
        let (folder, registry) = (tempdir().unwrap(), Registry::new());
        registry.record_to(&folder).unwrap();
        let _parents = Stuck::new("parent", "charge", &registry);
        let in_child = || {
            assert!(registry.health().is_healthy());
            let _childs = Stuck::new("child", "charge", &registry);
            eventually("both are on disk", || list(&report(&folder)["episodes"]).len() == 2);
        };
        let mut status = 0;
        // SAFETY: the child never returns to the harness, and the alarm ends it if it hangs.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(2 * GUARD.as_secs() as u32);
                libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(in_child)).is_err().into());
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
        let episodes = &report(&folder)["episodes"];
        assert_eq!([&episodes[0]["pool"], &episodes[1]["pool"]], ["parent", "child"]);
        assert_ne!(episodes[0]["process"]["id"], episodes[1]["process"]["id"]);
    });
}

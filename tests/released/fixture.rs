//! The files that the first release wrote.

use std::fs;
use std::path::Path;

/// The text of the fixture `name`. `.ci/record-release` has the first release write it, as `today`, beforehand.
pub fn released(name: &str, today: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/fixtures").join(name);
    if option_env!("GLASSPOOL_RECORD_RELEASE").is_some() {
        fs::write(&path, today).unwrap();
    }
    let text = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    assert!(!text.trim().is_empty(), "{name} is empty");
    text.replace("\r\n", "\n")
}

/// Fails unless each line of the fixture `name` is among `today`, which may have more.
#[track_caller]
#[cfg(target_os = "linux")]
pub fn assert_none_lost(name: &str, today: &std::collections::BTreeSet<String>) {
    let released = released(name, &String::from_iter(today.iter().map(|line| format!("{line}\n"))));
    let lost = Vec::from_iter(released.lines().filter(|&line| !today.contains(line)));
    assert!(lost.is_empty(), "the first release had these, which are gone or changed:\n{}", lost.join("\n"));
}

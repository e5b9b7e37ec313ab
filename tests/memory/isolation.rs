//! Running a test in a process of its own.
#![allow(dead_code, reason = "each test binary uses its own part")]

use std::process::Command;

const IS_CHILD: &str = "GLASSPOOL_TEST_IS_ALONE";

/// Runs the calling test again as the only one in a child process, and `body` there.
pub fn alone(body: impl FnOnce()) {
    alone_with(&[], body);
}

pub fn alone_with(environment: &[(&str, &str)], body: impl FnOnce()) {
    if std::env::var_os(IS_CHILD).is_some() {
        return body();
    }
    let test = std::thread::current().name().expect("the harness names a thread after its test").to_owned();
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.envs(environment.iter().copied());
    // With one test thread, the harness sets itself up before the test starts, and allocates nothing during it.
    let output = child.args([&test, "--exact", "--nocapture", "--test-threads=1"]).env(IS_CHILD, "1").output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    print!("{out}{err}");
    assert!(output.status.success() && out.contains(" 1 passed"), "the child process failed: {}", output.status);
}

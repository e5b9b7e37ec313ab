//! The runbook's commands, as they are written, with no program but those that they name.
#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::{env, os};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::{ANY_PORT, get};
use crate::service::{Service, TOKEN, await_record, take_over_in_child};

/// What the runbook's block for `shell` prints, with only `programs` on the path.
fn run(shell: &str, programs: &[&str], service: &Service, folder: &Path) -> String {
    let block = include_str!("../../docs/runbook.md").split(&format!("```{shell}\n")).nth(1).unwrap();
    let script = block.split("```").next().unwrap().replace("9464", &service.address.port().to_string());
    let path = TempDir::new().unwrap();
    for program in programs.iter().chain([&shell]) {
        let found = env::split_paths(&env::var_os("PATH").unwrap()).map(|it| it.join(program)).find(|it| it.exists());
        os::unix::fs::symlink(found.expect(program), path.path().join(program)).unwrap();
    }
    let mut command = Command::new(path.path().join(shell));
    command.env_clear().env("PATH", path.path()).env("GLASSPOOL_TOKEN", TOKEN);
    let output =
        command.args(["-ec", &script.replace("/var/lib/shop/pools", folder.to_str().unwrap())]).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn config(service: &Service) -> Value {
    serde_json::from_str::<Value>(get(service.address, "/pools.json").body()).unwrap()["pools"][0]["config"].take()
}

#[test]
#[ignore = "needs bash and curl"]
fn a_shell_reads_the_report_the_refusals_and_the_record_and_changes_settings() {
    take_over_in_child();
    let folder = TempDir::new().unwrap();
    let service = Service::start(ANY_PORT, folder.path(), true);
    await_record(folder.path(), "stuck_task");

    let printed = run("bash", &[], &service, folder.path());
    assert!(printed.contains("stuck_task") && printed.contains("charge"), "{printed}");
    assert_eq!(config(&service)["queue"], json!({"bounded": 500}));

    let printed = run("sh", &["curl", "grep", "head", "ls", "tail"], &service, folder.path());
    let refusals: Vec<_> = printed.lines().filter(|line| line.starts_with("glasspool_tasks_rejected_total")).collect();
    assert!(printed.contains("stuck_task") && refusals.len() == 1 && refusals[0].contains("saturated"), "{printed}");
    let recorded = printed.split_once("-episode-").unwrap().1;
    for field in [r#""pool":"orders""#, r#""code":"stuck_task""#, r#""summary":"#, r#""advice":"#] {
        assert!(recorded.contains(field), "{recorded}");
    }
    assert_eq!(config(&service)["max_threads"], 9);
}

//! A record that version 1 of the format wrote, which every later release must read. Never rewrite these files.

use std::fs;

use serde_json::Value;
use tempfile::{TempDir, tempdir};

use crate::stage::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/record/version_1");

pub fn copy() -> TempDir {
    let copy = tempdir().unwrap();
    for file in fs::read_dir(format!("{FOLDER}/record")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

/// A later release may add keys.
fn assert_has(path: &str, read: &Value, stored: &Value) {
    match (read, stored) {
        (_, Value::Object(fields)) => {
            fields.iter().for_each(|(key, it)| assert_has(&format!("{path}.{key}"), &read[key], it))
        }
        (Value::Array(read), Value::Array(stored)) if read.len() == stored.len() => {
            read.iter().zip(stored).for_each(|(read, stored)| assert_has(&format!("{path}[]"), read, stored));
        }
        _ => assert_eq!(read, stored, "{path}"),
    }
}

#[test]
fn it_opens_whole() {
    let expected = serde_json::from_slice(&fs::read(format!("{FOLDER}/report.json")).unwrap()).unwrap();
    assert_has("$", &report(format!("{FOLDER}/record")), &expected);
}

/// It is the first episode, with keys and types of line that a later release might add, within its batch and after it.
#[test]
fn unknown_keys_and_types_are_no_flaw() {
    let (plain, extended) = (report(format!("{FOLDER}/record")), report(format!("{FOLDER}/extended")));
    assert_eq!((list(&extended["episodes"]), list(&extended["notes"])), (&list(&plain["episodes"])[..1], &[][..]));
}

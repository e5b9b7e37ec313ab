//! The writer and the reader, on episodes that are made up, so that days of trouble take a moment.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::tempdir;

use super::folder::Folder;
use super::format::{Batch, Header};
use super::model::{Episode, Finding, Frame, LostWork, Point, Process, RecordedEpisode, Stack};
use super::name;
use super::survey::read_all;
use super::writer::{EpisodeUpdate, Update, Writer};

const LIMIT: u64 = 1_000_000;

fn writer(folder: &Path) -> Writer {
    let mut folder = Folder::new(folder, LIMIT);
    folder.probe().unwrap();
    Writer::new(folder, Process::default())
}

/// An episode that began at `start` and has lasted `seconds`. Its stack changes every third second.
fn going_on(start: u64, seconds: u64) -> EpisodeUpdate {
    let frames = vec![Frame { function: Some("shop::charge_card".into()), ..Frame::default() }; 8];
    let stacks = vec![Stack { count: seconds as usize / 3, frames, ..Stack::default() }];
    let finding = Finding { code: "stalled".into(), summary: format!("for {seconds} s"), stacks, ..Finding::default() };
    let lost = vec![LostWork { rejected: seconds, ..LostWork::default() }];
    let episode = Episode { start: start as f64, findings: vec![finding], lost, ..Episode::default() };
    let point = |second| Point { time: (start + second) as f64, queued: second as u32, ..Point::default() };
    let history = (seconds.saturating_sub(20)..=seconds).map(point).collect();
    EpisodeUpdate { pool: "db".into(), kind: "pool", last_seen: (start + seconds) as f64, episode, history }
}

fn ended(start: u64) -> Update {
    let mut update = going_on(start, 20);
    update.episode.end = Some(update.last_seen);
    Update::Episode(update)
}

fn episodes(folder: &Path) -> Vec<RecordedEpisode> {
    let (contents, notes) = read_all(folder).unwrap();
    assert_eq!(notes, [""; 0]);
    contents.episodes
}

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().unwrap() != "lock")
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

fn size(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len().next_multiple_of(4096)).sum()
}

#[test]
fn replicas_keep_to_one_limit_and_the_oldest_goes_first_but_for_what_goes_on() {
    let (folder, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let mut replicas = Vec::from_iter((0..8).map(|_| writer(folder.path())));
    for start in 1..=400 {
        random.choice(&mut replicas).unwrap().write(start, &ended(start)).unwrap();
        if start % 5 == 0 {
            replicas[0].write(0, &Update::Episode(going_on(0, start))).unwrap();
        }
        assert!(size(folder.path()) <= LIMIT, "{} bytes after {start} episodes", size(folder.path()));
    }
    let starts = Vec::from_iter(episodes(folder.path()).iter().map(|it| it.episode.start as u64));
    assert!(starts.len() > 70 && starts[0] == 0 && starts[1] > 250, "{starts:?}");
    assert!(starts.ends_with(&Vec::from_iter(341..=400)), "{starts:?}");
}

#[test]
fn an_episode_of_an_hour_keeps_its_onset_and_its_last_minutes_and_pushes_nothing_out() {
    let folder = tempdir().unwrap();
    let mut writer = writer(folder.path());
    writer.write(1, &ended(0)).unwrap();
    for seconds in 0..=3600 {
        writer.write(2, &Update::Episode(going_on(100, seconds))).unwrap();
        assert!(size(folder.path()) < 250_000);
    }
    let [_, long] = &episodes(folder.path())[..] else { panic!("the first is gone") };
    assert_eq!(long.episode, going_on(100, 3600).episode);
    let seconds = Vec::from_iter(long.history.iter().map(|point| point.queued));
    assert!(seconds.starts_with(&Vec::from_iter(0..180)) && seconds.ends_with(&Vec::from_iter(3181..=3600)));
}

#[test]
fn an_episode_survives_a_step_of_the_clock_and_the_loss_of_its_folder() {
    let folder = tempdir().unwrap();
    let mut writer = writer(folder.path());
    for (start, seconds) in [(5000, 20), (5000, 40), (1400, 41), (1400, 42)] {
        writer.write(1, &Update::Episode(going_on(start, seconds))).unwrap();
    }
    fs::remove_dir_all(&folder).unwrap();
    writer.folder.look().unwrap();
    writer.write(1, &Update::Episode(going_on(1400, 43))).unwrap();
    let [only] = &episodes(folder.path())[..] else { panic!("it was split") };
    assert!(only.history.iter().map(|point| point.time as u64).eq(1400..=1443));
}

#[test]
fn episodes_that_go_on_and_do_not_fit_are_an_error_and_never_pass_the_limit() {
    let folder = tempdir().unwrap();
    let mut writer = writer(folder.path());
    let error = (1..1000).find_map(|serial| writer.write(serial, &Update::Episode(going_on(serial, 20))).err());
    assert!(error.unwrap().to_string().contains("fill the record's limit") && size(folder.path()) <= LIMIT);
}

#[test]
fn a_replica_deletes_no_episode_that_another_has_open_and_nothing_if_that_would_not_do() {
    let folder = tempdir().unwrap();
    let (mut first, mut second) = (writer(folder.path()), writer(folder.path()));
    first.write(0, &ended(0)).unwrap();
    (1..=100).for_each(|serial| first.write(serial, &Update::Episode(going_on(serial, 20))).unwrap());
    let mut large = going_on(500, 20);
    large.episode.findings[0].summary = "x".repeat(200_000);
    assert!(
        second.write(1, &Update::Episode(large.clone())).unwrap_err().to_string().contains("fill the record's limit")
    );
    // Nor just after its process has been killed.
    drop(first);
    second.write(1, &Update::Episode(large.clone())).unwrap_err();
    assert_eq!(episodes(folder.path()).len(), 101);

    files(folder.path()).keys().for_each(|path| make_old(path));
    second.write(1, &Update::Episode(large)).unwrap();
}

fn make_old(path: &Path) {
    fs::File::options().write(true).open(path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
}

#[test]
fn the_files_of_a_writer_that_holds_no_lock_are_litter_only_once_they_are_old() {
    let folder = tempdir().unwrap();
    let scratch = [name::draft, name::lock].map(|name| folder.path().join(name("0123456789abcdef")));
    scratch.iter().for_each(|path| fs::write(path, "").unwrap());
    let mut writer = writer(folder.path());
    assert!(scratch.iter().all(|path| path.exists()));
    scratch.iter().for_each(|path| make_old(path));
    writer.folder.look().unwrap();
    assert!(!scratch.iter().any(|path| path.exists()));
}

#[test]
fn a_sound_line_that_makes_no_sense_is_passed_over_with_a_note() {
    let (folder, mut batch) = (tempdir().unwrap(), Batch::default());
    batch.push(&Header::new(&Process::default(), "db", "pool"));
    #[derive(serde::Serialize)]
    #[serde(tag = "type", rename = "history")]
    struct Odd {
        points: serde_json::Value,
    }
    batch.push(&Odd { points: json!("many") });
    batch.push(&super::format::Line::Episode { last_seen: 1.0, episode: Episode::default() });
    fs::write(folder.path().join("glasspool-20260101T000000Z-episode-0123456789abcdef-1.jsonl"), batch.bytes).unwrap();
    let (contents, notes) = read_all(folder.path()).unwrap();
    assert!(contents.episodes.len() == 1 && notes.len() == 1 && notes[0].contains("first line 2"), "{notes:?}");
}

fn damage(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..bytes.len());
    let mut lines = Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n').map(Vec::from));
    let line = random.usize(..lines.len() - 1);
    match random.u8(..7) {
        0 => return bytes.truncate(at),
        1 => return bytes[at] ^= 1 << random.u8(..8),
        2 => return bytes[at..].iter_mut().take(512).for_each(|byte| *byte = 0),
        3 => return drop(bytes.splice(at..at, (0..40).map(|_| random.u8(..)))),
        4 => drop(lines.remove(line)),
        5 => lines.insert(line, lines[line].clone()),
        _ => lines.swap(line, line + 1),
    }
    *bytes = lines.concat();
}

#[test]
fn a_damaged_file_reads_as_a_state_that_it_once_had_or_not_at_all() {
    let folder = tempdir().unwrap();
    let (mut writer, mut states) = (writer(folder.path()), Vec::new());
    for seconds in 0..8 {
        writer.write(1, &Update::Episode(going_on(0, seconds))).unwrap();
        states.push((files(folder.path()).pop_first().unwrap(), episodes(folder.path())));
    }
    drop(writer);
    let ((path, whole), _) = states.last().unwrap();
    for seed in 0..2000 {
        let mut bytes = whole.clone();
        damage(&mut bytes, &mut fastrand::Rng::with_seed(seed));
        fs::write(path, &bytes).unwrap();
        let (contents, notes) = read_all(folder.path()).unwrap();
        // Everything before the damage is kept.
        let intact = states.iter().rfind(|((_, then), _)| bytes.starts_with(then));
        assert_eq!(contents.episodes, intact.map_or(&[][..], |(_, episodes)| episodes), "seed {seed}");
        assert_eq!(notes.len(), usize::from(intact.is_none_or(|((_, then), _)| *then != bytes)), "seed {seed}");
    }
}

#[test]
fn a_torn_foreign_or_newer_file_is_never_deleted_and_takes_none_of_the_limit() {
    let folder = tempdir().unwrap();
    let mut first = writer(folder.path());
    (1..=4).for_each(|serial| first.write(serial, &ended(serial)).unwrap());
    drop(first);
    let ours = Vec::from_iter(files(folder.path()));
    let newer = String::from_utf8(ours[0].1.clone()).unwrap().replace("\"version\":1", "\"version\":2");
    fs::write(&ours[0].0, newer).unwrap();
    fs::write(&ours[1].0, [&ours[1].1[..], b"{\"type\":\"epi"].concat()).unwrap();
    fs::write(&ours[2].0, vec![b'x'; 2 * LIMIT as usize]).unwrap();
    fs::rename(&ours[3].0, folder.path().join("kept.jsonl")).unwrap();
    let before = files(folder.path());

    let mut second = writer(folder.path());
    (10..300).for_each(|serial| second.write(serial, &ended(serial)).unwrap());
    let (after, (contents, notes)) = (files(folder.path()), read_all(folder.path()).unwrap());
    assert!(before.iter().all(|(path, bytes)| after.get(path) == Some(bytes)));
    assert!((80..200).contains(&contents.episodes.len()), "{}", contents.episodes.len());
    let causes = ["has version 2", "torn or damaged after line 4", "torn or damaged, and", "kept.jsonl is not part"];
    assert!(notes.len() == 4 && notes.iter().zip(causes).all(|(note, cause)| note.contains(cause)), "{notes:#?}");
}

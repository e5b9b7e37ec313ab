//! Replays scenarios recorded from the JDK's `ThreadPoolExecutor`. `README.md` beside this file has the format.

mod replay;
#[path = "../support/mod.rs"]
mod support;

use replay::Replay;

#[test]
fn every_recorded_scenario_matches() {
    let bundled = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/jdk_traces/traces.txt");
    let path = std::env::var("GLASSPOOL_TRACES").unwrap_or_else(|_| bundled.to_owned());
    let traces = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {path}: {error}"));
    let scenarios: Vec<_> = traces.split("scenario ").skip(1).collect();
    assert!(if path == bundled { scenarios.len() == 300 } else { !scenarios.is_empty() });

    for scenario in scenarios {
        let mut lines = scenario.lines().filter(|line| !line.is_empty());
        let header = lines.next().unwrap();
        let mut replay = Replay::new(header);
        for line in lines {
            let (step, expected) = line.split_once(" -> ").unwrap();
            let (result, state) = expected.split_once(" | ").unwrap();
            assert_eq!(replay.perform(step), result, "scenario {header}: {line}");
            assert_eq!(replay.settle_on(state), state, "scenario {header}: {line}");
        }
    }
}

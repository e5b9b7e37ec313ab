//! `glasspool set`.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serializer};

use super::address::Address;
use super::client::{Client, Failure};
use super::output;
use crate::Config;
use crate::record::model::Change;
use crate::text::{self, Tone};

pub(super) fn run(client: &Client, address: &str, pool: &str, arguments: &[String], json: bool) -> Result<(), String> {
    let address = match &Address::parse_all(&[address.to_owned()])?[..] {
        [address] => address.clone(),
        _ => return Err("`set` takes one address: run it for each".into()),
    };
    // Any value can be given as text, and the service knows best what it means. It also refuses a key given twice.
    let mut body = Vec::new();
    serde_json::Serializer::new(&mut body).collect_map(pairs(arguments)?).expect("every key is a string");
    let path = format!("/pools/{}/config", utf8_percent_encode(pool, NON_ALPHANUMERIC));
    let answer = client.patch(&address, &path, &body).map_err(|failure| match failure {
        Failure::TimedOut(_) | Failure::CutOff(_) => {
            format!("{address} {failure}, and may have made the change: see `glasspool status`")
        }
        Failure::Other(_) => format!("{address} {failure}"),
    })?;
    let change = Change::deserialize(&answer).ok().filter(|change| change.pool == pool);
    let change = change.ok_or_else(|| format!("{address} answered, but not with glasspool's data"))?;
    if json {
        return output::print_json(&answer);
    }
    let mut page = output::page();
    if change.settings.is_empty() {
        page.line(Tone::Plain, 0, &format!("Nothing changed: {pool} has those settings already"));
    } else {
        page.heading("Changed, until the process ends");
        text::change(&mut page, &change);
    }
    output::print(page)
}

/// Reads `a=1 b=2`, `a = 1`, `a: 1` and `a=1,b=2`.
fn pairs(arguments: &[String]) -> Result<Vec<(String, String)>, String> {
    // The shell has cut at the spaces around the sign.
    let mut joined: Vec<String> = Vec::new();
    for argument in arguments.iter().map(|argument| argument.trim()) {
        match joined.last_mut() {
            Some(last) if argument.starts_with('=') || last.ends_with(['=', ':']) && !argument.contains('=') => {
                *last += argument
            }
            _ => joined.push(argument.to_owned()),
        }
    }
    joined.iter().flat_map(|argument| split(argument)).map(|text| pair(text).and_then(refuse_ambiguous)).collect()
}

/// In `limit_running=resize=2,max_threads=9` the second could be a task or a setting.
fn refuse_ambiguous((key, value): (String, String)) -> Result<(String, String), String> {
    // The settings' own reader knows every key in every spelling.
    let is_unknown = |error: serde_json::Error| error.to_string().contains("unknown field");
    let is_setting = |name: &&str| !Config::deserialize(serde_json::json!({*name: null})).is_err_and(is_unknown);
    match value.split(',').skip(1).filter_map(|piece| piece.split(['=', ':', '.']).next()).find(is_setting) {
        Some(name) => Err(format!(
            "{name:?} is a setting, but is inside the value of {key:?}: give it as an argument of its own, or write {key}.NAME=LIMIT for a task"
        )),
        None => Ok((key, value)),
    }
}

/// A comma may also be part of a number, or of a table of limits.
fn split(argument: &str) -> Vec<&str> {
    let argument = argument.trim_end_matches(',');
    let is_table = argument
        .split_once('=')
        .is_some_and(|(key, _)| key.to_lowercase().ends_with("running") || key.to_lowercase().ends_with("queued"));
    let is_list = !is_table && argument.split(',').all(|piece| piece.contains('='));
    if is_list { argument.split(',').collect() } else { vec![argument] }
}

fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=').or(text.split_once(':')).map(|(key, value)| (key.trim(), value.trim())) {
        None | Some(("", _)) => {
            Err(format!("{text:?} is not KEY=VALUE, as in max_threads=9: quote a value that has spaces"))
        }
        // More likely a variable that was not set than a wish to lift a limit.
        Some((key, "")) => Err(format!("{key:?} has no value: write `none` for no limit")),
        Some((key, value)) => Ok((key.to_owned(), value.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(arguments: &[&str]) -> Result<String, String> {
        let pairs = pairs(&Vec::from_iter(arguments.iter().map(|&argument| argument.to_owned())))?;
        Ok(Vec::from_iter(pairs.iter().map(|(key, value)| format!("{key}|{value}"))).join(" "))
    }

    #[test]
    fn pairs_read_the_same_however_they_are_spaced() {
        let spellings: [&[&str]; 6] = [
            &["a=1", "b=2"],
            &["a", "=", "1", "b", "=2"],
            &["a=", "1,", " b = 2 "],
            &["a:", "1", "b:2"],
            &["a=1,b=2"],
            &["a=1, b=2,"],
        ];
        for arguments in spellings {
            assert_eq!(read(arguments).as_deref(), Ok("a|1 b|2"), "{arguments:?}");
        }
        assert_eq!(read(&["queue=1,000", "limit_running=a=1,b=2"]).unwrap(), "queue|1,000 limit_running|a=1,b=2");
    }

    #[test]
    fn what_could_be_a_slip_is_refused() {
        assert!(read(&["queue=100", "200"]).unwrap_err().contains("\"200\" is not KEY=VALUE"));
        for second in ["max_threads=9", " Run-Timeout=1s", "limit_queued.resize=9"] {
            assert!(read(&[&format!("limit_running=resize=2,{second}")]).unwrap_err().contains("is a setting"));
        }
        assert!(read(&["max_threads", "9"]).unwrap_err().contains("\"max_threads\" is not KEY=VALUE"));
        assert!(read(&["run_timeout=", "queue=5"]).unwrap_err().contains("\"run_timeout\" has no value"));
    }
}

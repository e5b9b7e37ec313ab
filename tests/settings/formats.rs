//! One setting, written in each format.

use figment::Figment;
use figment::providers::Serialized;
use glasspool::Config;
use serde::de::DeserializeOwned;

pub type Reading<T = Config> = Result<T, String>;

pub fn toml<T: DeserializeOwned>(text: &str) -> Reading<T> {
    // Without the quoted line, which would name the key whatever the message said.
    toml::from_str(text).map_err(|error| error.message().to_owned())
}

pub fn yaml<T: DeserializeOwned>(text: &str) -> Reading<T> {
    serde_yaml::from_str(text).map_err(|error| error.to_string())
}

pub fn json<T: DeserializeOwned>(text: &str) -> Reading<T> {
    serde_json::from_str(text).map_err(|error| error.to_string())
}

/// `key` with the value `text` as a string in each file format, and as figment parses a variable's value.
pub fn as_text<T: DeserializeOwned>(key: &str, text: &str) -> [Reading<T>; 4] {
    let [quoted_key, quoted] = [key, text].map(|text| serde_json::to_string(text).unwrap());
    let variable: figment::value::Value = text.parse().unwrap();
    [
        toml(&format!("{quoted_key} = {quoted}")),
        yaml(&format!("{quoted_key}: {quoted}")),
        json(&format!("{{{quoted_key}: {quoted}}}")),
        Figment::from(Serialized::default(key, variable)).extract().map_err(|error| error.kind.to_string()),
    ]
}

pub fn with(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    change(&mut config);
    config
}

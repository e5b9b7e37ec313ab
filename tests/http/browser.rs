//! Headless Chromium, driven through chromedriver on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::client::agent;
use crate::support::holds_in_time;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --window-size=1280,900";

/// WebDriver's codes for the keys that type nothing.
pub mod keys {
    pub const TAB: &str = "\u{E004}";
    pub const ENTER: &str = "\u{E007}";
    pub const SHIFT: &str = "\u{E008}";
    pub const ESCAPE: &str = "\u{E00C}";
    pub const PAGE_UP: &str = "\u{E00E}";
    pub const HOME: &str = "\u{E011}";
    pub const LEFT: &str = "\u{E012}";
}

pub struct Browser {
    driver: Child,
    url: String,
    profile: TempDir,
    _turn: MutexGuard<'static, ()>,
}

fn is_root() -> bool {
    Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n")
}

impl Browser {
    /// Waits for any other test's browser to close.
    pub fn start() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let driver = driver.expect("chromedriver should be on the PATH");
        let mut browser = Self { driver, url: String::new(), profile: TempDir::new().unwrap(), _turn };

        let mut log = BufReader::new(browser.driver.stdout.take().unwrap());
        let port =
            (&mut log).lines().find_map(|line| Some(line.ok()?.split_once("successfully on port ")?.1.to_owned()));
        browser.url = format!("http://127.0.0.1:{}/session", port.expect("a port").trim_end_matches('.'));
        thread::spawn(move || io::copy(&mut log, &mut io::sink()));

        let profile = format!("--user-data-dir={}", browser.profile.path().display());
        // Chromium does not start as root with its sandbox on.
        let args: Vec<_> = FLAGS.split(' ').chain([&*profile]).chain(is_root().then_some("--no-sandbox")).collect();
        let wanted = json!({"goog:chromeOptions": {"args": args}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.url += &format!("/{}", session["sessionId"].as_str().unwrap());
        browser
    }

    fn post(&self, path: &str, body: Value) -> Value {
        let mut response = agent().post(format!("{}{path}", self.url)).send(body.to_string()).unwrap();
        let mut answer: Value = serde_json::from_str(&response.body_mut().read_to_string().unwrap()).unwrap();
        assert_eq!(response.status(), 200, "{body} gave {answer}");
        answer["value"].take()
    }

    pub fn open(&self, url: String) {
        self.post("/url", json!({"url": url}));
    }

    /// The expression may use `all(selector)` for elements, `texts(selector)` for their text, and `isInView(element)`.
    pub fn eval(&self, expression: &str) -> Value {
        let script = format!(
            "const all = (selector) => [...document.querySelectorAll(selector)];
             const texts = (selector) => all(selector).map((node) => node.textContent);
             const isInView = (node) => ((box) => box.top >= 0 && box.bottom <= innerHeight)(node.getBoundingClientRect());
             return {expression};"
        );
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    #[track_caller]
    pub fn expect(&self, expression: &str, expected: Value) {
        if !holds_in_time(|| self.eval(expression) == expected) {
            panic!("{expression} is {}, not {expected}. Console: {}", self.eval(expression), self.console());
        }
    }

    /// The first such element, once there is one.
    fn find(&self, selector: &str) -> Value {
        self.expect(&format!("all({selector:?}).length > 0"), json!(true));
        self.post("/element", json!({"using": "css selector", "value": selector}))
    }

    /// Presses and releases each key in turn.
    pub fn press(&self, keys: &str) {
        let stroke = |key| ["keyDown", "keyUp"].map(|action| json!({"type": action, "value": key}));
        let actions: Vec<_> = keys.chars().flat_map(stroke).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}));
    }

    pub fn press_with_shift(&self, key: &str) {
        let strokes = [("keyDown", keys::SHIFT), ("keyDown", key), ("keyUp", key), ("keyUp", keys::SHIFT)];
        let actions = strokes.map(|(action, key)| json!({"type": action, "value": key}));
        self.post("/actions", json!({"actions": [{"type": "key", "id": "keyboard", "actions": actions}]}));
    }

    /// Touches the middle of the first such element.
    pub fn tap(&self, selector: &str) {
        let actions = json!([{"type": "pointerMove", "origin": self.find(selector), "x": 0, "y": 0},
                             {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}]);
        let finger =
            json!({"type": "pointer", "id": "finger", "parameters": {"pointerType": "touch"}, "actions": actions});
        self.post("/actions", json!({"actions": [finger]}));
    }

    /// A touch screen of that width.
    pub fn become_phone(&self, width: u32) {
        let phone = json!({"width": width, "height": 740, "deviceScaleFactor": 1, "mobile": true});
        self.emulate("setDeviceMetricsOverride", phone);
        self.expect("document.documentElement.scrollWidth", json!(width));
    }

    pub fn clipboard(&self) -> String {
        self.post("/permissions", json!({"descriptor": {"name": "clipboard-read"}, "state": "granted"}));
        self.eval("navigator.clipboard.readText()").as_str().unwrap().to_owned()
    }

    /// Moves the mouse to the middle of the first such element, and clicks.
    pub fn click(&self, selector: &str) {
        let element = self.find(selector);
        // WebDriver would scroll it only to the edge of the window, where the header may cover it.
        self.eval(&format!("all({selector:?})[0].scrollIntoView({{block: 'nearest'}})"));
        let id = element.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{id}/click"), json!({}));
    }

    pub fn emulate(&self, command: &str, params: Value) {
        self.post("/goog/cdp/execute", json!({"cmd": format!("Emulation.{command}"), "params": params}));
    }

    /// What has been logged since the last call: errors, warnings, blocked content and failed requests.
    pub fn console(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"}))
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        agent().delete(&self.url).call().ok();
        self.driver.kill().and_then(|()| self.driver.wait()).ok();
    }
}

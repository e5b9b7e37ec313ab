//! The `glasspool` command, and `/pools.txt`.

use std::net::TcpListener;
use std::process::Command;
use std::time::Duration;

use axum::response::Redirect;
use axum::{Router, routing};
use glasspool::http::{self, Routes};
use glasspool::{Queue, Registry, ThreadPool};
use serde_json::{Value, json};

use crate::client::{ANY_PORT, Host, get};
use crate::stage::*;

fn serve(registry: &Registry) -> Host {
    Host::serve(http::router(registry))
}

#[test]
fn the_text_has_findings_stacks_episodes_and_a_line_for_each_pool_in_100_columns() {
    let registry = Registry::new();
    let host = serve(&registry);
    let _others = ["mail".into(), "x".repeat(128), "縮小".repeat(20)].map(|name| pool(&name, &registry));
    let stuck = Stuck::new("db", "charge", &registry);
    let answer = get(host.address, "/pools.txt");
    assert_eq!(answer.headers()["content-type"], "text/plain; charset=utf-8");
    let status = glasspool("", &["status", &host.address.to_string()]);
    for text in [answer.body(), &status.text] {
        let pid = format!("pid {} on", std::process::id());
        let phrases =
            [&*pid, "db: stuck_task:", "look at: \"charge\"", "advice:", "Recent episodes", "and still ongoing"];
        assert_says(text, &phrases);
        assert_says(text, &["db stuck_task 1 1/1 0/1 - 0 0 0 0", "mail running 0 0/1 0/1 - 0 0 0 0"]);
        assert_eq!(text.contains("wait_for_the_bank"), HAS_STACKS);
        let columns = |line: &str| line.chars().map(|c| if c >= '\u{4e00}' { 2 } else { 1 }).sum::<usize>();
        assert!(text.lines().all(|line| columns(line) <= 100) && !text.contains('\x1b'), "{text}");
    }
    assert_eq!(status.code, 1);
    drop(stuck);
}

#[test]
fn status_groups_replicas_by_cause_and_says_which_could_not_be_read() {
    let registries = [(); 4].map(|()| Registry::new());
    let _stuck =
        [(0, "charge"), (1, "refund"), (2, "charge")].map(|(at, task)| Stuck::new("db", task, &registries[at]));
    let hosts = registries.each_ref().map(serve);
    let [a, b, c, well] = hosts.each_ref().map(|host| format!("http://{}", host.address));
    let silent = TcpListener::bind(ANY_PORT).unwrap();
    let (silent_url, wrong) = (format!("http://{}", silent.local_addr().unwrap()), format!("{well}/wrong"));

    glasspool("", &["status", &well]).assert(0, &["No findings"]);
    let all = glasspool("", &["status", &a, &b, &c, &well]);
    all.assert(1, &["3 with findings, 1 healthy, 0 not read", "2 of 4: stuck_task in db", "1 of 4: stuck_task in db"]);
    assert_eq!(all.text.matches("look at: \"charge\"").count(), 1, "{}", all.text);
    glasspool("", &["status", "--timeout=50ms", &silent_url])
        .assert(2, &[&format!("{silent_url} did not answer in time")]);

    let all = glasspool("", &["status", "--json", &silent_url, &a, &b, &c, &well, &wrong]);
    let (code, all) = (all.code, all.json());
    let states = Vec::from_iter(list(&all["replicas"]).iter().map(|it| it["state"].as_str().unwrap()));
    assert_eq!((code, states), (2, vec!["timed_out", "findings", "findings", "findings", "well", "failed"]));
    let causes = Value::from_iter(list(&all["causes"]).iter().map(|it| json!([it["task"], it["addresses"]])));
    assert_eq!(causes, json!([["charge", [a, c]], ["refund", [b]]]));
}

#[test]
fn status_says_why_an_answer_is_of_no_use() {
    let answer = |body: &'static str| routing::get(async move || body);
    let app = Router::new()
        .route("/login/pools.json", answer("<html>Sign in</html>"))
        .route("/other/pools.json", answer("{\"status\": \"ok\"}"))
        .route("/moved/pools.json", routing::get(async || Redirect::temporary("/login")))
        .nest("/guarded", Routes::new(&Registry::new()).token(TOKEN).router());
    let host = Host::serve_without_peers(app);
    let status = |token, prefix| glasspool(token, &["status", &format!("{}/{prefix}/pools#pool=db", host.address)]);
    status("", "login").assert(2, &["other than JSON"]);
    status("", "other").assert(2, &["not with glasspool's data"]);
    status("", "moved").assert(2, &["redirects to /login"]);
    status("", "nowhere").assert(2, &["has no /pools.json"]);
    status("", "guarded").assert(2, &["needs a token: put it in GLASSPOOL_TOKEN"]);
    status("wrong", "guarded").assert(2, &["refused the token"]);
    status(&format!("{TOKEN}\n"), "guarded").assert(0, &["No findings"]);
    glasspool("", &["report", "/no/such/folder"]).assert(2, &["cannot read the folder \"/no/such/folder\""]);
}

const CONTROLS: &str = "\x1b]0;title\x07\x1b[2J\u{9b}31m\r\n\x7f\u{202e}";

fn add_controls(value: &mut Value) {
    match value {
        Value::String(text) => *text += CONTROLS,
        Value::Array(items) => items.iter_mut().for_each(add_controls),
        Value::Object(fields) => fields.values_mut().for_each(add_controls),
        _ => {}
    }
}

/// Every text in a real answer is given control sequences, as is a file's name.
#[test]
fn no_text_reaches_the_terminal_as_a_control_sequence() {
    let (folder, registry) = (crate::version_1::copy(), Registry::new());
    std::fs::write(folder.path().join(CONTROLS), "").unwrap();
    registry.record_to(&folder).unwrap();
    let (real, _stuck) = (serve(&registry), Stuck::new("db", "charge", &registry));
    let mut answer = data(real.address);
    add_controls(&mut answer);
    let answer = routing::get(async move || answer.to_string());
    let refusal = routing::get(async || (axum::http::StatusCode::FORBIDDEN, CONTROLS));
    let host = Host::serve(Router::new().route("/pools.json", answer).route("/no/pools.json", refusal));
    let (address, refusing, path) =
        (host.address.to_string(), format!("{}/no", host.address), folder.path().to_str().unwrap());

    let commands: [&[&str]; 5] = [
        &["status", &address],
        &["status", &address, &refusing],
        &["status", "--json", &address, &refusing],
        &["report", path],
        &["report", "--json", path],
    ];
    for text in
        commands.map(|it| glasspool("", it).text).into_iter().chain([get(real.address, "/pools.txt").into_body()])
    {
        let is_control = |c: char| c.is_control() && c != '\n' || c == '\u{202e}';
        assert!(text.contains("]0;title") && !text.contains(is_control), "{text:?}");
    }
}

#[test]
#[ignore = "needs script, for a terminal"]
fn there_is_colour_only_on_a_terminal_that_wants_it() {
    let host = serve(&Registry::new());
    let status = format!("{} status {}", env!("CARGO_BIN_EXE_glasspool"), host.address);
    let has_colour = |line: String| {
        let mut script = Command::new("script");
        script.args(["-qec", &line, "/dev/null"]).env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR");
        let ran = Ran::of(&mut script);
        ran.assert(0, &["No findings"]);
        ran.text.contains('\x1b')
    };
    assert_eq!(
        [status.clone(), format!("{status} | cat"), format!("NO_COLOR=1 {status}")].map(has_colour),
        [true, false, false]
    );
}

#[test]
fn set_changes_all_that_it_names_or_nothing() {
    let registry = Registry::new();
    let name = "a/b %?é";
    let pool = ThreadPool::fixed(name, 2).registry(&registry).build().unwrap();
    let host =
        Host::serve(Router::new().nest("/internal", Routes::new(&registry).token(TOKEN).allow_changes().router()));
    let page = format!("http://{}/internal/pools", host.address);
    let set = |token, settings: &[&str]| glasspool(token, &[&["set", &page, name], settings].concat());

    let before = pool.config();
    set("", &["max_threads=9"]).assert(2, &["needs a token"]);
    set(TOKEN, &["queue=5", "max_threads=1"]).assert(2, &["core_threads (2) is above max_threads (1)"]);
    set(TOKEN, &["queue=5", "threads=9"]).assert(2, &["unknown field `threads`"]);
    set(TOKEN, &["queue=5", "queue=6"]).assert(2, &["duplicate field `queue`"]);
    set(TOKEN, &["queue=5", "keep_alive=30"]).assert(2, &["keep_alive: a unit is missing"]);
    glasspool(TOKEN, &["set", &page, "other", "queue=5"]).assert(2, &["no pool is named \"other\""]);
    assert_eq!(pool.config(), before);

    let typed = ["Max-Threads", "=", "9", "queue=1,000", "keep_alive=1m 30s", "limit_running.img.resize=2"];
    set(TOKEN, &typed).assert(0, &["max_threads: 2 -> 9", "limit_running.img.resize: null -> 2", "by 127.0.0.1:"]);
    let config = pool.config();
    assert_eq!((config.core_threads, config.max_threads, config.queue), (2, 9, Queue::Bounded(1000)));
    assert_eq!((config.keep_alive, config.limit_running["img.resize"]), (Duration::from_secs(90), 2));
    set(TOKEN, &["max_threads=9"]).assert(0, &["Nothing changed"]);
    assert_eq!(
        set(TOKEN, &["--json", "max_threads=3"]).json()["settings"],
        json!([{"key": "max_threads", "old": 9, "new": 3}])
    );
}

#[test]
fn set_warns_that_a_change_may_have_been_made_when_its_answer_is_lost() {
    let status = |code| routing::patch(async move || axum::http::StatusCode::from_u16(code).unwrap());
    let app = [502, 503, 504]
        .into_iter()
        .fold(Router::new(), |app, code| app.route(&format!("/pools/{code}/config"), status(code)));
    let warns = |address: std::net::SocketAddr, pool| {
        let text = glasspool("", &["set", &address.to_string(), pool, "queue=5"]).text;
        Vec::from_iter(text.split_whitespace()).join(" ").contains("may have made the change")
    };
    let gateway = Host::serve(app);
    assert_eq!(["502", "503", "504"].map(|pool| warns(gateway.address, pool)), [true, false, true]);

    let rude = TcpListener::bind(ANY_PORT).unwrap();
    let address = rude.local_addr().unwrap();
    std::thread::spawn(move || rude.accept().unwrap().0.peek(&mut [0]));
    assert!(warns(address, "db"));
}

#[test]
fn the_token_goes_through_no_proxy() {
    let (host, proxy) = (serve(&Registry::new()), TcpListener::bind(ANY_PORT).unwrap());
    let mut command = Command::new(env!("CARGO_BIN_EXE_glasspool"));
    command.env_clear().env("HTTPS_PROXY", format!("http://{}", proxy.local_addr().unwrap()));
    // This spelling of 127.0.0.1 does not look like loopback.
    Ran::of(command.env("GLASSPOOL_TOKEN", TOKEN).args(["status", &format!("127.1:{}", host.address.port())]));
    proxy.set_nonblocking(true).unwrap();
    assert!(proxy.accept().is_err());
}

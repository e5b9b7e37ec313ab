//! `/pools`: one document that holds its own style and script, and no text of the user's.
//!
//! There is no build step. Its tests need `chromium` and `chromedriver`: `cargo test --features http --test http --
//! --ignored`.
//!
//! - It loads nothing but its data. Names and messages only ever become text, and its content security policy refuses
//!   any other script or style, and markup made from strings.
//! - It polls once a second, and keeps the focus and the reader's place. It asks for a pool's history once, and again
//!   only after a gap, so a pause leaves no hole in the charts. A pool that is not monitored has charts from when the
//!   page was opened.
//! - When an answer takes over 2 s, fails, or is a login page, it says which, and the last figures stay, grey and
//!   dated.
//! - After a restart it says so until dismissed, and keeps the episodes that it saw. No line joins two processes. One
//!   that was already running, as behind a load balancer, is called another process.

use std::hash::{BuildHasher, RandomState};

use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::response::IntoResponse;

const TEMPLATE: &str = include_str!("index.html");
const STYLE: &str = include_str!("style.css");
/// One module, in the order of dependence.
const SCRIPT: &str = concat!(
    include_str!("dom.js"),
    include_str!("format.js"),
    include_str!("service.js"),
    include_str!("history.js"),
    include_str!("health.js"),
    include_str!("place.js"),
    include_str!("charts.js"),
    include_str!("tables.js"),
    include_str!("stacks.js"),
    include_str!("changes.js"),
    include_str!("findings.js"),
    include_str!("episodes.js"),
    include_str!("processes.js"),
    include_str!("pool.js"),
    include_str!("executor.js"),
    include_str!("overview.js"),
    include_str!("main.js"),
);

pub(super) fn html() -> impl IntoResponse {
    // The standard library keys this hasher from the OS's random source.
    let random = RandomState::new();
    let nonce = format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
    // Trusted types make the browser refuse `innerHTML` and its kin, so that no name can become markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; img-src data:; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'"
    );
    let page = TEMPLATE.replace("{nonce}", &nonce).replace("/* style */", STYLE).replace("/* script */", SCRIPT);
    ([(CONTENT_SECURITY_POLICY, policy)], page)
}

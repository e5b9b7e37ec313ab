//! `/pools`: one document that holds its own style and script, and no text of the user's.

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

//! The metrics and a live page over HTTP: as routes for an axum 0.8 service, or from a server of their own.
//!
//! `/metrics` answers anyone, and the other routes only requests from the same machine. [`Routes`] lets others in.

mod access;
mod change;
mod history;
mod page;
mod renderer;
mod report;
mod routes;
mod scrape;
mod server;
mod shared;

use std::io;
use std::net::ToSocketAddrs;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, X_CONTENT_TYPE_OPTIONS};

pub use self::routes::{Routes, metrics_router};
pub use self::server::Server;
use crate::Registry;

const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// An error's status, and its reason as text.
type Refusal = (StatusCode, String);

/// [`Routes::router`] with the defaults: `/metrics` for anyone, and the page and its data for local requests.
///
/// ```
/// use std::net::SocketAddr;
///
/// use axum::{Router, routing::get};
/// use glasspool::{Registry, http};
///
/// let app: Router = Router::new().route("/", get(async || "hello")).merge(http::router(Registry::global()));
/// // Without the peers' addresses, no request counts as local.
/// let service = app.into_make_service_with_connect_info::<SocketAddr>();
/// ```
pub fn router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    Routes::new(registry).router()
}

/// [`Routes::pools_router`] with the defaults: the page and its data, for local requests.
pub fn pools_router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    Routes::new(registry).pools_router()
}

/// [`Routes::serve`] with the defaults: `/metrics` for anyone, and the page and its data for local requests.
///
/// ```
/// use glasspool::{Registry, http};
///
/// let server = http::serve(Registry::global(), "127.0.0.1:0")?;
/// println!("http://{}/pools", server.local_addr());
/// # server.stop();
/// # anyhow::Ok(())
/// ```
///
/// # Errors
///
/// If the address cannot be bound, in which case the error names it, or if the thread does not start.
pub fn serve(registry: &Registry, address: impl ToSocketAddrs) -> io::Result<Server> {
    Routes::new(registry).serve(address)
}

/// The values of `key` in a query, still encoded.
fn parameter<'a>(query: &'a str, key: &str) -> Vec<&'a str> {
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.filter(|&(name, _)| name == key).map(|(_, value)| value).collect()
}

/// `None` unless it decodes to UTF-8.
fn decode(text: &str) -> Option<String> {
    percent_encoding::percent_decode_str(text).decode_utf8().ok().map(Into::into)
}

fn headers(content_type: &'static str) -> [(HeaderName, &'static str); 3] {
    [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")]
}

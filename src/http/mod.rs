//! The metrics and a live page over HTTP: as routes for an axum 0.8 service, or from a server of their own.
//!
//! `/metrics` answers anyone, and the other routes only requests from the same machine. [`Routes`] lets others in.
//!
//! # `/pools.json`
//!
//! It is one object. Timestamps are Unix seconds, and later versions may add keys.
//!
//! | Key | Holds |
//! |---|---|
//! | `time`, `buckets` | When it was read, and all the histograms' bounds |
//! | `process`, `uptime_seconds` | A random `id` that is new at each start, `pid`, `host`, and `start`: when the process first used a pool or a registry |
//! | `executors` | The watched executors: `name`, `kind` (`tokio`, `tokio_blocking` or `executor`), a readable `line`, `workers`, `blocked_workers`, `ping_seconds`, and `findings`, `episodes` and `history` as for a pool |
//! | `allows_changes`, `changes` | Whether changes are allowed, and the latest 32 |
//! | `record` | `null`, or the record's `folder`, `limit_bytes`, `fault` (`since`, `message`) and `notes` |
//! | `earlier` | The latest `episodes` and `changes` of processes that have ended. Such an episode also has `id`, `process`, `pool`, `kind` and `last_seen`. With no `end`, it was still going on then. |
//!
//! `pools` has one element for each pool name, in the order of the names:
//!
//! | Key | Holds |
//! |---|---|
//! | `name` | The name. Pools that share it are added up. |
//! | `config` | The `Config` of the newest of them, or `null` once all are freed |
//! | `is_changeable` | Whether changes are allowed, and just one running pool has the name |
//! | `stats` | `Stats`. Durations end in `_seconds`. A histogram's `buckets` are cumulative, with one more for infinity. `effective_threads` is `null` unless the pool is adaptive. |
//! | `findings` | `code`, `summary`, `evidence`, `culprits`, `stacks`, `advice`, `suggested_threads`, and any `tenants`. Empty when healthy. |
//! | `episodes` | The latest 16 episodes, newest last |
//! | `history` | The latest 5 points, newest last |
//! | `running`, `queued` | The 20 oldest tasks: `name`, `call_site`, `age_seconds`, `thread` |
//! | `events` | The latest 32, newest last: a readable `line`, the first `event`, and `count` and `last_time` for folded repeats |
//! | `incidents` | The latest 8, newest last: `time`, `task`, `reason`, and `config`, `stats`, `running`, `queued`, `events` as they were |
//!
//! An episode has the fields of [`Episode`](crate::Episode), with the durations as `longest_wait_seconds` and
//! `busy_seconds`. Findings come from the monitor. Without it, a pool that looks overloaded is watched for a moment to
//! diagnose it, on a thread for each of up to 32 pools at once.
//!
//! ## History
//!
//! `/pools.json?history=NAME` gives `process` and `history`: up to 600 points, one a second and oldest first. It is empty for a pool that is unused, freed or not monitored. For an executor add `&kind=KIND`. `?earlier=ID` gives the same for an earlier process's episode. An unknown name gets status 404, and an empty, repeated or badly encoded one 400, with the reason as text.
//!
//! | Key | Holds, for the second that ended at `time` |
//! |---|---|
//! | `threads`, `size` | Workers alive, and the most that there could be: the effective size, or else the reachable maximum |
//! | `busy`, `cpu` | Workers in a task and cores used, on average. `cpu` is `null` where the OS does not tell. |
//! | `queued`, `held` | The most tasks seen queued, and seen behind a limit or a key. A queue that overflowed counts as full, however briefly. |
//! | `finished`, `failed` | Runs that ended, and those of them that failed or panicked |
//! | `rejected`, `diverted` | Refused tasks that were returned or dropped, and those that the submitter ran or a handler took |
//! | `dropped` | Tasks that were evicted or expired |
//! | `wait_seconds` | The longest wait for a worker that ended or was going on |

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
/// use glasspool::{Registry, ThreadPool, http};
///
/// # fn get(address: std::net::SocketAddr, path: &str, headers: &str) -> std::io::Result<String> {
/// #     let mut stream = std::net::TcpStream::connect(address)?;
/// #     std::io::Write::write_all(&mut stream, format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())?;
/// #     std::io::read_to_string(stream)
/// # }
/// let _pool = ThreadPool::fixed("images", 2).build()?;
/// let server = http::serve(Registry::global(), "127.0.0.1:0")?;
/// let metrics = get(server.local_addr(), "/metrics", "Host: localhost")?;
/// assert!(metrics.contains(r#"glasspool_max_threads{pool="images"} 2"#));
/// server.stop();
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

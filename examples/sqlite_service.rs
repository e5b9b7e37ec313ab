//! A service to copy: axum on SQLite, with a connection for each worker, that stays useful under overload.
//!
//! ```text
//! cargo run --example sqlite_service --features http,tokio -- notes.db
//! curl -H 'X-Tenant: acme' -d 'buy tea' localhost:3000/notes
//! curl -H 'X-Tenant: acme' localhost:3000/notes/1
//! ```
//!
//! - Tenants share the workers fairly, and one whose queries hang cannot take them all.
//! - A request that cannot be served in time gets a 503 with `Retry-After`, mostly at once.
//! - `/ready` is a readiness probe, `/metrics` is for Prometheus, and `/pools` shows the pool.
//! - SIGTERM or Ctrl-C lets the requests in progress finish. The process ends within five seconds, whatever hangs.

use std::cell::RefCell;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{FromRequestParts, Path};
use axum::http::{StatusCode, header::RETRY_AFTER, request::Parts};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use clap::Parser;
use glasspool::{JoinError, Queue, Registry, ThreadPool, current};
use rusqlite::{Connection, OptionalExtension};
use tokio::sync::oneshot;
use tokio::time::{timeout, timeout_at};

/// How long a client is taken to wait for an answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// At a stop: how long queries get after the last answer, and then again after they have been interrupted.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Parser)]
struct Arguments {
    /// The database. It is made if it does not exist.
    database: PathBuf,
    /// The port to listen on, on loopback.
    #[arg(long, default_value_t = 3000)]
    port: u16,
}

thread_local!(static CONNECTION: RefCell<Option<Connection>> = const { RefCell::new(None) });

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { database, port } = Arguments::parse();
    Connection::open(&database)?.execute_batch(
        "PRAGMA journal_mode = WAL;
         CREATE TABLE IF NOT EXISTS notes (id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, text TEXT NOT NULL)",
    )?;

    let pool = ThreadPool::fixed("sqlite", 4)
        .queue(Queue::Bounded(200))
        .shed_load(true)
        .limit_running_per_tenant(3)
        // The stop below does the waiting, so the process need not wait again as it exits.
        .daemon(true)
        .tokio_handle(tokio::runtime::Handle::current())
        .on_worker_start(move || connect(&database).map(|connection| CONNECTION.set(Some(connection))))
        .on_worker_stop(|| CONNECTION.set(None))
        .build()?;

    let app = Router::new()
        .route("/notes", post(add_note))
        .route("/notes/{id}", get(read_note))
        .route("/ready", get(ready))
        .merge(glasspool::http::router(Registry::global()))
        .with_state(pool.clone())
        // With the peers' addresses, /pools can tell that a request is from this machine.
        .into_make_service_with_connect_info::<SocketAddr>();
    let (listener, signal) = (tokio::net::TcpListener::bind(("127.0.0.1", port)).await?, stop_signal()?);
    println!("listening on http://{}", listener.local_addr()?);
    let (stop, stopped) = oneshot::channel::<()>();
    let server =
        tokio::spawn(axum::serve(listener, app).with_graceful_shutdown(async { _ = stopped.await }).into_future());

    signal.await;
    println!("stopping");
    drop(stop);
    // Each request is answered by its deadline. A client that is still sending by then is cut off.
    _ = timeout(PATIENCE, server).await;
    // The error names the queries that did not end.
    pool.shutdown_gracefully(GRACE).await?;
    println!("stopped after {} queries", pool.stats().completed());
    Ok(())
}

fn connect(database: &std::path::Path) -> rusqlite::Result<Connection> {
    let mut connection = Connection::open(database)?;
    // Wait for the write lock until the task is interrupted: at its deadline, or when its client hangs up.
    connection.busy_handler(Some(|_| current::sleep(Duration::from_millis(2)).is_ok()))?;
    Ok(connection)
}

/// It listens from this call on, so a signal that comes before the first poll is not lost.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// An overloaded replica stays ready: taking it out would only move its load to the others.
async fn ready() -> StatusCode {
    if Registry::global().health().is_stalled() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK }
}

async fn add_note(database: Database, text: String) -> Result<String, Failure> {
    let insert = move |db: &Connection, tenant: &str| {
        db.query_row("INSERT INTO notes (tenant, text) VALUES (?, ?) RETURNING id", (tenant, text), |row| row.get(0))
    };
    let id: i64 = database.query("insert", insert).await?;
    Ok(format!("/notes/{id}\n"))
}

async fn read_note(database: Database, Path(id): Path<i64>) -> Result<String, Failure> {
    let select = move |db: &Connection, tenant: &str| {
        db.query_row("SELECT text FROM notes WHERE tenant = ? AND id = ?", (tenant, id), |row| row.get(0)).optional()
    };
    database.query("select", select).await?.ok_or(Failure::NotFound)
}

/// The pool, as one request may use it.
struct Database {
    pool: ThreadPool,
    tenant: String,
    deadline: Instant,
}

impl FromRequestParts<ThreadPool> for Database {
    type Rejection = (StatusCode, &'static str);

    /// A real service takes the tenant from the client's credentials. One that could choose its own would get a new
    /// share of the workers with each name.
    async fn from_request_parts(request: &mut Parts, pool: &ThreadPool) -> Result<Self, Self::Rejection> {
        let tenant = request.headers.get("x-tenant").and_then(|value| value.to_str().ok());
        let tenant = tenant.ok_or((StatusCode::BAD_REQUEST, "the header X-Tenant is missing or is not ASCII\n"))?;
        Ok(Self { pool: pool.clone(), tenant: tenant.to_owned(), deadline: Instant::now() + PATIENCE })
    }
}

impl Database {
    /// Runs `f` on a worker's connection. The pool counts an error under `name`, and keeps its message.
    ///
    /// It is no `async fn`, so that findings show the caller's line.
    #[track_caller]
    fn query<T: Send + 'static>(
        self,
        name: &'static str,
        f: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T, Failure>> {
        let Self { pool, tenant, deadline } = self;
        let task = pool.task(name).tenant(&tenant).deadline(deadline).fallible();
        let run = move || CONNECTION.with_borrow(|db| f(db.as_ref().expect("the start hook opened it"), &tenant));
        // If the client hangs up, the handle is dropped, which cancels or interrupts the query.
        let handle = task.submit(run).map(|handle| handle.interrupt_on_drop());
        let handle = handle.map_err(|refused| Failure::Busy(refused.retry_after().unwrap_or(PATIENCE)));
        async move {
            // A query that computes does not notice its interrupt, and the client need not wait for it.
            match timeout_at(deadline.into(), handle?).await {
                Ok(Ok(Ok(value))) => Ok(value),
                Ok(Err(JoinError::Expired | JoinError::Drained)) => Err(Failure::Busy(PATIENCE)),
                _ if Instant::now() >= deadline => Err(Failure::TimedOut),
                _ => Err(Failure::Internal),
            }
        }
    }
}

enum Failure {
    /// The query did not run, so the client can safely try again after this time.
    Busy(Duration),
    /// It may yet take effect.
    TimedOut,
    NotFound,
    Internal,
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::Busy(wait) => (StatusCode::SERVICE_UNAVAILABLE, [(RETRY_AFTER, wait.as_secs() + 1)]).into_response(),
            Self::TimedOut => StatusCode::GATEWAY_TIMEOUT.into_response(),
            Self::NotFound => StatusCode::NOT_FOUND.into_response(),
            Self::Internal => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

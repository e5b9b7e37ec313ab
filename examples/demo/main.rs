//! A web service on three pools, with a load of its own to watch.
//!
//! ```sh
//! cargo run --features http --example demo
//! cargo run --features http --example demo -- --scenario self_deadlock
//! ```

mod causes;
mod database;
mod load;
mod log;
mod pools;
mod scenario;
mod service;
mod work;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::Parser;
use glasspool::Registry;
use glasspool::http::Routes;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use pools::Pools;
use scenario::Scenario;

/// How long open requests get to finish, and then each pool.
const GRACE: Duration = Duration::from_secs(10);

/// A web service that compresses, hashes and stores what is posted to it, on pools that you can watch.
#[derive(Parser)]
#[command(name = "demo")]
struct Options {
    /// The address to serve on. Port 0 picks a free one.
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9464")]
    listen: String,
    /// Show the live page to requests that are not from this machine too, as when the demo runs in a container.
    #[arg(long)]
    open: bool,
    /// Keep findings and episodes in this folder, so that they outlive the process.
    #[arg(long, value_name = "FOLDER")]
    record: Option<PathBuf>,
    /// Let the page and `glasspool set` change the pools' settings, with the token that is in GLASSPOOL_TOKEN.
    #[arg(long)]
    allow_changes: bool,
    /// Turn off the built-in load, which goes through calm, surge, saturation and recovery every 24 s.
    #[arg(long)]
    no_load: bool,
    /// Stage a fault in place of the built-in load, for /pools to diagnose.
    #[arg(long, value_name = "CODE")]
    scenario: Option<Scenario>,
    /// For how long the scenarios from `stalled` on are calm first, while the pool learns what is usual.
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    calm: u16,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    let listen = &options.listen;
    let listener = TcpListener::bind(listen).await.with_context(|| format!("cannot listen on {listen}"))?;
    let stop_signal = stop_signal()?;
    service::print_urls(listener.local_addr()?);

    // /metrics then has the service's own metrics beside the pools'.
    glasspool::prometheus::install(Registry::global())?;
    glasspool::watch::tokio("main", &tokio::runtime::Handle::current());
    if let Some(folder) = &options.record {
        Registry::global().record_to(folder)?;
    }
    let pools = Pools::start()?;
    let load = async {
        match options.scenario {
            Some(scenario) => scenario.stage(&pools, Duration::from_secs(options.calm.into())).await,
            None if options.no_load => Ok(()),
            None => load::cycle(&pools).await,
        }
    };
    let (stop_serving, stopped) = oneshot::channel();
    let mut routes = Routes::new(Registry::global());
    if options.allow_changes {
        routes = routes
            .token(std::env::var("GLASSPOOL_TOKEN").context("--allow-changes needs GLASSPOOL_TOKEN")?)
            .allow_changes();
    }
    let app = service::router(pools.clone()).merge(if options.open { routes.open() } else { routes }.router());
    // With the peers' addresses, /pools can tell that a request is from this machine.
    let server = axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>());
    let server = tokio::spawn(server.with_graceful_shutdown(async { _ = stopped.await }).into_future());

    tokio::select! {
        () = stop_signal => println!("draining"),
        Err(error) = load => return Err(error.context("cannot stage the scenario")),
    }
    // The requests first: they still need the pools.
    _ = stop_serving.send(());
    if tokio::time::timeout(GRACE, server).await.is_err() {
        eprintln!("gave up on the requests still open after {GRACE:?}");
    }
    pools.drain(GRACE)
}

/// Listens from now on, so that a signal cannot kill the process between its first line and its first `await`.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}

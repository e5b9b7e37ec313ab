//! The service, with a route for each thing that it does well and for each incident, and its clients.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use glasspool::watch::{self, Watch};
use glasspool::{Registry, ThreadPool};
use sha2::{Digest, Sha256};
use tokio::runtime::{self, Runtime};
use tokio::sync::oneshot;
use tokio::task::{block_in_place, spawn_blocking, yield_now};

pub const HEALTHY: [&str; 8] = ["/hash", "/timer", "/hash", "/steps", "/blocking", "/in-place", "/pool", "/rayon"];
pub const BLOCKING_THREADS: usize = 32;
pub const RAYON_THREADS: usize = 4;
const MS: Duration = Duration::from_millis(1);

pub struct Service {
    pub address: SocketAddr,
    pub registry: Registry,
    pub shared: Arc<Shared>,
    runtime: Runtime,
}

pub struct Shared {
    /// It takes connections, and never answers.
    pub upstream: TcpListener,
    /// A named pipe with no writer, which stands for a file on a disk that hangs.
    pub template: std::path::PathBuf,
    rates: Mutex<u64>,
    rayon: rayon::ThreadPool,
    pool: ThreadPool,
}

type Context = State<Arc<Shared>>;

impl Service {
    pub fn start() -> Result<Self> {
        let registry = Registry::new();
        let shared = Arc::new(Shared {
            upstream: TcpListener::bind("127.0.0.1:0")?,
            template: std::env::temp_dir().join(format!("glasspool-template-{}", std::process::id())),
            rates: Mutex::new(0),
            rayon: rayon::ThreadPoolBuilder::new().num_threads(RAYON_THREADS).build()?,
            pool: ThreadPool::fixed("files", 8).registry(&registry).build()?,
        });
        let router = Router::new()
            .route("/hash", get(async || hash(4)))
            .route("/timer", get(async || tokio::time::sleep(3 * MS).await))
            .route("/steps", get(steps))
            .route("/blocking", get(async || _ = spawn_blocking(|| thread::sleep(10 * MS)).await))
            .route("/in-place", get(async || block_in_place(|| thread::sleep(10 * MS))))
            .route("/pool", get(on_a_pool))
            .route("/rayon", get(async |state: Context| on_rayon(&state, || _ = hash(16)).await))
            .route("/fs", get(async |state: Context| load_template(&state)))
            .route("/http", get(async |state: Context| fetch_rates(&state)))
            .route("/sleep", get(async || back_off(60_000 * MS)))
            .route("/naps", get(async || back_off(10 * MS)))
            .route("/mutex", get(async |state: Context| refresh_rates(&state)))
            .route("/compute", get(async || build_report()))
            .route("/export", get(async |State(state): Context| _ = spawn_blocking(move || export_rows(&state)).await))
            .route(
                "/resize",
                get(async |State(state): Context| on_rayon(&state.clone(), move || resize_image(&state)).await),
            )
            .with_state(shared.clone());
        let mut builder = runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(4).max_blocking_threads(BLOCKING_THREADS).enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))?;
        let address = listener.local_addr()?;
        runtime.spawn(axum::serve(listener, router).into_future());
        Ok(Self { address, registry, shared, runtime })
    }

    pub fn watch_tokio(&self, sample_computing: bool) -> Result<Watch> {
        Ok(watch::builder("main")
            .registry(&self.registry)
            .sample_computing(sample_computing)
            .tokio(self.runtime.handle())?)
    }

    /// Tokio and rayon.
    pub fn watch(&self, sample_computing: bool) -> Result<[Watch; 2]> {
        let shared = self.shared.clone();
        let rayon = watch::builder("rayon").registry(&self.registry).executor(move |ping| shared.rayon.spawn(ping))?;
        Ok([self.watch_tokio(sample_computing)?, rayon])
    }
}

fn hash(kilobytes: usize) -> String {
    Sha256::digest(black_box(vec![7; kilobytes << 10]))[0].to_string()
}

/// Many short polls.
async fn steps() {
    for _ in 0..20 {
        hash(8);
        yield_now().await;
    }
}

async fn on_a_pool(state: Context) {
    if let Ok(task) = state.pool.submit(|| thread::sleep(2 * MS)) {
        _ = task.await;
    }
}

async fn on_rayon(state: &Shared, work: impl FnOnce() + Send + 'static) {
    let (done, result) = oneshot::channel();
    state.rayon.spawn(move || _ = done.send(work()));
    _ = result.await;
}

#[inline(never)]
fn load_template(state: &Shared) -> String {
    std::fs::read_to_string(&state.template).unwrap_or_default()
}

#[inline(never)]
fn fetch_rates(state: &Shared) -> String {
    let url = format!("http://{}/rates", state.upstream.local_addr().unwrap());
    ureq::Agent::config_builder().proxy(None).build().new_agent().get(url).call().is_ok().to_string()
}

#[inline(never)]
fn back_off(time: Duration) {
    thread::sleep(time);
    black_box(());
}

#[inline(never)]
fn refresh_rates(state: &Shared) {
    let mut rates = state.rates.lock().unwrap();
    *rates += fetch_rates(state).len() as u64;
    black_box(());
}

#[inline(never)]
fn build_report() -> String {
    (0..u64::MAX).fold(0, |sum, number| black_box(sum ^ number)).to_string()
}

#[inline(never)]
fn export_rows(state: &Shared) {
    _ = black_box(TcpStream::connect(state.upstream.local_addr().unwrap()).unwrap().read(&mut [0]));
}

#[inline(never)]
fn resize_image(state: &Shared) {
    _ = black_box(TcpStream::connect(state.upstream.local_addr().unwrap()).unwrap().read(&mut [0; 2]));
}

pub fn send(stream: &mut TcpStream, path: &str) -> std::io::Result<()> {
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: service\r\n\r\n").as_bytes())
}

/// Clients that each send a request, wait for the answer, and pause.
pub struct Load {
    state: Arc<(AtomicBool, AtomicU64)>,
    clients: Vec<JoinHandle<()>>,
}

impl Load {
    pub fn start(service: &Service, paths: &'static [&str], clients: usize, pause: Duration) -> Self {
        let state = Arc::new((AtomicBool::new(true), AtomicU64::new(0)));
        let client = |number| {
            let (state, mut stream) = (state.clone(), BufReader::new(TcpStream::connect(service.address).unwrap()));
            let run = move || {
                for path in paths.iter().cycle().skip(number).take_while(|_| state.0.load(Relaxed)) {
                    send(stream.get_mut(), path).unwrap();
                    read_answer(&mut stream);
                    state.1.fetch_add(1, Relaxed);
                    thread::sleep(pause);
                }
            };
            thread::Builder::new().name("client".into()).spawn(run).unwrap()
        };
        Self { clients: (0..clients).map(client).collect(), state }
    }

    pub fn answered(&self) -> u64 {
        self.state.1.load(Relaxed)
    }

    pub fn stop(mut self) -> u64 {
        self.state.0.store(false, Relaxed);
        self.clients.drain(..).for_each(|client| client.join().unwrap());
        self.answered()
    }
}

fn read_answer(stream: &mut BufReader<TcpStream>) {
    let head = stream.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).fold(0, usize::max);
    stream.read_exact(&mut vec![0; length]).unwrap();
}

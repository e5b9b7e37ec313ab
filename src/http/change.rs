//! `PATCH /pools/NAME/config`.

mod patch;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::body::{HttpBody, to_bytes};
use axum::extract::{ConnectInfo, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use mediatype::MediaType;
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::patch::{Patch, differences};
use super::access::Access;
use super::renderer::Renderer;
use super::report::Reporter;
use super::{PLAIN_TEXT, Refusal, decode, headers, parameter};
use crate::Registry;
use crate::engine::{Engine, reconfigure::reconfigure_noting, snapshot};
use crate::record::model::{self, Change, ChangedSetting};
use crate::record::this_process;

/// Room for every setting, with all the task limits that a pool can have.
const BODY_LIMIT: usize = 16 << 10;
const FORWARDED_FOR_KEPT: usize = 128;
/// A client that has given up cannot always be told from one that waits, so none waits long for its turn.
const TURN_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Changer {
    registry: Registry,
    access: Access,
    reporter: Reporter,
    /// A change runs the pool's observers and thread factory, which may block, so it has a thread to itself.
    thread: Option<Renderer>,
    /// One is queued at a time, so that none is left to be made long after it was asked for.
    turn: Arc<Mutex<()>>,
}

impl Changer {
    pub(super) fn new(registry: &Registry, access: &Access, reporter: Reporter) -> Self {
        let thread = access.token_for_changes().is_ok().then(|| Renderer::start("glasspool-change"));
        Self { registry: registry.clone(), access: access.clone(), reporter, thread, turn: Arc::default() }
    }

    pub(super) async fn answer(self, request: Request) -> Response {
        if let Err(denied) = self.access.check_change(&request) {
            return denied.into_response();
        }
        match self.change(request).await {
            Ok(json) => (headers("application/json"), json).into_response(),
            Err((status, why)) => (status, headers(PLAIN_TEXT), format!("{}\n", why.trim_end())).into_response(),
        }
    }

    async fn change(self, request: Request) -> Result<Vec<u8>, Refusal> {
        let mut change = describe(&request)?;
        let patch = Patch::parse(&body(request).await?).map_err(|why| (StatusCode::BAD_REQUEST, why))?;
        let turn = match self.turn.clone().try_lock_owned() {
            Ok(turn) => turn,
            Err(_) => timeout(TURN_WITHIN, self.turn.lock_owned()).await.map_err(|_| {
                let why = "nothing changed: an earlier change still waits for its pool's observer or thread factory";
                (StatusCode::SERVICE_UNAVAILABLE, why.to_owned())
            })?,
        };
        let apply = move || {
            let _turn = turn;
            change.time = model::time(SystemTime::now());
            apply(&patch, &*only_pool(&self.registry, &change.pool)?, |settings| {
                change.settings = settings;
                self.registry.board().add_change(change.clone());
                self.reporter.expire();
            })?;
            Ok(serde_json::to_vec(&change).expect("every key is a string"))
        };
        self.thread.expect("changes are allowed").run(apply).await?
    }
}

/// Which pool is to change, and who asks.
fn describe(request: &Request) -> Result<Change, Refusal> {
    let process = this_process().process;
    if parameter(request.uri().query().unwrap_or_default(), "process").iter().any(|&id| id != process.id) {
        let why =
            "the change was meant for another process: the service has restarted, or another replica has answered";
        return Err((StatusCode::CONFLICT, why.into()));
    }
    let pool = request.uri().path().rsplit('/').nth(1).and_then(decode);
    let pool = pool.ok_or((StatusCode::BAD_REQUEST, "the pool's name is not percent-encoded UTF-8".into()))?;
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|ConnectInfo(peer)| peer.to_string());
    let forwarded = ["x-forwarded-for", "forwarded", "x-real-ip"].into_iter().find_map(|it| request.headers().get(it));
    let forwarded_for =
        forwarded.map(|it| String::from_utf8_lossy(it.as_bytes()).chars().take(FORWARDED_FOR_KEPT).collect());
    Ok(Change { process, pool, peer, forwarded_for, ..Change::default() })
}

async fn body(request: Request) -> Result<axum::body::Bytes, Refusal> {
    let kind = request.headers().get(CONTENT_TYPE).and_then(|kind| MediaType::parse(kind.to_str().ok()?).ok());
    let is_json = |kind: MediaType| kind.ty == "application" && kind.suffix.unwrap_or(kind.subty) == "json";
    if !kind.is_some_and(is_json) {
        return Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the settings with `Content-Type: application/json`".into(),
        ));
    }
    let too_large =
        || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body must arrive whole, in {BODY_LIMIT} bytes at most"));
    if request.body().size_hint().lower() > BODY_LIMIT as u64 {
        return Err(too_large());
    }
    to_bytes(request.into_body(), BODY_LIMIT).await.map_err(|_| too_large())
}

/// Two pools could not be changed as one: either might refuse, and each has old values of its own.
fn only_pool(registry: &Registry, name: &str) -> Result<Arc<Engine>, Refusal> {
    let group = registry.group(name).ok_or_else(|| (StatusCode::NOT_FOUND, format!("no pool is named {name:?}")))?;
    match Vec::from_iter(group.running())[..] {
        [pool] => Ok(pool.clone()),
        [] => Err((StatusCode::CONFLICT, format!("the pool {name:?} is shut down"))),
        ref all => {
            let why = format!(
                "{} running pools are named {name:?}: only one with a name of its own can be changed",
                all.len()
            );
            Err((StatusCode::CONFLICT, why))
        }
    }
}

/// `note` hears what has changed as it comes into force, since an observer may keep this from ever returning.
fn apply(patch: &Patch, pool: &Engine, note: impl FnOnce(Vec<ChangedSetting>)) -> Result<(), Refusal> {
    let is_scheduled = snapshot::stats(pool).scheduled.is_some();
    let mut outcome = Ok(());
    let result = reconfigure_noting(
        pool,
        |config| outcome = patch.applied_to(config, is_scheduled).map(|new| *config = new),
        |old, new| note(differences(old, new)),
    );
    let result = result.map_err(|error| if is_scheduled { error.for_scheduled_pool() } else { error }.to_string());
    result.and(outcome).map_err(|why| (StatusCode::UNPROCESSABLE_ENTITY, why))
}

//! One rendering for all the requests that are waiting for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::StatusCode;
use tokio::sync::Mutex;

/// A page that is rendered off the runtime's threads, one rendering at a time.
///
/// Requests queue on a fair lock. Each takes the latest rendering if that began late enough for it, and otherwise makes
/// the next, which is late enough for everyone in the queue. So no request waits for more than two.
#[derive(Clone)]
pub(super) struct SharedPage {
    /// How long before a request its rendering may have begun.
    max_age: Duration,
    render: Arc<dyn Fn() -> Vec<u8> + Send + Sync>,
    latest: Arc<Mutex<Option<Rendering>>>,
}

struct Rendering {
    began: Instant,
    body: Bytes,
}

impl SharedPage {
    pub(super) fn new(max_age: Duration, render: impl Fn() -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self { max_age, render: Arc::new(render), latest: Arc::default() }
    }

    pub(super) async fn get(self) -> Result<Bytes, (StatusCode, String)> {
        let asked = Instant::now();
        let mut latest = self.latest.lock_owned().await;
        if let Some(rendering) = latest.as_ref().filter(|rendering| rendering.began + self.max_age > asked) {
            return Ok(rendering.body.clone());
        }
        // The lock goes with the work, so that a client who hangs up lets no second rendering start beside it.
        let render = move || {
            let began = Instant::now();
            let body = (self.render)().into_boxed_slice().into();
            latest.insert(Rendering { began, body }).body.clone()
        };
        let explain = |error| (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot read the pools: {error}\n"));
        tokio::task::spawn_blocking(render).await.map_err(explain)
    }
}

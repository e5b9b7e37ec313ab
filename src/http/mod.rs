//! The metrics over HTTP: as routes for an axum 0.8 service, or from a server of their own.
//!
//! **The routes have no authentication.** Serve them on a private address, or put a layer in front.

mod server;
mod shared;

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
pub use server::{Server, serve};
use std::time::Duration;

use self::shared::SharedPage;
use crate::{Registry, prometheus};

/// All the routes, to merge into a service or to nest under a prefix.
///
/// ```
/// use axum::{Router, routing::get};
/// use glasspool::{Registry, http};
///
/// let app: Router = Router::new().route("/", get(async || "hello")).merge(http::router(Registry::global()));
/// ```
pub fn router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    metrics_router(registry)
}

/// `/metrics` alone. Its numbers are never older than the request.
pub fn metrics_router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    let registry = registry.clone();
    let page = SharedPage::new(Duration::ZERO, move || prometheus::render(&registry).into_bytes());
    Router::new().route("/metrics", get(async move || typed(prometheus::CONTENT_TYPE, page.get().await)))
}

fn typed(content_type: &'static str, body: Result<impl IntoResponse, impl IntoResponse>) -> Response {
    let headers = [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    body.map(|body| (headers, body)).into_response()
}

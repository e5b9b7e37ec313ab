//! The metrics and a live page over HTTP: as routes for an axum 0.8 service, or from a server of their own.
//!
//! **The routes have no authentication.** Serve them on a private address, or put a layer in front.

mod history;
mod page;
mod report;
mod scrape;
mod server;
mod shared;

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::get;

use self::history::Histories;
use self::scrape::Form;
pub use self::server::{Server, serve};
use self::shared::SharedPage;
use crate::Registry;

/// Each open page polls, and a report costs more than a scrape.
const REPORT_MAX_AGE: Duration = Duration::from_millis(250);

/// `/metrics`, `/pools` and `/pools.json`, to merge into a service or to nest under a prefix.
///
/// ```
/// use axum::{Router, routing::get};
/// use glasspool::{Registry, http};
///
/// let app: Router = Router::new().route("/", get(async || "hello")).merge(http::router(Registry::global()));
/// ```
pub fn router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    metrics_router(registry).merge(pools_router(registry))
}

/// `/metrics` alone. Its numbers are never older than the request.
///
/// It answers in OpenMetrics if `Accept` prefers that, and otherwise in Prometheus's text format. It compresses with
/// gzip if `Accept-Encoding` asks for that.
pub fn metrics_router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    let registry = registry.clone();
    let page = SharedPage::new(Duration::ZERO, move |form: Form| form.render(&registry));
    let scrape = async move |request: HeaderMap| {
        let form = Form::wanted_by(&request);
        page.get(form).await.map(|body| (headers(form.content_type()), form.negotiated_headers(&request), body))
    };
    Router::new().route("/metrics", get(scrape))
}

/// The live page `/pools`, and its data `/pools.json`, which may be up to 250 ms older than the request.
///
/// `/pools.json?history=NAME` gives the last ten minutes of one pool.
pub fn pools_router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    let (histories, registry) = (Histories::new(registry), registry.clone());
    let report = SharedPage::new(REPORT_MAX_AGE, move |()| report::json(&registry));
    let data = async move |uri: Uri| {
        let body = match history::wanted_by(uri.query().unwrap_or_default())? {
            Some(name) => Body::from(histories.json(name).await?),
            None => report.get(()).await?,
        };
        Ok::<_, (StatusCode, String)>((headers("application/json"), body))
    };
    let page = get(async || (headers("text/html; charset=utf-8"), page::html()));
    Router::new().route("/pools", page.clone()).route("/pools/", page).route("/pools.json", get(data))
}

fn headers(content_type: &'static str) -> [(HeaderName, &'static str); 3] {
    [(CONTENT_TYPE, content_type), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")]
}

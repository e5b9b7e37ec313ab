//! The routes, and the settings that they are built from.

use std::io;
use std::net::ToSocketAddrs;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, Uri};
use axum::middleware::{self, Next};
use axum::routing::{get, patch};

use super::access::{Access, Denied, Token};
use super::change::Changer;
use super::history::{self, Histories};
use super::renderer::Renderer;
use super::report::Reporter;
use super::scrape::Form;
use super::server::Server;
use super::shared::SharedPage;
use super::{PLAIN_TEXT, Refusal, headers, page};
use crate::Registry;

/// `/metrics`, `/pools`, `/pools.json` and `/pools.txt`, and who may use them.
///
/// `/metrics` answers anyone. The others show failures' messages and source paths, so by default they answer only a
/// *local* request: one from a loopback address, with no header of a proxy, and with no `Host` or a loopback one. An
/// axum service knows the address only if it is served with [`Router::into_make_service_with_connect_info`].
///
/// ```
/// use axum::Router;
/// use glasspool::{Registry, http::Routes};
///
/// # let secret = "correct horse";
/// let app: Router = Router::new().nest("/internal", Routes::new(Registry::global()).token(secret).router());
/// ```
///
/// # Many and slow clients
///
/// The routes render on threads of their own, so they answer even when the host's blocking pool is full. All the
/// requests that are waiting for the same form of a page share its next rendering, and no pool's lock is held while a
/// client is written to. A route keeps 32 MiB, or 4 pages if that is more, for clients that have not finished reading.
/// Past that the oldest page is dropped, and its readers see a body shorter than its `Content-Length`.
#[derive(Clone, Debug)]
#[must_use = "nothing is served until `router` or `serve` is called"]
pub struct Routes {
    registry: Registry,
    access: Access,
}

impl Routes {
    /// The routes for the pools in `registry`.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), access: Access::default() }
    }

    /// Also lets in a request that has `token`, as a Bearer token or as the password of Basic, which a browser asks
    /// for. Use TLS on a network that you do not trust.
    ///
    /// White space around the token is ignored. An empty one is refused: [`serve`](Self::serve) fails, and a router's
    /// guarded routes answer every request with status 403 and that reason.
    ///
    /// It is compared in constant time. Basic takes any user name. A request that is not let in gets status 401.
    ///
    /// ```
    /// use glasspool::{Registry, http::Routes};
    ///
    /// # fn get(address: std::net::SocketAddr, path: &str, headers: &str) -> std::io::Result<String> {
    /// #     let mut stream = std::net::TcpStream::connect(address)?;
    /// #     std::io::Write::write_all(&mut stream, format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes())?;
    /// #     std::io::read_to_string(stream)
    /// # }
    /// let server = Routes::new(Registry::global()).token("secret").serve("127.0.0.1:0")?;
    /// let status = |headers| get(server.local_addr(), "/pools.txt", headers).map(|answer| answer[9..12].to_owned());
    /// assert_eq!(status("Host: shop.example")?, "401");
    /// assert_eq!(status("Host: shop.example\r\nAuthorization: Bearer secret")?, "200");
    /// # server.stop();
    /// # anyhow::Ok(())
    /// ```
    pub fn token(mut self, token: impl AsRef<str>) -> Self {
        self.access.token = Some(Token::new(token.as_ref()));
        self
    }

    /// Lets every request in, with or without the token, for a service that guards the routes itself.
    pub fn open(mut self) -> Self {
        self.access.is_open = true;
        self
    }

    /// Lets `PATCH /pools/NAME/config` change a pool's settings, and with it the live page and `glasspool set`.
    ///
    /// Such a request always needs the [token](Self::token), even if it is local or the routes are [open](Self::open).
    /// Without a token [`serve`](Self::serve) fails, and a router answers each change with status 403 and that reason.
    ///
    /// ```
    /// use glasspool::{Registry, http::Routes};
    ///
    /// let routes = Routes::new(Registry::global()).allow_changes();
    /// assert!(routes.serve("127.0.0.1:0").is_err());
    /// routes.token("secret").serve("127.0.0.1:0")?.stop();
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # The request and its answer
    ///
    /// The body is a JSON object with up to 16 KiB of [settings](crate::Config), and all of them change or none. The
    /// rest stay, as do other tasks' limits. On a scheduled pool either size sets both.
    ///
    /// The answer is the change: `time`, `process`, `pool`, `peer`, `forwarded_for`, and `settings` with the `key`,
    /// `old` and `new` of each that differs. The old values undo it, but for a custom rejection handler, which only
    /// code can set.
    ///
    /// | Status | Why nothing changed |
    /// |---|---|
    /// | 401 | No token, or a wrong one. A change needs it even if it is local or the routes are open. |
    /// | 403 | Changes are not allowed. Or a browser sent it for another site, as told by `Sec-Fetch-Site`, or else by an `Origin` that is not the `Host`. |
    /// | 400, 413, 415, 422 | The body is wrong, too large or not marked as JSON, or the settings do not fit the pool |
    /// | 404, 409 | No pool has the name, it is shut down, or several running pools share it. Or `?process=ID` names another process. |
    /// | 503 | An earlier change, which is in force and recorded, has kept this one waiting for a second: an observer or thread factory blocks |
    pub fn allow_changes(mut self) -> Self {
        self.access.allows_changes = true;
        self
    }

    /// The routes, to merge into an axum 0.8 service or to nest under a prefix.
    ///
    /// This starts two threads that render the pages, and one for changes if those are allowed. They end when the router
    /// is dropped.
    ///
    /// See [`Routes`] for an example.
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        metrics_router(&self.registry).merge(self.pools_router())
    }

    /// The routes without `/metrics`, for a service that has its own.
    ///
    /// `/pools.json` may be up to 250 ms older than the request. With `?history=NAME` it gives the last ten minutes of
    /// one pool.
    pub fn pools_router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let Self { registry, access } = self.clone();
        let renderer = Renderer::start("glasspool-report");
        let histories = Histories::new(&registry, renderer.clone());
        let reporter = Reporter::new(&registry, renderer, access.token_for_changes().is_ok());
        let changer = Changer::new(&registry, &access, reporter.clone());
        let text = reporter.clone();
        let text = async move || text.text().await.map(|body| (headers(PLAIN_TEXT), body));
        let data = async move |uri: Uri| {
            let body = match history::wanted_by(uri.query().unwrap_or_default())? {
                Some(wanted) => Body::from(histories.json(wanted).await?),
                None => reporter.json().await?,
            };
            Ok::<_, Refusal>((headers("application/json"), body))
        };
        let page = get(async || (headers("text/html; charset=utf-8"), page::html()));
        let guard = move |request: Request, next: Next| {
            let allowed = access.check(&request);
            async move {
                allowed?;
                Ok::<_, Denied>(next.run(request).await)
            }
        };
        let routes = Router::new().route("/pools", page.clone()).route("/pools/", page).route("/pools.json", get(data));
        let routes = routes.route("/pools.txt", get(text)).route_layer(middleware::from_fn(guard));
        // It has a stricter guard of its own.
        routes.route("/pools/{name}/config", patch(async move |request: Request| changer.answer(request).await))
    }

    /// Serves the routes from a thread of its own. It needs no runtime, and may be called inside one.
    ///
    /// A connection carries one request and is closed after 30 s. The server keeps 16 connections at most, and on
    /// Linux no more than a quarter of the descriptors that the process has free. Further clients wait their turn, and
    /// idle ones are closed to make room, so they can neither lock others out nor use up the host's descriptors.
    ///
    /// Idle connections are closed, the longest idle first, once half of them have been idle for 0.5 s. A request with
    /// over 32 KiB of headers gets status 431.
    ///
    /// See [`token`](Self::token) for an example.
    ///
    /// # Errors
    ///
    /// If the token is empty, if changes are allowed without one, if the address cannot be bound, in which case the
    /// error names it, or if the thread does not start.
    pub fn serve(&self, address: impl ToSocketAddrs) -> io::Result<Server> {
        self.access.validate().map_err(|mistake| io::Error::new(io::ErrorKind::InvalidInput, mistake))?;
        Server::listen(self.router(), address)
    }
}

/// `/metrics` alone, which answers anyone. Its numbers are never older than the request.
///
/// It answers in OpenMetrics if `Accept` prefers that, and otherwise in Prometheus's text format. It compresses with
/// gzip if `Accept-Encoding` asks for that. After [`install`](crate::prometheus::install) it has the service's own
/// metrics too, and is always in the text format.
///
/// It honours `q` values, and never refuses a request for what it accepts. OpenMetrics must be asked for as
/// `application/openmetrics-text`, with version 1.0.0 or none. The text format is version 0.0.4.
pub fn metrics_router<S: Clone + Send + Sync + 'static>(registry: &Registry) -> Router<S> {
    // A report can take a second, so scrapes do not share its thread.
    let renderer = Renderer::start("glasspool-scrape");
    let (registry, rendered) = (registry.clone(), registry.clone());
    let page = SharedPage::new(renderer, Duration::ZERO, move |form: Form| form.render(&rendered));
    let scrape = async move |request: HeaderMap| {
        let form = Form::wanted_by(&request, &registry);
        page.get(form).await.map(|body| (headers(form.content_type()), form.negotiated_headers(&request), body))
    };
    Router::new().route("/metrics", get(scrape))
}

//! Who may read the routes that show free text: messages, source paths, peers and stacks. And who may change
//! settings.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use subtle::ConstantTimeEq;

/// By default, local requests alone are let in.
#[derive(Clone, Debug, Default)]
pub(super) struct Access {
    pub(super) token: Option<Result<Token, Mistake>>,
    pub(super) is_open: bool,
    pub(super) allows_changes: bool,
}

impl Access {
    pub(super) fn check(&self, request: &Request) -> Result<(), Denied> {
        match (&self.token, check_local(request)) {
            (Some(Err(empty)), _) => Err(Denied::Misconfigured(*empty)),
            (_, Ok(())) => Ok(()),
            _ if self.is_open => Ok(()),
            (Some(Ok(token)), _) if token.is_offered_by(request) => Ok(()),
            (Some(Ok(_)), _) => Err(Denied::NeedsToken),
            (None, Err(why)) => Err(Denied::NotLocal(why)),
        }
    }

    /// Being local is not enough: any program on the machine is, and so is a request that one can be tricked into.
    pub(super) fn check_change(&self, request: &Request) -> Result<(), Denied> {
        let token = self.token_for_changes()?;
        if is_from_another_site(request) {
            return Err(Denied::OtherSite);
        }
        token.is_offered_by(request).then_some(()).ok_or(Denied::ChangeNeedsToken)
    }

    pub(super) fn token_for_changes(&self) -> Result<&Token, Denied> {
        self.validate().map_err(Denied::Misconfigured)?;
        self.token.iter().flatten().find(|_| self.allows_changes).ok_or(Denied::ReadOnly)
    }

    pub(super) fn validate(&self) -> Result<(), Mistake> {
        match self.token {
            Some(Err(mistake)) => Err(mistake),
            None if self.allows_changes => Err(Mistake::ChangesWithoutToken),
            _ => Ok(()),
        }
    }
}

/// A browser sends the Basic credentials that it holds whichever site asks it to. It first asks the server's leave for a
/// `PATCH`, but a host's CORS layer may give that to anyone.
fn is_from_another_site(request: &Request) -> bool {
    let header = |name: &str| request.headers().get(name).map(HeaderValue::as_bytes);
    // No page can set this header, and it stays right behind a proxy that rewrites `Host`.
    if let Some(site) = header("sec-fetch-site") {
        return site != b"same-origin";
    }
    // Browsers leave that one out over plain HTTP, but for loopback.
    let Some(origin) = header(ORIGIN.as_str()) else { return false };
    let origin = origin.strip_prefix(b"http://").or(origin.strip_prefix(b"https://"));
    let hosts = [header(HOST.as_str()), request.uri().authority().map(|it| it.as_str().as_bytes())];
    !hosts.into_iter().flatten().any(|host| origin.is_some_and(|origin| origin.eq_ignore_ascii_case(host)))
}

/// Never empty.
#[derive(Clone)]
pub(super) struct Token(Arc<[u8]>);

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Mistake {
    #[error(
        "the token given to `glasspool::http::Routes::token` is empty: check the variable or file that it comes from"
    )]
    EmptyToken,
    #[error("`glasspool::http::Routes::allow_changes` needs a token: add `.token(secret)`")]
    ChangesWithoutToken,
}

impl Token {
    /// A token read from a file usually ends in a newline, which no header could carry.
    pub(super) fn new(text: &str) -> Result<Self, Mistake> {
        match text.as_bytes().trim_ascii() {
            [] => Err(Mistake::EmptyToken),
            token => Ok(Self(token.into())),
        }
    }

    fn is_offered_by(&self, request: &Request) -> bool {
        request.headers().get(AUTHORIZATION).and_then(secret_in).is_some_and(|offer| self.matches(offer.trim_ascii()))
    }

    /// The work depends only on the offer's length, so its time tells neither the token's bytes nor its length.
    fn matches(&self, offer: &[u8]) -> bool {
        let pairs = offer.iter().zip(self.0.iter().cycle());
        pairs.fold(offer.len().ct_eq(&self.0.len()), |same, (a, b)| same & a.ct_eq(b)).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Token").finish_non_exhaustive()
    }
}

/// A Bearer token, or the password of Basic credentials.
fn secret_in(authorization: &HeaderValue) -> Option<Vec<u8>> {
    let (scheme, credentials) = std::str::from_utf8(authorization.as_bytes()).ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(credentials.into());
    }
    let pair = STANDARD.decode(credentials.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    pair.splitn(2, |&byte| byte == b':').nth(1).map(Vec::from)
}

#[derive(Debug, thiserror::Error)]
pub(super) enum NotLocal {
    #[error(
        "the service does not pass on the peer's address. For local requests, serve it as \
         `app.into_make_service_with_connect_info::<SocketAddr>()`"
    )]
    UnknownPeer,
    #[error("it comes from another address")]
    RemotePeer,
    #[error("it has come through a proxy")]
    Forwarded,
    #[error("its Host is not localhost or a loopback address")]
    ForeignHost,
}

/// A loopback peer is not enough. It may be a proxy, or a browser on a site whose name now resolves to loopback.
fn check_local(request: &Request) -> Result<(), NotLocal> {
    let ConnectInfo(peer) = request.extensions().get::<ConnectInfo<SocketAddr>>().ok_or(NotLocal::UnknownPeer)?;
    let hosts = request.headers().get_all(HOST).iter().map(|host| Authority::try_from(host.as_bytes()).ok());
    // HTTP/2 has the host in the URI.
    let mut hosts = hosts.chain(request.uri().authority().cloned().map(Some));
    if !is_loopback(peer.ip()) {
        Err(NotLocal::RemotePeer)
    } else if request.headers().keys().any(is_set_by_proxies) {
        Err(NotLocal::Forwarded)
    } else if !hosts.all(|host| host.is_some_and(|host| names_loopback(host.host()))) {
        Err(NotLocal::ForeignHost)
    } else {
        Ok(())
    }
}

/// A socket that listens on both families reports IPv4 peers as `::ffff:127.0.0.1`.
fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

fn names_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost") || host.trim_matches(['[', ']']).parse().is_ok_and(is_loopback)
}

/// By their words, to cover each vendor's own: `X-Forwarded-For`, `X-Real-IP`, `CF-Connecting-IP`, `X-Envoy-Internal`.
fn is_set_by_proxies(header: &HeaderName) -> bool {
    header.as_str().split(['-', '_']).any(|word| matches!(word, "forwarded" | "via" | "ip" | "clientip" | "envoy"))
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Denied {
    #[error(transparent)]
    Misconfigured(Mistake),
    #[error(
        "This route needs the token that was given to `glasspool::http::Routes::token`. Send it as \
         `Authorization: Bearer TOKEN`, or as the password with any user name."
    )]
    NeedsToken,
    #[error(
        "This route answers only local requests, and this one is not known to be local: {0}.\n\
         To let others in, use one of these in place of `http::router` or `http::serve`:\n\n    \
         glasspool::http::Routes::new(registry).token(secret).router()\n    \
         glasspool::http::Routes::new(registry).open().router()    // if the service guards the routes itself"
    )]
    NotLocal(NotLocal),
    #[error("This service does not allow changes. `Routes::new(registry).token(secret).allow_changes()` would.")]
    ReadOnly,
    #[error(
        "A change needs the service's token, even from the same machine. Send it as `Authorization: Bearer TOKEN`."
    )]
    ChangeNeedsToken,
    #[error(
        "A change must come from the service's own page, and this one comes from another site. Over plain HTTP, a \
         proxy must pass Host on for that to be told."
    )]
    OtherSite,
}

impl IntoResponse for Denied {
    fn into_response(self) -> Response {
        let body = (super::headers(super::PLAIN_TEXT), format!("{self}\n"));
        match self {
            // Only this status makes a browser ask for a password.
            Self::NeedsToken => {
                let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="glasspool", charset="UTF-8""#)];
                (StatusCode::UNAUTHORIZED, challenge, body).into_response()
            }
            // The live page asks for the token itself.
            Self::ChangeNeedsToken => {
                (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, r#"Bearer realm="glasspool""#)], body).into_response()
            }
            Self::Misconfigured(_) | Self::NotLocal(_) | Self::ReadOnly | Self::OtherSite => {
                (StatusCode::FORBIDDEN, body).into_response()
            }
        }
    }
}

//! Requests to a service, and what to tell the user when one fails.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use ureq::Agent;
use ureq::http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use ureq::http::{HeaderValue, Method, Request, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};

use super::address::Address;

const TOKEN: &str = "GLASSPOOL_TOKEN";
const LONGEST_ANSWER: u64 = 64 << 20;
const REASON_SHOWN: usize = 600;

pub(super) struct Client {
    timeout: Duration,
    authorization: Option<HeaderValue>,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("did not answer in time ({0:?})")]
    TimedOut(Duration),
    /// The request may have arrived, and its answer has not.
    #[error("{0}")]
    CutOff(String),
    #[error("{0}")]
    Other(String),
}

impl Client {
    pub(super) fn new(timeout: Duration) -> Result<Self, String> {
        let token = std::env::var_os(TOKEN).unwrap_or_default();
        let token = Some(token.as_encoded_bytes().trim_ascii()).filter(|token| !token.is_empty());
        let authorization = token.map(|token| HeaderValue::from_bytes(&[b"Bearer ", token].concat())).transpose();
        Ok(Self {
            timeout,
            authorization: authorization.map_err(|_| format!("{TOKEN} has a control character in it"))?,
        })
    }

    pub(super) fn get(&self, address: &Address, path: &str) -> Result<Value, Failure> {
        self.send(Method::GET, address, path, None)
    }

    pub(super) fn patch(&self, address: &Address, path: &str, json: &[u8]) -> Result<Value, Failure> {
        self.send(Method::PATCH, address, path, Some(json))
    }

    fn agent(&self) -> Agent {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        #[allow(
            deprecated,
            reason = "it lacks post-quantum algorithms, but AWS-LC is far more C for `cargo install` to build"
        )]
        let tls = tls.unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = Agent::config_builder().tls_config(tls.build()).timeout_global(Some(self.timeout));
        // The token goes only where the user said, so not to a proxy that the environment names for other traffic.
        let config = config.max_redirects(0).proxy(None);
        config.http_status_as_error(false).build().into()
    }

    fn send(&self, method: Method, address: &Address, path: &str, json: Option<&[u8]>) -> Result<Value, Failure> {
        let mut request = Request::builder().method(method).uri(format!("{address}{path}"));
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let exchange = || {
            let mut response = match json {
                Some(json) => self.agent().run(request.header(CONTENT_TYPE, "application/json").body(json)?),
                None => self.agent().run(request.body(())?),
            }?;
            let body = response.body_mut().with_config().limit(LONGEST_ANSWER).read_to_vec()?;
            Ok((response, body))
        };
        let (response, body) = exchange().map_err(|error| match error {
            ureq::Error::Timeout(_) => Failure::TimedOut(self.timeout),
            ureq::Error::Io(error) if is_cut_off(error.kind()) => Failure::CutOff(format!("hung up: {error}")),
            ureq::Error::Io(error) => Failure::Other(format!("cannot be reached: {error}; no proxy is used")),
            ureq::Error::Protocol(error) => Failure::CutOff(format!("cannot be read: {error}")),
            error => Failure::Other(format!("cannot be read: {error}")),
        })?;
        let (status, location) = (response.status(), response.headers().get(LOCATION));
        let is_text = response.body().mime_type() == Some("text/plain") && !body.is_empty();
        // A gateway gives these for a service that it has sent the request to.
        let is_unanswered = matches!(status, StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT);
        let failure = if is_unanswered { Failure::CutOff } else { Failure::Other };
        Err(failure(match status {
            StatusCode::OK => match serde_json::from_slice(&body) {
                Ok(json) => return Ok(json),
                Err(_) => format!("answered {path} with something other than JSON, such as a login page"),
            },
            StatusCode::UNAUTHORIZED if self.authorization.is_some() => format!("refused the token in {TOKEN}"),
            StatusCode::UNAUTHORIZED => format!("needs a token: put it in {TOKEN}"),
            _ if location.is_some() => {
                format!("redirects to {}", String::from_utf8_lossy(location.map_or(&[], HeaderValue::as_bytes)))
            }
            _ if is_text => {
                let reason = String::from_iter(String::from_utf8_lossy(&body).chars().take(REASON_SHOWN));
                format!("answered {status}: {}", Vec::from_iter(reason.split_whitespace()).join(" "))
            }
            StatusCode::NOT_FOUND => format!("has no {path}: give the URL of its live page, with any prefix"),
            _ => format!("answered {status}"),
        }))
    }
}

fn is_cut_off(kind: ErrorKind) -> bool {
    use ErrorKind::*;
    matches!(kind, ConnectionReset | ConnectionAborted | BrokenPipe | UnexpectedEof)
}

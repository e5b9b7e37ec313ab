//! Requests to a server that the test has started.

use std::net::SocketAddr;

use ureq::Agent;
use ureq::http::Response;

use crate::support::GUARD;

pub const ANY_PORT: &str = "127.0.0.1:0";

pub fn agent() -> Agent {
    Agent::config_builder().proxy(None).http_status_as_error(false).timeout_global(Some(GUARD)).build().into()
}

pub fn get(address: SocketAddr, path: &str) -> Response<String> {
    let response = agent().get(format!("http://{address}{path}")).call().unwrap();
    response.map(|mut body| body.read_to_string().unwrap())
}

//! `/metrics`.

use glasspool::{Registry, ThreadPool, http, prometheus};

use crate::client::{ANY_PORT, get};

#[test]
fn it_is_the_rendered_text_with_the_formats_versioned_content_type() {
    let registry = Registry::new();
    let _pool = ThreadPool::single("mail").registry(&registry).build().unwrap();
    let server = http::serve(&registry, ANY_PORT).unwrap();

    let response = get(server.local_addr(), "/metrics");
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
    assert_eq!(*response.body(), prometheus::render(&registry));
    server.stop();
}

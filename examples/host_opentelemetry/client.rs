//! An HTTP client for the OTLP exporter. With its default features it brings one, which takes longer to build.

use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};

#[derive(Debug)]
pub struct Client(pub ureq::Agent);

#[async_trait::async_trait]
impl HttpClient for Client {
    /// Blocks, which is safe on the thread that the SDK's periodic reader has to itself.
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}

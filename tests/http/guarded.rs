use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::{Router, response::IntoResponse};
use glasspool::{Registry, http};
use sha2::{Digest, Sha256};

/// `credentials` is the whole header: "Basic ", then "user:password" in base64.
pub fn guarded_routes(credentials: &str) -> Router {
    // Comparing digests keeps the time taken from telling how much of a guess was right.
    let expected = Sha256::digest(credentials);
    let guard = move |request: Request, next: Next| async move {
        if request.headers().get(header::AUTHORIZATION).map(Sha256::digest) == Some(expected) {
            return next.run(request).await;
        }
        (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"pools\"")]).into_response()
    };
    Router::new().nest("/internal", http::router(Registry::global()).layer(middleware::from_fn(guard)))
}

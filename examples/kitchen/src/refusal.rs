//! A request that cannot be met.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};

pub type Result<T> = std::result::Result<T, Refusal>;

pub struct Refusal(pub StatusCode, pub &'static str);

/// Whatever else goes wrong is Redis's doing.
impl<E: std::error::Error> From<E> for Refusal {
    fn from(cause: E) -> Self {
        tracing::error!(%cause, "request failed");
        Self(StatusCode::SERVICE_UNAVAILABLE, "try again shortly")
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

//! `/v1/processors`

use std::collections::BTreeMap;

use axum::Json;
use utoipa_axum::routes;

use super::{
    Routes, State,
    access::Operator,
    body::Body,
    endpoints::{Rotation, Secret},
};
use crate::{error::Result, jobs::ProcessorSettings};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_processors))
        .routes(routes!(get_processor_secret))
        .routes(routes!(rotate_processor_secret))
}

/// The processors that jobs may name, with their settings.
#[utoipa::path(
    get, path = "/v1/processors", tag = "jobs",
    responses((status = 200, description = "Settings by name", body = BTreeMap<String, ProcessorSettings>)),
)]
async fn list_processors(api: State, _: Operator) -> Json<BTreeMap<String, ProcessorSettings>> {
    Json(api.app.jobs.processors().map(|(name, settings)| (name.to_string(), settings.clone())).collect())
}

/// The secret that signs requests to HTTP processors.
#[utoipa::path(get, path = "/v1/processors/secret", tag = "jobs", responses((status = 200, description = "The secret", body = Secret)))]
async fn get_processor_secret(api: State, _: Operator) -> Result<Json<Secret>> {
    Ok(Json(Secret { secret: api.app.jobs.secret.current().await? }))
}

/// Makes a new one. Requests carry both signatures until the grace ends.
#[utoipa::path(
    post, path = "/v1/processors/rotate-secret", tag = "jobs", request_body = Option<Rotation>,
    responses((status = 200, description = "The new secret", body = Secret)),
)]
async fn rotate_processor_secret(api: State, _: Operator, body: Body) -> Result<Json<Secret>> {
    Ok(Json(Secret { secret: api.app.jobs.secret.rotate(Rotation::grace(&body)?).await? }))
}

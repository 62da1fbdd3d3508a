//! What a processor reports of a job that it answered with `bullhook-pending`.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::{
    api::{
        Api, Routes, State,
        access::{Caller, bearer},
        body::{Body, ONE_PAYLOAD},
        extract::Id,
        strict::refuse_unused,
    },
    error::{Error, Result},
    id::RecordId,
    jobs::JobToken,
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(heartbeat_job)).routes(routes!(complete_job)).routes(routes!(fail_job))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Heartbeat {
    /// Any JSON, up to 16 KiB. If left out, the last stands.
    #[schema(value_type = Option<Value>)]
    progress: Option<Box<RawValue>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Completion {
    /// Any JSON, up to 256 KiB.
    #[schema(value_type = Option<Value>)]
    result: Option<Box<RawValue>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct JobFailure {
    /// Why the attempt failed.
    error: Option<String>,
}

/// The token of an attempt at the job that the path names.
struct OfThisJob(JobToken);

impl FromRequestParts<Arc<Api>> for OfThisJob {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let text = bearer(&parts.headers)?;
        let Some(token) = JobToken::open(&api.app.backend, text) else {
            Caller::identify(api, text).await?;
            return Err(Error::Forbidden("this call takes the attempt's bullhook-job-token, and no key".into()));
        };
        match Id::<RecordId>::from_request_parts(parts, api).await? {
            Id(id) if id == token.run.delivery.record => refuse_unused(parts).map(|()| Self(token)),
            _ => Err(Error::Forbidden("the token is for another job".into())),
        }
    }
}

/// Says that a long job is still being worked on. The bearer token is the attempt's `bullhook-job-token`.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/heartbeat", tag = "jobs", params(("id" = String, Path)), request_body = Option<Heartbeat>,
    responses((status = 204, description = "It has as long again")),
)]
async fn heartbeat_job(api: State, OfThisJob(token): OfThisJob, body: Body<ONE_PAYLOAD>) -> Result<StatusCode> {
    let Heartbeat { progress } = body.parse_or_empty()?;
    api.app.jobs.heartbeat(&token, progress.as_deref()).await.map(|()| StatusCode::NO_CONTENT)
}

/// Completes a long job. The bearer token is the attempt's `bullhook-job-token`.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/complete", tag = "jobs", params(("id" = String, Path)), request_body = Option<Completion>,
    responses((status = 204, description = "Completed")),
)]
async fn complete_job(api: State, OfThisJob(token): OfThisJob, body: Body<ONE_PAYLOAD>) -> Result<StatusCode> {
    let Completion { result } = body.parse_or_empty()?;
    api.app.jobs.complete(&token, result.as_deref().unwrap_or(RawValue::NULL)).await.map(|()| StatusCode::NO_CONTENT)
}

/// Fails a long job's attempt. The bearer token is the attempt's `bullhook-job-token`.
#[utoipa::path(
    post, path = "/v1/jobs/{id}/fail", tag = "jobs", params(("id" = String, Path)), request_body = Option<JobFailure>,
    responses((status = 204, description = "The job is retried if it has attempts left")),
)]
async fn fail_job(api: State, OfThisJob(token): OfThisJob, body: Body<ONE_PAYLOAD>) -> Result<StatusCode> {
    let JobFailure { error } = body.parse_or_empty()?;
    api.app
        .jobs
        .fail(&token, error.as_deref().unwrap_or("its processor failed it"))
        .await
        .map(|()| StatusCode::NO_CONTENT)
}

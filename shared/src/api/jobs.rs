//! `/v1/jobs`, `/v1/processors`, `/v1/schedules` and `/v1/wake`

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{FromRequest, Request},
    http::StatusCode,
};
use utoipa_axum::routes;

use super::{
    Routes, State, Stored,
    access::{Caller, Operator, Producer},
    endpoints::{Rotation, Secret},
    extract::{Body, Envelope, Id, LargeBody, ONE_PAYLOAD, Query},
};
use crate::{
    error::{Error, Result},
    id::{Label, RecordId, Tenant},
    jobs::{Asker, JobQuery, JobStatus, NewJob, NewSchedule, ProcessorSettings, Schedule},
    store::Page,
    time::Timestamp,
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(add_job, list_jobs))
        .routes(routes!(get_job, cancel_job))
        .routes(routes!(list_processors))
        .routes(routes!(get_processor_secret))
        .routes(routes!(rotate_processor_secret))
        .routes(routes!(list_schedules))
        .routes(routes!(put_schedule, delete_schedule))
        .routes(routes!(wake))
}

/// Stores a job for a processor.
#[utoipa::path(
    post, path = "/v1/jobs", tag = "jobs", request_body = NewJob,
    params(("Idempotency-Key" = Option<String>, Header)),
    responses((status = 202, description = "Stored", body = Stored)),
)]
async fn add_job(
    api: State,
    caller: Caller,
    envelope: Envelope,
    request: Request,
) -> Result<(StatusCode, Json<Stored>)> {
    let allowed = &api.app.backend.config.jobs;
    if matches!(caller, Caller::Customer(_))
        || (matches!(caller, Caller::Anonymous) && allowed.anonymous_processors.is_empty())
    {
        return Err(caller.refusal());
    }
    let body = match caller {
        Caller::Operator | Caller::Producer => LargeBody::from_request(request, &()).await?,
        _ => Body::<ONE_PAYLOAD>::from_request(request, &()).await?.into_large(),
    };
    let mut job: NewJob = body.parse()?;
    job.idempotency_key = envelope.key_with(job.idempotency_key)?;
    let is_open = allowed.anonymous_processors.contains(&job.processor);
    let asker = match caller {
        Caller::Operator | Caller::Producer => Asker::Backend,
        Caller::User(user) if is_open || allowed.user_processors.contains(&job.processor) => Asker::User(user),
        Caller::Anonymous if is_open => Asker::Anonymous,
        other => return Err(other.refusal()),
    };
    if asker != Asker::Backend && job.tenant.as_ref().is_some_and(|tenant| *tenant != Tenant::default()) {
        return Err(Error::Forbidden("tenant: only a key may name one".into()));
    }
    Ok((StatusCode::ACCEPTED, Json(Stored { id: api.app.add_job_for(asker, job, envelope.trace).await? })))
}

/// Lists jobs, newest first, without their results and attempts.
#[utoipa::path(
    get, path = "/v1/jobs", tag = "jobs", params(JobQuery),
    responses((status = 200, description = "A page", body = Page<JobStatus>)),
)]
async fn list_jobs(api: State, _: Operator, Query(query): Query<JobQuery>) -> Result<Json<Page<JobStatus>>> {
    api.app.jobs.list(&query).await.map(Json)
}

/// Reads a job's state and result. A signed-in user may read their own.
#[utoipa::path(
    get, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = 200, description = "The job", body = JobStatus)),
)]
async fn get_job(api: State, caller: Caller, id: Result<Id<RecordId>>) -> Result<Json<JobStatus>> {
    let user = match caller {
        Caller::Operator => None,
        Caller::User(user) => Some(user),
        other => return Err(other.refusal()),
    };
    let job = api.app.job(&id?.0).await?;
    if user.is_none() || job.user == user { Ok(Json(job)) } else { Err(Error::NotFound(job.id.to_string())) }
}

/// Cancels a job that is waiting or delayed.
#[utoipa::path(
    delete, path = "/v1/jobs/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = 204, description = "Cancelled")),
)]
async fn cancel_job(api: State, _: Operator, Id(id): Id<RecordId>) -> Result<StatusCode> {
    api.app.cancel_job(&id).await.map(|()| StatusCode::NO_CONTENT)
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

/// Lists all schedules, by id.
#[utoipa::path(get, path = "/v1/schedules", tag = "jobs", responses((status = 200, description = "All", body = Page<Schedule>)))]
async fn list_schedules(api: State, _: Operator) -> Result<Json<Page<Schedule>>> {
    Ok(Json(Page { data: api.app.schedules.list().await?, next_cursor: None }))
}

/// Creates or replaces a schedule. Sending the same timing again disturbs nothing.
#[utoipa::path(
    put, path = "/v1/schedules/{id}", tag = "jobs", params(("id" = String, Path)), request_body = NewSchedule,
    responses((status = 200, description = "The schedule", body = Schedule)),
)]
async fn put_schedule(api: State, _: Operator, Id(id): Id<String>, body: LargeBody) -> Result<Json<Schedule>> {
    let id = id.parse().map_err(|cause| Error::invalid("id", cause))?;
    api.app.schedules.put(id, body.parse()?).await.map(Json)
}

/// Deletes a schedule. Jobs that it has posted stay.
#[utoipa::path(
    delete, path = "/v1/schedules/{id}", tag = "jobs", params(("id" = String, Path)),
    responses((status = 204, description = "Deleted")),
)]
async fn delete_schedule(api: State, _: Operator, Id(id): Id<Label>) -> Result<StatusCode> {
    api.app.schedules.delete(&id).await.map(|()| StatusCode::NO_CONTENT)
}

/// Starts a shift unless one is on. It is for producers that add to a BullMQ queue themselves.
#[utoipa::path(post, path = "/v1/wake", tag = "jobs", responses((status = 202, description = "Asked for")))]
async fn wake(api: State, _: Producer) -> StatusCode {
    api.app.backend.waker.wake_for(Some(Timestamp::now())).await;
    StatusCode::ACCEPTED
}

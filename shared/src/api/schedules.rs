//! `/v1/schedules`

use axum::{Json, http::StatusCode};
use utoipa_axum::routes;

use super::{Routes, State, access::Operator, body::LargeBody, extract::Id};
use crate::{
    error::{Error, Result},
    id::Label,
    jobs::{NewSchedule, Schedule},
    store::Page,
};

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(list_schedules)).routes(routes!(put_schedule, delete_schedule))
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

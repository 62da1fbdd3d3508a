//! Jobs and schedules, which only the operator sees.

use axum::response::Response;
use maud::html;

use super::{
    Done, Fields, Visit,
    events::SEARCH_TIME,
    fields::{address, request},
    layout::Section,
    parts::{self, facts, link, moment, nothing, timeline, when},
};
use crate::{
    error::Result,
    jobs::{JobQuery, JobStatus, Schedule},
    store::{Page, State},
};

pub(super) const FILTERS: [&str; 6] = ["tenant", "processor", "state", "idempotency_key", "since", "until"];

pub(super) async fn list(visit: &Visit<'_>) -> Result<Response> {
    let filters = visit.fields.only(&[&FILTERS[..], &["cursor"]].concat());
    let query = JobQuery { search_time: Some(SEARCH_TIME), ..request(filters.to_json())? };
    let (Page { data, next_cursor }, schedules) =
        tokio::try_join!(visit.app.jobs.list(&query), visit.app.schedules.list())?;
    let job = |job: &JobStatus| {
        html! {
            td { a href=(address("job", "id", &job.id)) { (job.processor) } }
            td { (parts::state(job.state)) @if let Some(at) = job.next_attempt_at { " due " (when(at)) } @if let Some(error) = &job.error { span.muted.wide { " " (error) } } }
            td.wide { (link("job", &job.id)) }
            td.wide { (job.tenant) }
            td { (when(job.created_at)) }
        }
    };
    let schedule = |schedule: &Schedule| {
        html! {
            td { (schedule.id) }
            td.wide {
                @if let Some(every) = schedule.every { "every " (every) }
                @if let Some(cron) = &schedule.cron { code { (cron) } " " (schedule.timezone.as_deref().unwrap_or("UTC")) }
            }
            td { a href=(address("jobs", "processor", &schedule.processor)) { (schedule.processor) } }
            td.wide { (schedule.tenant) }
            td { @if let Some(at) = schedule.next_run_at { (when(at)) } }
        }
    };
    let is_asked_for = |schedule: &&Schedule| query.tenant.as_ref().is_none_or(|tenant| *tenant == schedule.tenant);
    let no_jobs = html! { p { "No jobs yet." } p { code { "bullhook jobs add log" } " posts one." } };
    let no_schedules = html! { p { "No schedules." } p { code { "PUT /v1/schedule?id=NAME" } " makes one." } };
    let content = html! {
        (visit.filters("jobs", &FILTERS))
        (visit.table(&["Processor", "State", "~Id", "~Tenant", "Posted"], data.iter().map(job).collect(), nothing(&filters, next_cursor, no_jobs)))
        (visit.pager("jobs", next_cursor, data.is_empty()))
        h2 { "Schedules" }
        (visit.table(&["Id", "~When", "Processor", "~Tenant", "Next run"], schedules.iter().filter(is_asked_for).map(schedule).collect(), no_schedules))
    };
    visit.page(Section::Jobs, "Jobs", html! {}, content)
}

pub(super) async fn show(visit: &Visit<'_>) -> Result<Response> {
    let job = visit.app.job(&visit.fields.parse("id")?).await?;
    let (arguments, this) = (visit.app.jobs.arguments(&job.id).await?, Fields::default().with("id", &job.id));
    let actions = match job.state {
        State::Dead => visit.button("Replay", "replay", this, None),
        State::Waiting | State::Delayed => visit.button("Cancel", "job", this, Some("Cancel this job?")),
        _ => html! {},
    };
    let content = html! {
        (visit.notice("cancelled", job.state == State::Cancelled, "Cancelled."))
        (facts(&[
            ("Id", html! { span.id { (job.id) } }),
            ("State", html! { (parts::state(job.state)) @if let Some(at) = job.next_attempt_at { " due " (moment(at)) } }),
            ("Tenant", html! { (job.tenant) @if let Some(user) = &job.user { ", for " (user) } }),
            ("Posted", when(job.created_at)),
        ]))
        @if let Some(error) = &job.error { p.notice.bad { (error) } }
        @if !job.attempts.is_empty() { section.card.delivery { (timeline(visit, &job.attempts)) } }
        h2 { "Arguments" }
        (parts::json(arguments.get()))
        @if job.state == State::Completed { h2 { "Result" } (parts::json(job.result.get())) }
    };
    visit.page(Section::Jobs, &job.processor, actions, content)
}

pub(super) async fn cancel(visit: &Visit<'_>) -> Result<Done> {
    visit.app.cancel_job(&visit.fields.parse("id")?).await?;
    Ok(Done::at("job", visit.fields.only(&["id"]).with("done", "cancelled")))
}

//! `/v1/stats`, `/metrics`, `/v1/stream`, `/v1/doctor` and `/v1/rekey`

use std::{convert::Infallible, time::Duration};

use axum::{
    Extension, Json,
    http::{HeaderMap, header::CONTENT_TYPE},
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{StreamExt, stream};
use utoipa_axum::routes;

use super::{
    Routes, State,
    access::{Operator, Owner},
    extract::{Deadline, Query},
};
use crate::{
    error::{Error, Result},
    id::{Kind, Tenant},
    stats::{Check, Position, Stats, StreamQuery},
    time::MINUTE,
    upkeep::Rekeyed,
};

const POLL_EVERY: Duration = Duration::from_millis(200);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);

pub(super) fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_stats))
        .routes(routes!(get_metrics))
        .routes(routes!(stream_changes))
        .routes(routes!(run_checks))
        .routes(routes!(rekey))
}

/// The deployment's figures.
#[utoipa::path(get, path = "/v1/stats", tag = "operations", responses((status = 200, description = "The figures", body = Stats)))]
async fn get_stats(api: State, _: Operator) -> Result<Json<Stats>> {
    api.app.monitor.stats().await.map(Json)
}

/// The same, for Prometheus.
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = 200, description = "Prometheus text", body = String)))]
async fn get_metrics(api: State, _: Operator) -> Result<Response> {
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], api.app.monitor.prometheus().await?)
        .into_response())
}

/// Checks Redis, the keys, the broker and the drain, and says how to fix what is wrong.
#[utoipa::path(post, path = "/v1/doctor", tag = "operations", responses((status = 200, description = "The checks", body = Vec<Check>)))]
async fn run_checks(api: State, _: Operator) -> Json<Vec<Check>> {
    Json(api.app.monitor.checks(&api.app.schedules).await)
}

/// Encrypts stored data again under the first key. Call it until it is `done`.
#[utoipa::path(post, path = "/v1/rekey", tag = "operations", responses((status = 200, description = "How far it came", body = Rekeyed)))]
async fn rekey(api: State, _: Operator, Deadline(deadline): Deadline) -> Result<Json<Rekeyed>> {
    api.app.upkeep.rekey(deadline).await.map(Json)
}

/// State changes as server-sent events. The answer ends after a minute, or on Lambda at once; reconnect to go on.
#[utoipa::path(
    get, path = "/v1/stream", tag = "operations", params(StreamQuery, ("Last-Event-ID" = Option<String>, Header)),
    responses((status = 200, description = "Events", body = String, content_type = "text/event-stream")),
)]
async fn stream_changes(
    api: State,
    Owner(owner): Owner,
    Query(mut query): Query<StreamQuery>,
    invocation: Option<Extension<Deadline>>,
    headers: HeaderMap,
) -> Result<Response> {
    query.tenant = Tenant::within(owner.as_ref(), query.tenant)?;
    let last_event_id = headers.get("last-event-id").map(|id| id.to_str().unwrap_or("?")).filter(|id| !id.is_empty());
    let position = api.app.monitor.position(last_event_id).await?;
    let position = position.ok_or_else(|| Error::invalid("Last-Event-ID", "expected the id of an earlier event"))?;
    let greeting = Event::default().retry(RECONNECT_AFTER).id(position.text());

    // Ending now and then is what makes a revoked token stop working.
    let (can_stream, ends) = (invocation.is_none(), tokio::time::sleep(MINUTE));
    let (stopping, kind) = (api.app.stopping.clone().cancelled_owned(), owner.map(|_| Kind::Event));
    let read = move |(mut position, pages): (Position, usize)| {
        let (app, query) = (api.app.clone(), query.clone());
        async move {
            let before = position.text();
            let changes = app.monitor.changes(&mut position, &query, kind).await.ok()?;
            let mut events: Vec<_> =
                changes.iter().filter_map(|(id, change)| Event::default().id(id).json_data(change).ok()).collect();
            match position.text() {
                reached if !can_stream && (reached == before || pages == 10) => return None,
                reached if reached == before => tokio::time::sleep(POLL_EVERY).await,
                reached => events.push(Event::default().id(reached)),
            }
            Some((stream::iter(events), (position, pages + 1)))
        }
    };
    let changes = stream::unfold((position, 0), read).flatten().take_until(ends).take_until(stopping);
    Ok(Sse::new(stream::iter([greeting]).chain(changes).map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::default())
        .into_response())
}

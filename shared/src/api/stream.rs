//! `/v1/stream`

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    http::HeaderMap,
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
};
use futures::{StreamExt, stream};
use tokio::time::sleep;
use utoipa_axum::routes;

use super::{Routes, State, access::Owner, extract::Query};
use crate::{
    app::App,
    config::Host,
    error::{Error, Result},
    id::{Kind, Tenant},
    stats::{Position, StreamQuery},
    time::MINUTE,
};

const POLL_EVERY: Duration = Duration::from_millis(200);
const RECONNECT_AFTER: Duration = Duration::from_secs(1);
const PAGES_PER_INVOCATION: usize = 10;

pub(super) fn routes() -> Routes {
    Routes::new().routes(routes!(stream_changes))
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
    headers: HeaderMap,
) -> Result<Response> {
    query.tenant = Tenant::within(owner.as_ref(), query.tenant)?;
    let last_event_id = headers.get("last-event-id").map(|id| id.to_str().unwrap_or("?")).filter(|id| !id.is_empty());
    let position = api.app.monitor.position(last_event_id).await?;
    let position = position.ok_or_else(|| Error::invalid("Last-Event-ID", "expected the id of an earlier event"))?;
    let greeting = Event::default().retry(RECONNECT_AFTER).id(position.text());

    let stopping = api.app.stopping.clone().cancelled_owned();
    let follower = Follower { app: api.app.clone(), query, kind: owner.map(|_| Kind::Event), position, pages: 0 };
    let pages = stream::unfold(follower, async |mut follower| Some((follower.next_page().await?, follower)));
    // Ending now and then is what makes a revoked token stop working.
    let changes = pages.flat_map(stream::iter).take_until(sleep(MINUTE)).take_until(stopping);
    let events = stream::iter([greeting]).chain(changes).map(Ok::<_, Infallible>);
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

struct Follower {
    app: Arc<App>,
    query: StreamQuery,
    kind: Option<Kind>,
    position: Position,
    pages: usize,
}

impl Follower {
    /// Nothing once the answer is to end.
    async fn next_page(&mut self) -> Option<Vec<Event>> {
        let before = self.position.text();
        let changes = self.app.monitor.changes(&mut self.position, &self.query, self.kind).await.ok()?;
        let reached = self.position.text();
        self.pages += 1;
        // Lambda sends nothing until the whole answer is there.
        if self.app.backend.config.host == Host::Lambda && (reached == before || self.pages > PAGES_PER_INVOCATION) {
            return None;
        }
        if reached == before {
            sleep(POLL_EVERY).await;
            return Some(Vec::new());
        }
        let events = changes.iter().filter_map(|(id, change)| Event::default().id(id).json_data(change).ok());
        Some(events.chain([Event::default().id(reached)]).collect())
    }
}

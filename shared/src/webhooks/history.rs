//! Events as they are read back: their deliveries, their attempts, and why they wait.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{Webhooks, note, pacing::LUA};
use crate::{
    error::{Error, Result},
    id::{DeliveryId, EndpointId, EventType, Kind, Label, RecordId, RunId, Tenant},
    search::Search,
    store::{Attempt, Cursor, Due, Header, Packed, Page, Record, RecordFilter, Script, State, Window},
    time::Timestamp,
};

static EXPLAIN: Script = Script::new(LUA, include_str!("lua/explain.lua"));

/// A stored event.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Also its `webhook-id`.
    pub id: RecordId,
    /// What endpoints subscribe to.
    #[serde(rename = "type")]
    pub event_type: String,
    /// Whose it is.
    pub tenant: Tenant,
    /// When it was stored.
    pub created_at: Timestamp,
    /// As it was posted.
    #[schema(value_type = Value)]
    pub payload: Box<RawValue>,
    /// One for each endpoint that it matched.
    pub deliveries: Vec<Delivery>,
    /// Why it has no deliveries, or not all of them yet.
    pub note: Option<String>,
}

/// One event on its way to one endpoint.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// Also its id as a dead letter.
    pub id: String,
    /// Where it goes.
    pub endpoint_id: EndpointId,
    /// Where it is in its life.
    pub state: State,
    /// Why it is not being sent now.
    pub waiting_for: Option<WaitingFor>,
    /// When it should be, at the present pace.
    pub next_attempt_at: Option<Timestamp>,
    /// The last 100, oldest first.
    pub attempts: Vec<Attempt>,
}

/// What a pending delivery waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WaitingFor {
    /// The endpoint's requests a second.
    RateLimit,
    /// The limit that its tenant's endpoints share.
    TenantLimit,
    /// A request in flight to end.
    Slots,
    /// The endpoint to be resumed.
    Pause,
    /// A probe to succeed.
    Breaker,
    /// The time that the receiver asked for.
    RetryAfter,
    /// Its next attempt's time.
    Retry,
    /// The event's own delay.
    Delay,
    /// A worker to pick it up.
    Worker,
}

/// What the gate says of a delivery that its record shows as waiting.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Standing {
    Waiting(WaitingFor),
    Active,
    /// Its endpoint is. A worker has yet to cancel it, but nothing can change that.
    Deleted,
    /// Its endpoint is, so it is about to be dead.
    Disabled,
    /// It has moved on since the record was read.
    Settled,
}

/// Which events to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EventQuery {
    pub tenant: Option<Tenant>,
    /// Events with a delivery to this endpoint.
    pub endpoint_id: Option<EndpointId>,
    #[serde(rename = "type")]
    pub event_type: Option<EventType>,
    /// Events with a delivery in this state.
    pub state: Option<State>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub idempotency_key: Option<Label>,
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    #[serde(skip)]
    pub search_time: Option<std::time::Duration>,
}

impl Webhooks {
    pub async fn event(&self, id: &RecordId, owner: Option<&Tenant>) -> Result<Event> {
        let record = self.backend.store.record(id, Kind::Event, owner).await?;
        self.describe(vec![record]).await?.pop().ok_or_else(|| Error::NotFound(id.to_string()))
    }

    pub async fn events(&self, query: &EventQuery) -> Result<Page<Event>> {
        let search = Search {
            kind: Kind::Event,
            tenant: query.tenant.as_ref(),
            key: query.idempotency_key.as_ref(),
            window: Window::new(query.since, query.until, query.cursor, query.limit)?,
            filter: RecordFilter {
                type_name: query.event_type.as_ref().map(EventType::as_str),
                lane: query.endpoint_id.as_ref().map(EndpointId::lane),
                state: query.state,
                search_time: query.search_time,
            },
        };
        let Page { data: ids, next_cursor } = self.backend.search(search).await?;
        let mut data = self.describe(self.backend.store.records(&ids).await?).await?;
        data.retain(|event| query.matches(event));
        Ok(Page { data, next_cursor })
    }

    async fn describe(&self, records: Vec<Record>) -> Result<Vec<Event>> {
        let mut standings = self.standings(&records).await?;
        let vault = &self.backend.vault;
        let describe_one = |mut record: Record| {
            let mut deliveries = Vec::new();
            for (lane, delivery) in &record.deliveries {
                let Some(endpoint_id) = lane.endpoint() else { continue };
                let id = DeliveryId { record: record.id.clone(), lane: lane.clone() };
                let (standing, Due(next_attempt_at)) = standings.remove(&id).unwrap_or((Standing::Settled, Due(None)));
                deliveries.push(Delivery {
                    id: id.to_string(),
                    endpoint_id,
                    state: match standing {
                        Standing::Active => State::Active,
                        Standing::Deleted => State::Cancelled,
                        _ if delivery.state == State::Waiting && delivery.place > Timestamp::now() => State::Delayed,
                        _ => delivery.state,
                    },
                    waiting_for: if let Standing::Waiting(reason) = standing { Some(reason) } else { None },
                    next_attempt_at,
                    attempts: delivery.attempts(&record.id, vault)?,
                });
            }
            let (note, payload) = (explain_note(&record, &deliveries), record.body(vault)?);
            let Record { id, created: created_at, header: Header { tenant, type_name: event_type, .. }, .. } = record;
            Ok(Event { id, event_type, tenant, created_at, payload, deliveries, note })
        };
        records.into_iter().map(describe_one).collect()
    }

    async fn standings(&self, records: &[Record]) -> Result<HashMap<DeliveryId, (Standing, Due)>> {
        let mut waiting = Vec::new();
        for record in records {
            for (lane, delivery) in record.deliveries.iter().filter(|(_, delivery)| delivery.state == State::Waiting) {
                waiting.push(RunId {
                    delivery: DeliveryId { record: record.id.clone(), lane: lane.clone() },
                    number: delivery.run,
                });
            }
        }
        let mut standings = HashMap::new();
        for runs in waiting.chunks(500) {
            let jobs: Vec<_> = runs.iter().map(RunId::to_string).collect();
            let answers: Vec<(Packed<Standing>, Due)> = self.backend.store.call(&EXPLAIN).arg(jobs).run().await?;
            let answers = answers.into_iter().map(|(Packed(standing), due)| (standing, due));
            standings.extend(runs.iter().map(|run| run.delivery.clone()).zip(answers));
        }
        Ok(standings)
    }
}

impl EventQuery {
    fn matches(&self, event: &Event) -> bool {
        let wanted = |delivery: &Delivery| {
            self.endpoint_id.as_ref().is_none_or(|id| *id == delivery.endpoint_id)
                && self.state.is_none_or(|state| state == delivery.state)
        };
        self.event_type.as_ref().is_none_or(|name| name.as_str() == event.event_type)
            && ((self.endpoint_id.is_none() && self.state.is_none()) || event.deliveries.iter().any(wanted))
    }
}

fn explain_note(record: &Record, deliveries: &[Delivery]) -> Option<String> {
    let Header { tenant, type_name, note, .. } = &record.header;
    if record.deliveries.iter().any(|(lane, delivery)| !lane.is_endpoint() && delivery.state != State::Completed) {
        return Some("it is still being matched to endpoints".into());
    }
    deliveries.is_empty().then(|| match note.as_str() {
        note::NO_ENDPOINTS => format!("matched no endpoint: tenant {tenant} had none"),
        note::NO_SUBSCRIBER => format!("matched no endpoint: none of tenant {tenant}'s subscribes to {type_name}"),
        note::FANNED_OUT => {
            format!("matched no endpoint: tenant {tenant} had no enabled one that subscribes to {type_name}")
        }
        _ => format!("matched no endpoint: each of tenant {tenant}'s that subscribes to {type_name} was disabled"),
    })
}

//! Events as they are read back: their deliveries, their attempts, and why they wait.

use std::collections::HashMap;

use serde::{Deserialize, Serialize, de::IntoDeserializer};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::{Webhooks, pacing::LUA};
use crate::{
    error::{Error, Result},
    id::{DeliveryId, EndpointId, EventType, Kind, Label, RecordId, RunId, Tenant},
    store::{Attempt, Cursor, Due, Header, Page, Record, RecordFilter, Script, State, Window},
    time::Timestamp,
};

static EXPLAIN: Script = Script::new(LUA, include_str!("lua/explain.lua"));

/// What an event's record says of how it was matched.
pub(super) mod note {
    use crate::{id::Lane, webhooks::routes::Table};

    pub const NO_ENDPOINTS: &str = "no_endpoints";
    pub const NO_SUBSCRIBER: &str = "no_subscriber";
    pub const FANNED_OUT: &str = "fanned_out";
    pub const TEST: &str = "test";

    pub fn of_match(table: &Table, lanes: &[Lane]) -> &'static str {
        match lanes {
            _ if table.is_empty() => NO_ENDPOINTS,
            [] => NO_SUBSCRIBER,
            _ => "",
        }
    }
}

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
        let store = &self.backend.store;
        let window = Window::new(query.since, query.until, query.cursor, query.limit)?;
        let Page { data: ids, next_cursor } = if let Some(key) = &query.idempotency_key {
            self.backend.find_by_key(Kind::Event, query.tenant.as_ref(), key, &window).await?
        } else {
            let index =
                query.tenant.as_ref().map_or_else(|| store.keys.events(), |tenant| store.keys.tenant_events(tenant));
            let type_name = query.event_type.as_ref().map(EventType::as_str);
            let filter = RecordFilter {
                type_name,
                lane: query.endpoint_id.as_ref().map(EndpointId::lane),
                state: query.state,
                search_time: query.search_time,
            };
            store.find(&index, window, &filter).await?
        };
        let mut data = self.describe(store.records(&ids).await?).await?;
        data.retain(|event| query.matches(event));
        Ok(Page { data, next_cursor })
    }

    async fn describe(&self, records: Vec<Record>) -> Result<Vec<Event>> {
        let mut reasons = self.reasons(&records).await?;
        let vault = &self.backend.vault;
        let describe_one = |mut record: Record| {
            let mut deliveries = Vec::new();
            for (lane, delivery) in &record.deliveries {
                let Some(endpoint_id) = lane.endpoint() else { continue };
                let id = DeliveryId { record: record.id.clone(), lane: lane.clone() };
                let (reason, Due(next_attempt_at)) = reasons.remove(&id).unwrap_or((String::new(), Due(None)));
                let waiting_for: Result<_, serde::de::value::Error> =
                    WaitingFor::deserialize(reason.as_str().into_deserializer());
                deliveries.push(Delivery {
                    id: id.to_string(),
                    endpoint_id,
                    state: match reason.as_str() {
                        "active" => State::Active,
                        // A worker has yet to say so, but nothing can change it.
                        "deleted" => State::Cancelled,
                        _ if delivery.state == State::Waiting && delivery.place > Timestamp::now() => State::Delayed,
                        _ => delivery.state,
                    },
                    waiting_for: waiting_for.ok(),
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

    async fn reasons(&self, records: &[Record]) -> Result<HashMap<DeliveryId, (String, Due)>> {
        let mut waiting = Vec::new();
        for record in records {
            for (lane, delivery) in record.deliveries.iter().filter(|(_, delivery)| delivery.state == State::Waiting) {
                waiting.push(RunId {
                    delivery: DeliveryId { record: record.id.clone(), lane: lane.clone() },
                    number: delivery.run,
                });
            }
        }
        let mut reasons = HashMap::new();
        for runs in waiting.chunks(500) {
            let jobs: Vec<_> = runs.iter().map(RunId::to_string).collect();
            let answers: Vec<(Option<String>, Due)> = self.backend.store.call(&EXPLAIN).arg(jobs).run().await?;
            let answers = answers.into_iter().map(|(reason, due)| (reason.unwrap_or_default(), due));
            reasons.extend(runs.iter().map(|run| run.delivery.clone()).zip(answers));
        }
        Ok(reasons)
    }
}

impl EventQuery {
    fn matches(&self, event: &Event) -> bool {
        let wanted = |delivery: &Delivery| {
            self.endpoint_id.as_ref().is_none_or(|id| *id == delivery.endpoint_id)
                && self.state.is_none_or(|state| state == delivery.state)
        };
        self.event_type.as_ref().is_none_or(|name| name.as_str() == event.event_type)
            && self.since.is_none_or(|since| since <= event.created_at)
            && self.until.is_none_or(|until| until >= event.created_at)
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

//! Stores events, each matched against its tenant's endpoints as they are at that moment.

use std::sync::Arc;

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::value::to_raw_value;

use super::{
    NewEvent, note,
    pacing::{self, Admitted, Pacer},
    routes::{Routes, Table},
};
use crate::{
    backend::Backend,
    error::Result,
    id::{EndpointId, Lane, RecordId, Tenant},
    intake::{Accepted, FollowUp, follow_up},
    store::{Batcher, DELIVERY_BYTES, Header, Packed, Script},
};

/// Past either of these, deliveries are made by a job, so that the producer is not kept waiting.
const INLINE_PER_EVENT: usize = 250;
const INLINE_PER_REQUEST: usize = 2000;
const ROUTE_READS: usize = 3;
/// A batch's weight is its deliveries and its kilobytes.
const BATCH_WEIGHT: usize = 1000;

static PUBLISH: Script = Script::new(pacing::LUA, include_str!("lua/publish.lua"));

pub(crate) struct Publisher {
    backend: Arc<Backend>,
    routes: Arc<Routes>,
    requests: Batcher<Request, Stored>,
}

struct Request {
    events: Arc<[Accepted]>,
    plans: Vec<Plan>,
}

struct Stored {
    verdict: Verdict,
    follow_up: FollowUp,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Stored,
    /// Its plans came from routes that have changed since.
    Stale,
    /// The idempotency key of the event at this index is taken.
    Conflict(usize),
}

/// Some tenants' routes, in the order of their names.
type Tables<'a> = Vec<(&'a Tenant, Arc<Table>)>;

/// Where one event goes.
enum Plan {
    Matched { table: Arc<Table>, lanes: Vec<Lane> },
    FanOutLater,
    Test(Lane),
}

impl Publisher {
    pub(super) fn new(backend: Arc<Backend>, pacer: Arc<Pacer>, routes: Arc<Routes>) -> Self {
        let shared = backend.clone();
        let requests = Batcher::new(BATCH_WEIGHT, move |requests| store_all(shared.clone(), pacer.clone(), requests));
        Self { backend, routes, requests }
    }

    /// Stores all of these distinct events, or none.
    pub async fn publish(&self, events: &Arc<[Accepted]>) -> Result<FollowUp> {
        for earlier_reads in 0..ROUTE_READS {
            let tables = self.tables(events, earlier_reads > 0).await?;
            let stored = self.submit(events, plan(events, &tables)).await?;
            if stored.verdict != Verdict::Stale {
                return Ok(stored.follow_up);
            }
        }
        // The endpoints change faster than they can be read. A fan-out job needs no particular version of them.
        self.submit(events, events.iter().map(|_| Plan::FanOutLater).collect()).await.map(|stored| stored.follow_up)
    }

    /// Sends one endpoint an `endpoint.test` event, whatever it subscribes to.
    pub async fn send_test(&self, tenant: Tenant, endpoint: &EndpointId) -> Result<RecordId> {
        const TYPE: &str = "endpoint.test";
        let payload = to_raw_value(&serde_json::json!({ "type": TYPE, "endpoint_id": endpoint })).expect("plain JSON");
        let event = NewEvent { tenant: Some(tenant), ..NewEvent::new(TYPE.parse().expect("a valid type"), &payload) };
        let events = Arc::from([event.accept_as_ours(&self.backend, None)]);
        self.submit(&events, vec![Plan::Test(endpoint.lane())]).await?.follow_up.await;
        Ok(events[0].id.clone())
    }

    async fn tables<'a>(&self, events: &'a [Accepted], fresh: bool) -> Result<Tables<'a>> {
        let mut tenants: Vec<_> = events.iter().map(|event| &event.header.tenant).collect();
        tenants.sort_unstable();
        tenants.dedup();
        let table = async |tenant| {
            if fresh { Box::pin(self.routes.fresh(tenant)).await } else { self.routes.cached(tenant).await }
        };
        let tables = try_join_all(tenants.iter().map(|&tenant| table(tenant))).await?;
        Ok(tenants.into_iter().zip(tables).collect())
    }

    async fn submit(&self, events: &Arc<[Accepted]>, plans: Vec<Plan>) -> Result<Stored> {
        let deliveries: usize = plans.iter().map(|plan| plan.lanes().len()).sum();
        self.backend.capacity.charge(deliveries * DELIVERY_BYTES);
        let weight = deliveries + events.iter().map(|event| 1 + event.header.size / 1024).sum::<usize>();
        let stored = self.requests.submit(Request { events: events.clone(), plans }, weight).await?;
        if let Verdict::Conflict(index) = stored.verdict { Err(events[index].conflict()) } else { Ok(stored) }
    }
}

fn plan(events: &[Accepted], tables: &Tables) -> Vec<Plan> {
    let (mut plans, mut deliveries) = (Vec::with_capacity(events.len()), 0);
    for event in events {
        let (_, table) = &tables[tables.partition_point(|(tenant, _)| **tenant < event.header.tenant)];
        let routes = table.matching(&event.header.type_name);
        deliveries += routes.len();
        if routes.len() > INLINE_PER_EVENT || deliveries > INLINE_PER_REQUEST {
            // All of them, so that they stay in order.
            return events.iter().map(|_| Plan::FanOutLater).collect();
        }
        plans.push(Plan::Matched {
            lanes: routes.iter().map(|route| route.lane.clone()).collect(),
            table: table.clone(),
        });
    }
    plans
}

impl Plan {
    fn lanes(&self) -> &[Lane] {
        match self {
            Self::Matched { lanes, .. } => lanes,
            Self::FanOutLater => &[],
            Self::Test(lane) => std::slice::from_ref(lane),
        }
    }
}

async fn store_all(backend: Arc<Backend>, pacer: Arc<Pacer>, requests: Vec<Request>) -> Result<Vec<Stored>> {
    let mut call = backend.store.call(&PUBLISH);
    for request in &requests {
        call.arg(request.events.len());
        for (event, plan) in request.events.iter().zip(&request.plans) {
            let (version, note, fan_out) = match plan {
                Plan::Matched { table, lanes } => (table.version.as_str(), note::of_match(table, lanes), None),
                Plan::FanOutLater => ("", note::FANNED_OUT, Some(Lane::fan_out(&event.header.tenant))),
                Plan::Test(_) => ("", note::TEST, None),
            };
            let accepted = event.accepted_at.unwrap_or_default().0;
            let fan_out = fan_out.as_ref().map_or("", Lane::as_str);
            let plan = (&event.header.tenant, version, accepted, fan_out, plan.lanes());
            call.arg((
                &event.id,
                Packed(Header { note: note.into(), ..event.header_now() }),
                &event.sealed_body,
                Packed(plan),
            ));
        }
    }
    let (Packed(verdicts), admitted): (Packed<Vec<_>>, Admitted) = call.run().await?;
    let follow_up = if admitted.is_backlog() {
        follow_up(async move { pacer.dispatch(admitted).await })
    } else {
        // While workers keep up, the next batch waits for this one's jobs. Running ahead would get more of them parked.
        pacer.queue_jobs(&admitted).await;
        follow_up(async move { backend.waker.wake_for(admitted.due.0).await })
    };
    Ok(verdicts.into_iter().map(|verdict| Stored { verdict, follow_up: follow_up.clone() }).collect())
}

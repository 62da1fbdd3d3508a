//! Makes stored events and jobs pending: again, or for an endpoint that they have not been to.

use serde::{Deserialize, Serialize};

use super::{Webhooks, dispatch::Wanted};
use crate::{
    error::Result,
    id::{DeliveryId, Kind, RunId},
    store::{Snapshot, Summary, script},
};

const ENDPOINTS_PER_CALL: usize = 500;

/// A pending delivery is always left alone, so two calls at once send once.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    /// Dead letters only.
    Replay,
    /// Finished deliveries too, and those that the endpoint missed.
    Resend,
    /// Only those that were never made. They are due when their event is.
    FanOut,
}

#[derive(Serialize)]
struct Requeue<'a> {
    mode: Mode,
    deliveries: &'a [DeliveryId],
}
script!(Requeue<'_> => Requeued, include_str!("lua/requeue.lua"));

#[derive(Deserialize)]
struct Requeued {
    queued: Vec<Summary>,
    wanted: Wanted,
}

impl Webhooks {
    /// Gives the runs that it began. Those of jobs are left for the caller to add to BullMQ.
    pub async fn requeue(&self, mode: Mode, deliveries: &[DeliveryId]) -> Result<Vec<RunId>> {
        let Requeued { queued, wanted } = self.backend.store.run(&Requeue { mode, deliveries }).await?;
        let events = queued.iter().filter(|queued| queued.run.delivery.record.kind() == Kind::Event);
        events.for_each(|event| event.log(|log| log.queued()));
        self.dispatcher.dispatch(wanted).await;
        Ok(queued.into_iter().map(|queued| queued.run).collect())
    }

    /// Makes the deliveries of an event that matches many endpoints, leaving out endpoints that were made after it. It
    /// is safe to repeat. False if Redis has no room for the rest just now.
    pub(super) async fn fan_out(&self, event: &Snapshot) -> Result<bool> {
        let tenant = &event.header().tenant;
        let table = self.routes.fresh(tenant).await?;
        let routes =
            table.matching(&event.header().type_name).into_iter().filter(|route| route.created <= event.created());
        let deliveries: Vec<_> =
            routes.map(|route| DeliveryId { record: event.id.clone(), target: route.target.clone() }).collect();
        for deliveries in deliveries.chunks(ENDPOINTS_PER_CALL) {
            if !self.backend.capacity.admit_fan_out(tenant, deliveries.len()).await {
                return Ok(false);
            }
            self.requeue(Mode::FanOut, deliveries).await?;
        }
        Ok(true)
    }
}

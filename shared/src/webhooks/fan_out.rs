//! The `EVENT_PROCESSING` job: makes the deliveries of an event that matches many endpoints.

use super::{
    pacing::{LUA, Pacer},
    routes::Routes,
};
use crate::{
    backend::Backend,
    error::Result,
    id::RecordId,
    store::{Script, Snapshot},
};

const ENDPOINTS_PER_CALL: usize = 500;

static FAN_OUT: Script = Script::new(LUA, include_str!("lua/fan_out.lua"));

/// Safe to repeat. Endpoints made after the event do not get it. False if Redis has no room for the rest just now.
pub(super) async fn fan_out(
    backend: &Backend,
    pacer: &Pacer,
    routes: &Routes,
    id: &RecordId,
    event: &Snapshot,
) -> Result<bool> {
    let table = routes.fresh(&event.header.tenant).await?;
    let matching = table.matching(&event.header.type_name).into_iter().filter(|route| route.created <= event.created);
    for lanes in matching.map(|route| &route.lane).collect::<Vec<_>>().chunks(ENDPOINTS_PER_CALL) {
        if !backend.capacity.admit_fan_out(&event.header.tenant, lanes.len()).await {
            return Ok(false);
        }
        pacer.apply(backend.store.call(&FAN_OUT).arg(id).arg(lanes)).await?;
    }
    Ok(true)
}

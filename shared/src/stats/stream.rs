//! State changes as they happen, read from BullMQ's event streams. Each keeps about its last 10,000 entries.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::Monitor;
use crate::{
    error::Result,
    id::{EndpointId, Kind, Lane, RecordId, RunId, Tenant},
    store::{Record, State},
    time::Timestamp,
};

/// Which changes to be told of.
#[derive(Clone, Debug, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct StreamQuery {
    pub tenant: Option<Tenant>,
    /// One event's or one job's.
    pub id: Option<RecordId>,
}

/// The last entry that was read of each queue's stream.
#[derive(Clone)]
pub(crate) struct Position(Vec<String>);

#[derive(Serialize)]
pub(crate) struct Change {
    id: RecordId,
    state: State,
    at: Timestamp,
    tenant: Tenant,
    /// The event's type or the job's processor.
    #[serde(rename = "type")]
    type_name: String,
    endpoint_id: Option<EndpointId>,
}

impl Position {
    pub fn text(&self) -> String {
        self.0.join("_")
    }
}

impl Monitor {
    /// Where `Last-Event-ID` left off, or else now. Nothing if that is malformed.
    pub async fn position(&self, last_event_id: Option<&str>) -> Result<Option<Position>> {
        let Some(text) = last_event_id else {
            return Ok(Some(Position(self.backend.queues.stream_ends(&self.queues).await?)));
        };
        let entry = |text: &str| {
            text.split_once('-').and_then(|(time, count)| Some((time.parse::<u64>().ok()?, count.parse::<u64>().ok()?)))
        };
        let Some(mut entries) = text.split('_').map(entry).collect::<Option<Vec<_>>>() else { return Ok(None) };
        // The processors have changed since. Entries' ids are times, so the latest will do for every queue.
        if entries.len() != self.queues.len() {
            entries = vec![entries.into_iter().max().unwrap_or_default(); self.queues.len()];
        }
        Ok(Some(Position(entries.iter().map(|(time, count)| format!("{time}-{count}")).collect())))
    }

    /// The next changes, each with the position after it. `position` moves past the entries that are left out too.
    pub async fn changes(
        &self,
        position: &mut Position,
        query: &StreamQuery,
        kind: Option<Kind>,
    ) -> Result<Vec<(String, Change)>> {
        let entries = self.backend.queues.stream_entries(&self.queues, &position.0).await?;
        let wanted = |job_id: &str| {
            let run = job_id.parse::<RunId>().ok()?.delivery;
            (query.id.as_ref().is_none_or(|id| *id == run.record) && kind.is_none_or(|kind| kind == run.record.kind()))
                .then_some(run)
        };
        let mut deliveries: Vec<_> = entries.iter().filter_map(|entry| wanted(&entry.job_id)).collect();
        deliveries.dedup();
        let excerpts =
            if deliveries.is_empty() { Vec::new() } else { self.backend.store.excerpts(&deliveries).await? };
        let records: HashMap<_, _> = excerpts
            .iter()
            .filter_map(|record| Some(((&record.id, record.deliveries.keys().next()?), record)))
            .collect();

        let mut changes = Vec::new();
        for entry in entries {
            position.0[entry.queue].clone_from(&entry.id);
            let Some(id) = wanted(&entry.job_id).filter(|id| id.record.kind() == Kind::Job || id.lane.is_endpoint())
            else {
                continue;
            };
            let Some(record) = records.get(&(&id.record, &id.lane)) else { continue };
            let is_tenants = query.tenant.as_ref().is_none_or(|tenant| *tenant == record.header.tenant);
            let Some(state) = state_after(&entry.event, record, &id.lane).filter(|_| is_tenants) else { continue };
            let (tenant, type_name) = (record.header.tenant.clone(), record.header.type_name.clone());
            let endpoint_id = id.lane.endpoint().filter(|_| id.record.kind() == Kind::Event);
            changes
                .push((position.text(), Change { id: id.record, state, at: entry.at, tenant, type_name, endpoint_id }));
        }
        Ok(changes)
    }
}

/// What one of BullMQ's events makes of a delivery, if it is worth telling.
fn state_after(event: &str, record: &Record, lane: &Lane) -> Option<State> {
    let delivery = &record.deliveries[lane];
    let has_failed = delivery.attempts_made > u32::from(delivery.state == State::Completed);
    Some(match event {
        "completed" | "removed" if delivery.state == State::Cancelled => State::Cancelled,
        "completed" => State::Completed,
        "failed" => State::Dead,
        "active" => State::Active,
        "waiting" => State::Waiting,
        // A job that is parked for its turn is delayed only to BullMQ. It is announced when its turn comes.
        "delayed" if has_failed || record.header.delay > 0 => State::Delayed,
        _ => return None,
    })
}

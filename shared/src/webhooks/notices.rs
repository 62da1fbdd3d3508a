//! Publishes `endpoint.failing`, `endpoint.recovered` and `endpoint.disabled`, which `lua/health.lua` leaves on a list.

use serde_json::{json, value::to_raw_value};

use super::{NewEvent, Webhooks};
use crate::{
    error::{Error, Result},
    id::{EndpointId, EventType, Tenant},
    time::Timestamp,
};

impl Webhooks {
    /// Safe from several shifts at once, and across a crash: each notice has an idempotency key.
    pub async fn publish_notices(&self) -> Result<()> {
        let store = &self.backend.store;
        let notices: Vec<Vec<u8>> = store.query(&redis::Cmd::lrange(store.keys.notices(), 0, 99)).await?;
        for packed in notices {
            let (event_type, endpoint_id, tenant, at, reason): (EventType, EndpointId, Tenant, i64, String) =
                rmp_serde::from_slice(&packed).map_err(|cause| Error::Unreadable(format!("a notice: {cause}")))?;
            let payload = json!({
                "type": event_type,
                "endpoint_id": endpoint_id,
                "tenant": tenant,
                "at": Timestamp(at),
                "last_failure": reason,
            });
            let payload = to_raw_value(&payload).expect("plain JSON");
            let event = NewEvent {
                tenant: Some(Tenant::reserved()),
                idempotency_key: format!("{endpoint_id} {at}").parse().ok(),
                ..NewEvent::new(event_type.clone(), &payload)
            };
            self.publisher.publish(&[event.accept_as_ours(&self.backend, None)].into()).await?.await;
            if store.query(&redis::Cmd::lrem(store.keys.notices(), 1, &packed)).await? {
                let (endpoint, tenant) = (endpoint_id.as_str(), tenant.as_str());
                tracing::warn!(endpoint, tenant, reason, "{}", event_type.as_str().replace('.', " "));
            }
        }
        Ok(())
    }
}

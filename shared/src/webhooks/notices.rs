//! Publishes `endpoint.failing`, `endpoint.recovered` and `endpoint.disabled`. An owner stores each on a list along
//! with the health that it tells of, so a crash loses none.

use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use super::{NewEvent, Webhooks, pacing::Notice};
use crate::{
    error::{Error, Result},
    id::{EndpointId, Target, Tenant},
    time::Timestamp,
};

/// This is also the event's payload.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredNotice {
    #[serde(rename = "type")]
    notice: Notice,
    endpoint_id: EndpointId,
    tenant: Tenant,
    at: Timestamp,
    last_failure: String,
}

impl StoredNotice {
    /// Nothing for the endpoints that hear notices, so that they cannot set each other off.
    pub fn new(
        notice: Notice,
        target: &Target,
        tenant: &Tenant,
        last_failure: Option<String>,
        at: Timestamp,
    ) -> Option<Self> {
        let endpoint_id = target.endpoint().filter(|_| *tenant != Tenant::reserved())?;
        Some(Self { notice, endpoint_id, tenant: tenant.clone(), at, last_failure: last_failure.unwrap_or_default() })
    }
}

impl Webhooks {
    /// Safe from several shifts at once, and across a crash: each notice has an idempotency key.
    pub async fn publish_notices(&self) -> Result<()> {
        let store = &self.backend.store;
        let notices: Vec<Vec<u8>> = store.query(&redis::Cmd::lrange(store.keys.notices(), 0, 99)).await?;
        for packed in notices {
            let stored: StoredNotice =
                rmp_serde::from_slice(&packed).map_err(|cause| Error::Unreadable(format!("a notice: {cause}")))?;
            let (payload, name) = (to_raw_value(&stored).expect("plain JSON"), stored.notice.event_type());
            let event = NewEvent {
                tenant: Some(Tenant::reserved()),
                idempotency_key: format!("{name} {} {}", stored.endpoint_id, stored.at.0).parse().ok(),
                ..NewEvent::new(name.parse().expect("a valid type"), &payload)
            };
            self.publisher.publish(&[event.accept_as_ours(&self.backend, None)].into()).await?.await;
            if store.query(&redis::Cmd::lrem(store.keys.notices(), 1, &packed)).await? {
                let (endpoint, tenant) = (stored.endpoint_id.as_str(), stored.tenant.as_str());
                tracing::warn!(endpoint, tenant, reason = stored.last_failure, "{}", name.replace('.', " "));
            }
        }
        Ok(())
    }
}

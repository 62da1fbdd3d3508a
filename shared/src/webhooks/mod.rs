//! Events in, signed webhooks out.

mod credentials;
mod delivery;
mod endpoint;
mod event;
mod fan_out;
mod history;
mod large_bodies;
mod note;
mod notices;
mod pacing;
mod publish;
mod registry;
mod resend;
mod routes;
mod settings;

use std::sync::Arc;

use self::routes::Routes;
pub use self::{
    credentials::parse_headers,
    endpoint::{Endpoint, EndpointStatus, Health, HealthState},
    event::NewEvent,
    history::{Delivery, Event, WaitingFor},
    settings::{EndpointChange, IfExists},
};
pub(crate) use self::{
    delivery::Courier,
    event::BATCH_LIMIT,
    history::EventQuery,
    pacing::{LUA, Pacer, Rerun, Swept},
    publish::Publisher,
    registry::{EndpointQuery, Registry},
    resend::Resend,
    settings::{DEFAULT_CONCURRENCY, DEFAULT_RATE_LIMIT, check_rate, default_timeout},
};
use crate::{
    backend::Backend,
    error::Result,
    id::{EndpointId, RecordId, Tenant},
    outbound::Guard,
};

/// The parts of the webhook sender.
pub(crate) struct Webhooks {
    backend: Arc<Backend>,
    pub pacer: Arc<Pacer>,
    pub registry: Arc<Registry>,
    pub publisher: Publisher,
    pub courier: Arc<Courier>,
}

impl Webhooks {
    pub fn new(backend: &Arc<Backend>) -> Self {
        let guard = Arc::new(Guard::new(backend.config.allowed_networks.clone()));
        let pacer = Arc::new(Pacer::new(backend.clone()));
        let routes = Arc::new(Routes::new(backend.store.clone()));
        let registry = Arc::new(Registry::new(backend.clone(), pacer.clone(), guard.clone()));
        Self {
            backend: backend.clone(),
            publisher: Publisher::new(backend.clone(), pacer.clone(), routes.clone()),
            courier: Arc::new(Courier::new(backend.clone(), pacer.clone(), registry.clone(), routes, guard)),
            pacer,
            registry,
        }
    }

    pub async fn send_test(&self, id: &EndpointId, owner: Option<&Tenant>) -> Result<RecordId> {
        let endpoint = self.registry.get(id, owner).await?;
        endpoint.check_enabled()?;
        self.backend.capacity.admit(|tenant| *tenant == endpoint.tenant, 0).await?;
        self.publisher.send_test(endpoint.tenant, id).await
    }
}

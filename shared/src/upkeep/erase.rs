//! Erases an event, or all that a tenant has.

use redis::ToRedisArgs;
use tokio::time::Instant;

use super::Upkeep;
use crate::{
    error::{Error, Result},
    id::{Kind, RecordId, Tenant},
    store::{Script, Window},
    time::Timestamp,
    webhooks,
};

static ERASE: Script = Script::new(webhooks::LUA, include_str!("erase.lua"));
static ERASE_TENANT: Script = Script::new(&[], include_str!("erase_tenant.lua"));

impl Upkeep {
    /// Erases an event and its deliveries.
    pub async fn erase_event(&self, id: &RecordId) -> Result<()> {
        if id.kind() != Kind::Event || self.erase(("record", id)).await? == 0 {
            return Err(Error::NotFound(id.to_string()));
        }
        Ok(())
    }

    /// Says whether all of it is gone yet. If not, the next drain goes on.
    pub async fn erase_tenant(&self, tenant: &Tenant, deadline: Instant) -> Result<bool> {
        self.schedules.delete_all_of(tenant).await?;
        let deleted = self.backend.store.call(&ERASE_TENANT).arg(tenant).run().await?;
        self.webhooks.pacer.limit_tenant(tenant, None).await?;
        self.finish_erasing(tenant, Timestamp(deleted), deadline).await
    }

    pub(super) async fn finish_erasing(&self, tenant: &Tenant, deleted: Timestamp, deadline: Instant) -> Result<bool> {
        let (store, registry) = (&self.backend.store, &self.webhooks.registry);
        let until_deleted = Window::new(None, Some(deleted), None, Some(200))?;
        while Instant::now() < deadline {
            let endpoints = registry.page(Some(tenant), &until_deleted).await?.data;
            if !endpoints.is_empty() {
                registry.delete_all(tenant, &endpoints).await?;
            } else if self.erase(("tenant", tenant, deleted.0)).await? == 0 {
                // A second deletion since ours has a later score, and stays.
                store.query::<()>(&redis::Cmd::zrembyscore(store.keys.erasing(), deleted.0, deleted.0)).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `what` is the arguments of `erase.lua`. Says how many records are gone.
    async fn erase(&self, what: impl ToRedisArgs) -> Result<usize> {
        let (erased, admitted) = self.backend.store.call(&ERASE).arg(what).run().await?;
        self.webhooks.pacer.dispatch(admitted).await;
        while self.clear_litter().await? {}
        Ok(erased)
    }
}

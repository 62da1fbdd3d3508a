//! Mends what crashes leave and removes what is no longer wanted, in bounded steps that any process can take up again.

mod rekey;

use std::{collections::HashMap, sync::Arc};

use tokio::time::Instant;

pub use self::rekey::Rekeyed;
use crate::{
    backend::Backend,
    error::{Error, Result},
    id::{Kind, RecordId, RunId, Tenant},
    jobs::{self, Jobs, Schedules},
    queue::QueueName,
    store::{Script, Window},
    time::Timestamp,
    webhooks::{self, Webhooks},
};

static ERASE: Script = Script::new(webhooks::LUA, include_str!("erase.lua"));
static ERASE_TENANT: Script = Script::new(&[], include_str!("erase_tenant.lua"));

pub(crate) struct Upkeep {
    backend: Arc<Backend>,
    webhooks: Arc<Webhooks>,
    jobs: Arc<Jobs>,
    schedules: Arc<Schedules>,
}

impl Upkeep {
    pub fn new(backend: Arc<Backend>, webhooks: Arc<Webhooks>, jobs: Arc<Jobs>, schedules: Arc<Schedules>) -> Self {
        Self { backend, webhooks, jobs, schedules }
    }

    /// Finishes what crashes cut short.
    pub async fn mend(&self) -> Result<()> {
        tokio::try_join!(self.jobs.mend(), self.schedules.mend(), self.webhooks.pacer.audit()).map(drop)
    }

    /// Removes all that is to go, or as much as there is time for.
    pub async fn tidy(&self, deadline: Instant) -> Result<()> {
        let Backend { store, config, capacity, .. } = &*self.backend;
        capacity.relieve(deadline).await?;
        let erasing: Vec<(Tenant, f64)> =
            store.query(&redis::Cmd::zrange_withscores(store.keys.erasing(), 0, 9)).await?;
        for (tenant, deleted) in erasing {
            self.finish_erasing(&tenant, Timestamp(deleted as i64), deadline).await?;
        }
        while capacity.trim(config.history_limit).await? && Instant::now() < deadline {}
        while self.clear_litter().await? && Instant::now() < deadline {}
        Ok(())
    }

    /// Removes a page of the BullMQ jobs that scripts have finished with. Says whether there may be more.
    pub async fn clear_litter(&self) -> Result<bool> {
        const PAGE: usize = 500;
        let Backend { store, queues, .. } = &*self.backend;
        let litter: Vec<RunId> = store.query(redis::cmd("SRANDMEMBER").arg((store.keys.litter(), PAGE))).await?;
        let mut by_queue: HashMap<QueueName, Vec<String>> = HashMap::new();
        for run in &litter {
            let queue = match run.delivery.record.kind() {
                Kind::Event => self.webhooks.pacer.queue.clone(),
                Kind::Job => jobs::queue_of(&self.backend, &run.delivery.lane),
            };
            by_queue.entry(queue).or_default().push(run.to_string());
        }
        let mut removed = Vec::new();
        for (queue, jobs) in by_queue {
            let gone = queues.remove(&queue, &jobs).await?;
            removed.extend(jobs.into_iter().zip(gone).filter_map(|(job, is_gone)| is_gone.then_some(job)));
        }
        if !removed.is_empty() {
            store.query::<()>(&redis::Cmd::srem(store.keys.litter(), &removed)).await?;
        }
        Ok(litter.len() == PAGE && !removed.is_empty())
    }

    /// Erases an event and its deliveries.
    pub async fn erase_event(&self, id: &RecordId) -> Result<()> {
        if id.kind() != Kind::Event || self.erase(("record", id.as_str(), 0)).await? == 0 {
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

    async fn finish_erasing(&self, tenant: &Tenant, deleted: Timestamp, deadline: Instant) -> Result<bool> {
        let (store, registry) = (&self.backend.store, &self.webhooks.registry);
        let until_deleted = Window::new(None, Some(deleted), None, Some(200))?;
        while Instant::now() < deadline {
            let endpoints = registry.page(Some(tenant), &until_deleted).await?.data;
            if !endpoints.is_empty() {
                registry.delete_all(tenant, &endpoints).await?;
            } else if self.erase(("tenant", tenant.as_str(), deleted.0)).await? == 0 {
                // A second deletion since ours has a later score, and stays.
                store.query::<()>(&redis::Cmd::zrembyscore(store.keys.erasing(), deleted.0, deleted.0)).await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn erase(&self, what: (&str, &str, i64)) -> Result<usize> {
        let (erased, admitted) = self.backend.store.call(&ERASE).arg(what).run().await?;
        self.webhooks.pacer.dispatch(admitted).await;
        while self.clear_litter().await? {}
        Ok(erased)
    }
}

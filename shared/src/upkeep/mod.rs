//! Mends what crashes leave and removes what is no longer wanted, in bounded steps that any process can take up again.

mod erase;
mod rekey;

use std::{collections::HashMap, sync::Arc};

use tokio::time::Instant;

pub use self::rekey::Rekeyed;
use crate::{
    backend::Backend,
    error::Result,
    id::{Kind, RunId, Tenant},
    jobs::{self, Jobs, Schedules},
    queue::QueueName,
    time::Timestamp,
    webhooks::Webhooks,
};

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
        let (jobs, schedules, parked) =
            tokio::join!(self.jobs.mend(), self.schedules.mend(), self.webhooks.pacer.audit());
        jobs.and(schedules).and(parked)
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
}

//! A shift's BullMQ workers: one for each queue that has work, since each costs two connections.

use std::sync::Arc;

use futures::future::try_join_all;
use tokio::task::JoinSet;

use crate::{
    backend::Backend,
    error::Result,
    queue::{Floor, Outlook, Worker, WorkerPlan},
};

pub(super) struct Crew {
    backend: Arc<Backend>,
    pub floor: Arc<Floor>,
    pub stations: Vec<Station>,
    closing: JoinSet<()>,
}

pub(super) struct Station {
    pub plan: WorkerPlan,
    pub outlook: Outlook,
    worker: Option<Worker>,
}

impl Crew {
    pub fn new(backend: Arc<Backend>, plans: Vec<WorkerPlan>) -> Self {
        let stations =
            plans.into_iter().map(|plan| Station { plan, outlook: Outlook::default(), worker: None }).collect();
        Self { backend, floor: Arc::default(), stations, closing: JoinSet::new() }
    }

    pub async fn look(&mut self) -> Result<()> {
        let queues = &self.backend.queues;
        let look =
            async |station: &mut Station| queues.outlook(&station.plan.queue).await.map(|seen| station.outlook = seen);
        try_join_all(self.stations.iter_mut().map(look)).await.map(drop)
    }

    /// Gives each wanted station a worker on the current connection.
    pub async fn staff(&mut self, is_wanted: impl Fn(&Station) -> bool) -> Result<()> {
        let session = self.backend.store.session().await?;
        self.dismiss(|worker| !worker.shares(&session));
        let queues = &self.backend.queues;
        for station in self.stations.iter_mut().filter(|station| is_wanted(station)) {
            match &station.worker {
                None => station.worker = Some(Worker::start(queues, &station.plan, &self.floor).await?),
                // A worker that was stopping, or frozen, may have taken the signal that there is work.
                Some(_) if station.outlook.is_due() && !station.is_full() => queues.nudge(&station.plan.queue).await?,
                Some(_) => {}
            }
        }
        Ok(())
    }

    pub fn has_workers(&self) -> bool {
        self.stations.iter().any(|station| station.worker.is_some())
    }

    pub fn stop_taking_work(&mut self) {
        self.floor.last_call.cancel();
        self.dismiss(|_| true);
    }

    /// Returns once every dismissed worker has finished what it held.
    pub async fn gone(&mut self) {
        while self.closing.join_next().await.is_some() {}
    }

    fn dismiss(&mut self, should_go: impl Fn(&Worker) -> bool) {
        while self.closing.try_join_next().is_some() {}
        for worker in self.stations.iter_mut().filter_map(|station| station.worker.take_if(|worker| should_go(worker)))
        {
            let backend = self.backend.clone();
            self.closing.spawn(async move { worker.close(&backend.queues).await });
        }
    }
}

impl Station {
    pub fn running(&self) -> usize {
        self.worker.as_ref().map_or(0, Worker::running)
    }

    /// Whether jobs wait for this shift's slots, although their processor may run more.
    pub fn needs_help(&self) -> bool {
        self.is_full()
            && self.outlook.waiting > 0
            && self.plan.limit.is_some_and(|limit| self.outlook.active < limit.into())
    }

    fn is_full(&self) -> bool {
        self.running() >= self.plan.slots
    }
}

//! A shift's BullMQ workers: only for queues that have work, since each costs two connections.

use std::sync::Arc;

use futures::future::try_join_all;
use tokio::task::JoinSet;

use crate::{
    backend::Backend,
    error::Result,
    queue::{Floor, Outlook, Worker, WorkerPlan},
};

/// A worker fetches one job at a time, except when a job that finishes brings the next. One that is to be retried does
/// not, so when many fail, a queue with this many waiting beside free slots gets another worker.
const STARVED_FROM: u64 = 100;
const MOST_WORKERS: usize = 6;

pub(super) struct Crew {
    backend: Arc<Backend>,
    pub floor: Arc<Floor>,
    pub stations: Vec<Station>,
    closing: JoinSet<()>,
}

pub(super) struct Station {
    pub plan: WorkerPlan,
    pub outlook: Outlook,
    workers: Vec<Worker>,
}

impl Crew {
    pub fn new(backend: Arc<Backend>, plans: Vec<WorkerPlan>) -> Self {
        let stations =
            plans.into_iter().map(|plan| Station { plan, outlook: Outlook::default(), workers: Vec::new() }).collect();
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
            if station.workers.is_empty() || (station.is_starved() && station.workers.len() < MOST_WORKERS) {
                station.workers.push(Worker::start(queues, &station.plan, &self.floor).await?);
                let share = station.plan.slots / station.workers.len();
                station.workers.iter().for_each(|worker| worker.set_slots(share));
            } else if station.outlook.is_due() && !station.is_full() {
                // A worker that was stopping, or frozen, may have taken the signal that there is work.
                queues.nudge(&station.plan.queue).await?;
            }
        }
        Ok(())
    }

    pub fn has_workers(&self) -> bool {
        self.stations.iter().any(|station| !station.workers.is_empty())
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
        for worker in
            self.stations.iter_mut().flat_map(|station| station.workers.extract_if(.., |worker| should_go(worker)))
        {
            let backend = self.backend.clone();
            self.closing.spawn(async move { worker.close(&backend.queues).await });
        }
    }
}

impl Station {
    pub fn running(&self) -> usize {
        self.workers.iter().map(Worker::running).sum()
    }

    /// Whether jobs wait for this shift's slots, although their processor may run more.
    pub fn needs_help(&self) -> bool {
        self.is_full()
            && self.outlook.waiting > 0
            && self.plan.limit.is_some_and(|limit| self.outlook.active < limit.into())
    }

    /// Whether more of a processor's jobs are running than one shift fewer could hold.
    pub fn needs(&self, shifts: u32) -> bool {
        self.plan.limit.is_some() && self.outlook.active > self.plan.slots as u64 * u64::from(shifts - 1)
    }

    fn is_starved(&self) -> bool {
        let Self { plan, outlook, .. } = self;
        let has_room = self.running() < plan.slots / 8 && plan.limit.is_none_or(|limit| outlook.active < limit.into());
        has_room && plan.slots >= 10 * MOST_WORKERS && outlook.is_due() && outlook.waiting >= STARVED_FROM
    }

    fn is_full(&self) -> bool {
        self.running() >= self.plan.slots
    }
}

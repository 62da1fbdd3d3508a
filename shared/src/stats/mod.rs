//! The deployment's figures. They are counted in Redis, so they are right however many short-lived processes there are.

mod doctor;
mod exposition;
mod figures;
mod samples;
mod stream;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::try_join_all;

pub use self::{
    doctor::{Check, Grade},
    figures::{QueueSize, RedisFacts, Stats, Totals},
};
pub(crate) use self::{
    samples::Rates,
    stream::{Position, StreamQuery},
};
use crate::{
    backend::Backend,
    error::Result,
    id::{EndpointId, Lane, RunId},
    jobs,
    queue::QueueName,
    store::{Script, State},
    time::{Timestamp, earliest},
    webhooks,
};

static COUNT: Script = Script::new(webhooks::LUA, include_str!("count.lua"));

/// What BullMQ cannot say, from `count.lua`.
struct Counts {
    /// Parked deliveries whose own time has not come.
    not_due: u64,
    /// Microseconds that a due, parked delivery has waited.
    longest_wait: u64,
    dead_letters: u64,
    shifts: u64,
    last_drain_at: Option<Timestamp>,
    counters: HashMap<String, u64>,
}

pub(crate) struct Monitor {
    backend: Arc<Backend>,
    /// The webhooks' first.
    queues: Vec<QueueName>,
}

impl Monitor {
    pub fn new(backend: Arc<Backend>, queues: Vec<QueueName>) -> Self {
        Self { backend, queues }
    }

    pub async fn stats(&self) -> Result<Stats> {
        Ok(self.read().await?.0)
    }

    /// Endpoints that have a backlog, are failing, or are not active: up to this many, the worst first.
    pub async fn watched_endpoints(&self, most: isize) -> Result<Vec<EndpointId>> {
        let store = &self.backend.store;
        let lanes: Vec<String> = store.query(&redis::Cmd::zrevrange(store.keys.watched(), 0, most - 1)).await?;
        Ok(lanes.iter().filter_map(|lane| lane.parse().ok()).collect())
    }

    /// Since when a queue's longest-waiting job has been due.
    async fn oldest_due(&self, queue: &QueueName) -> Result<Option<Timestamp>> {
        let jobs = self.backend.queues.longest_waiting(queue).await?;
        let ids: Vec<_> = jobs.iter().filter_map(|job| Some(job.parse::<RunId>().ok()?.delivery)).collect();
        let records = if ids.is_empty() { Vec::new() } else { self.backend.store.excerpts(&ids).await? };
        let deliveries = records.iter().flat_map(|record| record.deliveries.values());
        Ok(deliveries.filter(|delivery| delivery.state == State::Waiting).map(|delivery| delivery.place).min())
    }

    /// Ours, and then those of processors that have had jobs and that this process lacks.
    async fn all_queues(&self) -> Result<Vec<QueueName>> {
        let store = &self.backend.store;
        let used: Vec<Lane> = store.query(&redis::Cmd::smembers(store.keys.processors())).await?;
        let others =
            used.iter().map(|name| jobs::queue_of(&self.backend, name)).filter(|queue| !self.queues.contains(queue));
        Ok(self.queues.iter().cloned().chain(others).collect())
    }

    async fn counts(&self) -> Result<Counts> {
        let (not_due, longest_wait, dead_letters, shifts, drained, counters) =
            self.backend.store.call(&COUNT).run().await?;
        Ok(Counts {
            not_due,
            longest_wait,
            dead_letters,
            shifts,
            last_drain_at: Option::map(drained, Timestamp),
            counters,
        })
    }

    /// With the raw counters.
    async fn read(&self) -> Result<(Stats, HashMap<String, u64>)> {
        let Backend { store, queues, config, .. } = &*self.backend;
        let names = self.all_queues().await?;
        let (outlooks, oldest, counts, server) = tokio::try_join!(
            try_join_all(names.iter().map(|queue| queues.outlook(queue))),
            try_join_all(names.iter().map(|queue| self.oldest_due(queue))),
            self.counts(),
            store.server(),
        )?;
        let mut sizes = BTreeMap::new();
        for (name, outlook) in names.iter().zip(outlooks) {
            // To BullMQ, every parked job is delayed.
            let delayed = if *name == self.queues[0] { counts.not_due.min(outlook.delayed) } else { outlook.delayed };
            let size =
                QueueSize { waiting: outlook.waiting + outlook.delayed - delayed, active: outlook.active, delayed };
            if size.total() > 0 || self.queues.contains(name) {
                sizes.insert(name.to_string(), size);
            }
        }
        let waited = earliest(oldest).map(|since| Timestamp::now().since(since)).unwrap_or_default();
        let waited = waited.max(Duration::from_micros(counts.longest_wait));
        let totals = Totals::from(&counts.counters);
        let Rates { jobs_per_second, failure_rate, latency_ms, .. } = self.recent_rates(totals).await?;
        let stats = Stats {
            queue: sizes.values().sum(),
            queues: sizes,
            oldest_due_seconds: waited.as_millis() as f64 / 1e3,
            jobs_per_second,
            failure_rate,
            latency_ms,
            dead_letters: counts.dead_letters,
            totals,
            last_drain_at: counts.last_drain_at,
            shifts: counts.shifts,
            redis: RedisFacts::from(&server),
            broker: config.broker.as_ref().map(|broker| broker.name().into()),
        };
        Ok((stats, counts.counters))
    }
}

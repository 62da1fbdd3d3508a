//! The deployment's figures. They are counted in Redis, so they are right however many short-lived processes there are.

mod doctor;
mod exposition;
mod stream;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::doctor::{Check, Grade};
pub(crate) use self::stream::{Position, StreamQuery};
use crate::{
    backend::Backend,
    error::Result,
    id::{EndpointId, Lane, RunId},
    jobs,
    queue::QueueName,
    store::{Script, Server, State},
    time::{DAY, MINUTE, Timestamp},
    webhooks,
};

const SAMPLE_EVERY: Duration = Duration::from_secs(10);
const SAMPLES_KEPT: usize = 360;

static LINES: Script = Script::new(webhooks::LUA, include_str!("lines.lua"));
static SAMPLE: Script = Script::new(&[], include_str!("sample.lua"));

/// How the deployment is doing.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Stats {
    /// All queues together.
    pub queue: QueueSize,
    /// `webhooks`, and `jobs-` with each processor's name.
    pub queues: BTreeMap<String, QueueSize>,
    /// How long the longest-waiting due job has waited, leaving out paused endpoints.
    pub oldest_due_seconds: f64,
    /// Attempts that ended, over the last minute or so.
    pub jobs_per_second: f64,
    /// The share of those that failed, from 0 to 1.
    pub failure_rate: f64,
    /// The mean time from due to done, over the same period.
    pub latency_ms: f64,
    /// Dead letters that are kept now.
    pub dead_letters: u64,
    /// Since the namespace was first used.
    pub totals: Totals,
    /// When a drain, or a resident worker's upkeep, last ran.
    pub last_drain_at: Option<Timestamp>,
    /// Shifts that are taking work.
    pub shifts: u64,
    /// What Redis says of itself.
    pub redis: RedisFacts,
    /// `sqs` or `pubsub`, if one is set.
    pub broker: Option<String>,
}

/// Pending jobs by state.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs, reason = "these are the states")]
pub struct QueueSize {
    pub waiting: u64,
    pub active: u64,
    pub delayed: u64,
}

/// Counters that only rise.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Totals {
    /// Attempts that succeeded.
    pub completed: u64,
    /// Attempts that failed.
    pub failed: u64,
    /// Failures that were followed by a retry.
    pub retried: u64,
    /// Deliveries and jobs that became dead letters.
    pub dead: u64,
    /// Jobs that started again because their worker died.
    pub stalled: u64,
    /// Endpoints that were disabled for failing.
    pub disabled: u64,
    /// The times from due to done of all that succeeded, added up.
    pub latency_ms: u64,
}

/// From Redis's `INFO`. A managed service may leave some out.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs, reason = "these are Redis's own names")]
pub struct RedisFacts {
    pub version: Option<String>,
    pub used_memory: Option<u64>,
    pub maxmemory: Option<u64>,
    /// `used_memory` over `maxmemory`; 0 if there is no limit.
    pub memory_share: f64,
    pub maxmemory_policy: Option<String>,
    pub aof_enabled: Option<bool>,
    pub connected_replicas: Option<u32>,
}

/// The figures at one moment, from which rates and charts are worked out.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub at: Timestamp,
    pub pending: u64,
    pub totals: Totals,
}

/// What happened between two samples.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rates {
    pub jobs_per_second: f64,
    pub retries_per_second: f64,
    pub failure_rate: f64,
    pub latency_ms: f64,
    pub change: Totals,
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

    /// Oldest first.
    pub async fn samples(&self) -> Result<Vec<Sample>> {
        self.latest_samples(SAMPLES_KEPT).await
    }

    /// Endpoints that have a backlog, are failing, or are not active: up to this many, the worst first.
    pub async fn watched_endpoints(&self, most: isize) -> Result<Vec<EndpointId>> {
        let store = &self.backend.store;
        let lanes: Vec<String> = store.query(&redis::Cmd::zrevrange(store.keys.watched(), 0, most - 1)).await?;
        Ok(lanes.iter().filter_map(|lane| lane.parse().ok()).collect())
    }

    /// Keeps a sample if one is due. With `is_drain`, it also notes the heartbeat and logs the metrics for the cloud.
    pub async fn record(&self, is_drain: bool) -> Result<()> {
        let (stats, _) = self.read().await?;
        let now = stats.sample();
        let mut call = self.backend.store.call(&SAMPLE);
        call.arg((
            serde_json::json!(now).to_string(),
            SAMPLE_EVERY.as_millis() as u64,
            SAMPLES_KEPT,
            DAY.as_secs(),
            is_drain,
        ));
        if let Some(reported) = call.run::<Option<String>>().await? {
            let before = serde_json::from_str(&reported).unwrap_or(Sample { totals: Totals::default(), ..now });
            exposition::log(&self.backend.config.namespace, &stats, &now.since(&before));
        }
        Ok(())
    }

    async fn latest_samples(&self, count: usize) -> Result<Vec<Sample>> {
        let store = &self.backend.store;
        let samples: Vec<String> =
            store.query(&redis::Cmd::lrange(store.keys.samples(), -(count as isize), -1)).await?;
        Ok(samples.iter().filter_map(|sample| serde_json::from_str(sample).ok()).collect())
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

    /// With the raw counters.
    async fn read(&self) -> Result<(Stats, HashMap<String, u64>)> {
        let Backend { store, queues, config, .. } = &*self.backend;
        let names = self.all_queues().await?;
        let sizes = try_join_all(
            names.iter().map(|queue| async { tokio::try_join!(queues.outlook(queue), self.oldest_due(queue)) }),
        );
        let lines = store.call(&LINES);
        let (sizes, lines, server, samples) =
            tokio::try_join!(sizes, lines.run(), store.server(), self.latest_samples(7))?;
        let (not_due, lines_waited, dead_letters, shifts, last_drain, counters): (
            u64,
            u64,
            _,
            _,
            Option<i64>,
            HashMap<String, u64>,
        ) = lines;

        let (mut queue, mut by_queue, mut oldest_due) =
            (QueueSize::default(), BTreeMap::new(), Duration::from_micros(lines_waited));
        for (index, (name, (outlook, oldest))) in names.iter().zip(sizes).enumerate() {
            // To BullMQ, every parked job is delayed.
            let delayed = if index == 0 { not_due.min(outlook.delayed) } else { outlook.delayed };
            let size =
                QueueSize { waiting: outlook.waiting + outlook.delayed - delayed, active: outlook.active, delayed };
            queue = QueueSize {
                waiting: queue.waiting + size.waiting,
                active: queue.active + size.active,
                delayed: queue.delayed + delayed,
            };
            if index < self.queues.len() || size.waiting + size.active + size.delayed > 0 {
                by_queue.insert(name.to_string(), size);
            }
            oldest_due = oldest_due.max(oldest.map_or(Duration::ZERO, |since| Timestamp::now().since(since)));
        }
        let now = Sample { at: Timestamp::now(), pending: 0, totals: Totals::from(&counters) };
        let a_minute_ago = samples.iter().rfind(|sample| now.at.since(sample.at) >= MINUTE).or(samples.first());
        let rates =
            now.since(a_minute_ago.unwrap_or(&Sample { at: now.at - MINUTE, totals: Totals::default(), ..now }));
        let stats = Stats {
            queue,
            queues: by_queue,
            oldest_due_seconds: oldest_due.as_millis() as f64 / 1e3,
            jobs_per_second: rates.jobs_per_second,
            failure_rate: rates.failure_rate,
            latency_ms: rates.latency_ms,
            dead_letters,
            totals: now.totals,
            last_drain_at: last_drain.map(Timestamp),
            shifts,
            redis: RedisFacts::from(&server),
            broker: config.broker.as_ref().map(|broker| broker.name().into()),
        };
        Ok((stats, counters))
    }
}

impl Stats {
    pub(crate) fn sample(&self) -> Sample {
        Sample {
            at: Timestamp::now(),
            pending: self.queue.waiting + self.queue.active + self.queue.delayed,
            totals: self.totals,
        }
    }
}

impl Sample {
    pub fn since(&self, before: &Self) -> Rates {
        let rise = |counter: fn(&Totals) -> u64| counter(&self.totals).saturating_sub(counter(&before.totals));
        let change = Totals {
            completed: rise(|totals| totals.completed),
            failed: rise(|totals| totals.failed),
            retried: rise(|totals| totals.retried),
            dead: rise(|totals| totals.dead),
            stalled: rise(|totals| totals.stalled),
            disabled: rise(|totals| totals.disabled),
            latency_ms: rise(|totals| totals.latency_ms),
        };
        let attempts = (change.completed + change.failed) as f64;
        let seconds = self.at.since(before.at).as_secs_f64().max(1.0);
        Rates {
            jobs_per_second: attempts / seconds,
            retries_per_second: change.retried as f64 / seconds,
            failure_rate: change.failed as f64 / attempts.max(1.0),
            latency_ms: change.latency_ms as f64 / change.completed.max(1) as f64,
            change,
        }
    }
}

impl From<&HashMap<String, u64>> for Totals {
    fn from(counters: &HashMap<String, u64>) -> Self {
        let count = |name| counters.get(name).copied().unwrap_or_default();
        Self {
            completed: count("completed"),
            failed: count("failed"),
            retried: count("retried"),
            dead: count("dead"),
            stalled: count("stalled"),
            disabled: count("disabled"),
            latency_ms: count("latency_sum"),
        }
    }
}

impl From<&Server> for RedisFacts {
    fn from(server: &Server) -> Self {
        Self {
            version: server.fact("redis_version"),
            used_memory: server.fact("used_memory"),
            maxmemory: server.memory_limit().map(|limit| limit as u64),
            memory_share: server.memory_share(),
            maxmemory_policy: server.fact("maxmemory_policy"),
            aof_enabled: server.fact::<u8>("aof_enabled").map(|flag| flag == 1),
            connected_replicas: server.fact("connected_slaves"),
        }
    }
}

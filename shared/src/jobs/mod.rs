//! Background jobs: named processors, each with a BullMQ queue of its own.

mod foreign;
mod handler;
mod http;
mod job;
mod processor;
mod processors;
mod registry;
mod runner;
mod schedule;
mod status;

use std::{collections::HashMap, sync::Arc};

use self::{handler::Handler, job::Terms, registry::Registry};
pub(crate) use self::{http::ProcessorSecret, job::Asker, schedule::Schedules, status::JobQuery};
pub use self::{
    job::NewJob,
    processor::{Job, Outcome, Processor},
    processors::built_in,
    registry::Processors,
    schedule::{NewSchedule, Schedule},
    status::JobStatus,
};
pub use crate::config::{Backoff, Growth, ProcessorSettings};
use crate::{
    backend::Backend,
    error::Result,
    id::{DeliveryId, RunId},
    intake::{Accepted, FollowUp, follow_up},
    queue::{self, QueueName, WorkerPlan},
    store::{Batcher, Header, Packed, Script, State},
    telemetry::{JobLog, TraceParent},
    time::Timestamp,
};

static ADD: Script = Script::new(&[], include_str!("lua/add.lua"));
static REPLAY: Script = Script::new(&[], include_str!("lua/replay.lua"));

pub(crate) struct Jobs {
    backend: Arc<Backend>,
    registry: Arc<Registry>,
    handlers: Vec<Arc<Handler>>,
    pub secret: Arc<ProcessorSecret>,
    /// Answers nothing for a conflict.
    additions: Batcher<Accepted, Option<FollowUp>>,
}

/// A run that has yet to be added to BullMQ.
struct Unqueued {
    id: RunId,
    header: Header,
    due: Timestamp,
    attempt: u32,
}

impl Jobs {
    pub fn new(backend: &Arc<Backend>, processors: Processors) -> Result<Self> {
        let secret = Arc::new(ProcessorSecret::new(backend.clone()));
        let registry = Arc::new(Registry::new(backend, processors, &secret)?);
        let handlers =
            registry.with_queues().map(|(lane, runner)| Handler::new(backend, lane, runner.clone())).collect();
        let shared = backend.clone();
        let additions = Batcher::new(1000, move |jobs| add_all(shared.clone(), jobs));
        Ok(Self { backend: backend.clone(), registry, handlers, secret, additions })
    }

    pub async fn add(&self, job: &Accepted) -> Result<FollowUp> {
        self.additions.submit(job.clone(), 1 + job.header.size / 1024).await?.ok_or_else(|| job.conflict())
    }

    /// Says how many of these were dead, and are now waiting.
    pub async fn replay(&self, jobs: &[DeliveryId]) -> Result<usize> {
        let mut call = self.backend.store.call(&REPLAY);
        for job in jobs {
            call.arg((&job.record, &job.lane));
        }
        let runs: Vec<RunId> = call.run().await?;
        self.queue_stored(&runs).await.map(|()| runs.len())
    }

    /// Adds to BullMQ the jobs whose producer died first. One that is only slow adds them again, which BullMQ ignores.
    pub async fn mend(&self) -> Result<()> {
        let store = &self.backend.store;
        self.queue_stored(
            &store.query::<Vec<RunId>>(redis::cmd("SRANDMEMBER").arg((store.keys.unqueued(), 1000))).await?,
        )
        .await
    }

    async fn queue_stored(&self, runs: &[RunId]) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let deliveries: Vec<_> = runs.iter().map(|run| run.delivery.clone()).collect();
        let waiting = self.backend.store.excerpts(&deliveries).await?.into_iter().filter_map(|mut record| {
            let (lane, delivery) =
                record.deliveries.pop_first().filter(|(_, delivery)| delivery.state == State::Waiting)?;
            let id = RunId { delivery: DeliveryId { record: record.id, lane }, number: delivery.run };
            let is_delayed = delivery.run == 1 && record.header.delay > 0;
            let due = if is_delayed { delivery.place } else { Timestamp::now() };
            Some(Unqueued { id, header: record.header, due, attempt: delivery.attempts_made + 1 })
        });
        queue_all(&self.backend, waiting.collect(), runs.iter().map(RunId::to_string).collect()).await
    }

    pub fn plans(&self) -> impl Iterator<Item = WorkerPlan> {
        let foreign = self.backend.config.jobs.bullmq_queues.iter();
        self.handlers
            .iter()
            .map(Handler::plan)
            .chain(foreign.map(|queue| foreign::plan(&self.backend, &self.registry, queue)))
    }

    /// Every processor that has a queue, with its settings.
    pub fn processors(&self) -> impl Iterator<Item = (crate::id::Lane, &ProcessorSettings)> {
        self.registry.with_queues().map(|(lane, runner)| (lane, &runner.settings))
    }

    pub fn close_idle(&self) {
        self.registry.close_idle();
    }
}

/// Each processor has its own, because BullMQ limits and trims a whole queue at a time.
pub(crate) fn queue_of(backend: &Backend, processor: &crate::id::Lane) -> QueueName {
    backend.queues.own(format!("jobs-{processor}"))
}

async fn add_all(backend: Arc<Backend>, jobs: Vec<Accepted>) -> Result<Vec<Option<FollowUp>>> {
    let headers: Vec<_> = jobs.iter().map(|job| job.header_with(&job.header.note)).collect();
    let mut call = backend.store.call(&ADD);
    for (job, header) in jobs.iter().zip(&headers) {
        call.arg((&job.id, Packed(header), &job.sealed_body, job.accepted_at.unwrap_or_default().0));
    }
    let verdicts: Vec<String> = call.run().await?;
    let new = jobs.into_iter().zip(headers).zip(&verdicts).filter(|(_, verdict)| *verdict == "new").filter_map(
        |((job, header), _)| {
            let id = RunId { delivery: DeliveryId { record: job.id, lane: header.type_name.parse().ok()? }, number: 1 };
            Some(Unqueued { id, due: Timestamp(Timestamp::now().0 + header.delay), header, attempt: 1 })
        },
    );
    let new: Vec<_> = new.collect();
    let ids = new.iter().map(|run| run.id.to_string()).collect();
    let queued = follow_up(async move {
        if let Err(cause) = queue_all(&backend, new, ids).await {
            tracing::warn!(%cause, "jobs stored but not queued; the next drain will queue them");
        }
    });
    Ok(verdicts.iter().map(|verdict| (verdict != "conflict").then(|| queued.clone())).collect())
}

/// Adds runs to BullMQ, and then takes `noted` off the list of the unqueued.
async fn queue_all(backend: &Backend, runs: Vec<Unqueued>, noted: Vec<String>) -> Result<()> {
    let mut by_queue: HashMap<QueueName, Vec<_>> = HashMap::new();
    for Unqueued { id, header, due, attempt } in &runs {
        let (terms, DeliveryId { record, lane }) = (Terms::of(header)?, &id.delivery);
        let trace = TraceParent::parse(&header.trace);
        job_log(record.as_str(), header, *attempt, trace.as_ref()).queued();
        let job = queue::NewJob::new(id.to_string(), lane.as_str(), serde_json::json!({ "jobId": record }));
        let job =
            job.delayed(due.since(Timestamp::now())).retried(terms.retry, terms.backoff).prioritized(terms.priority);
        by_queue.entry(queue_of(backend, lane)).or_default().push(job);
    }
    for (queue, jobs) in by_queue {
        backend.queues.add(&queue, &jobs).await?;
    }
    if !noted.is_empty() {
        backend.store.query::<()>(&redis::Cmd::srem(backend.store.keys.unqueued(), noted)).await?;
    }
    backend.waker.wake_for(runs.iter().map(|run| run.due).min()).await;
    Ok(())
}

fn job_log<'a>(id: &'a str, header: &'a Header, attempt: u32, trace: Option<&'a TraceParent>) -> JobLog<'a> {
    JobLog { id, kind: &header.type_name, tenant: &header.tenant, endpoint: None, attempt, trace }
}

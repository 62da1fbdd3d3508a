//! Stores jobs and adds them to BullMQ. Each is noted as unqueued in between, so that a crash there strands none.

use std::{collections::HashMap, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Jobs, job::Terms, job_log, queue_of};
use crate::{
    backend::Backend,
    error::Result,
    id::{DeliveryId, RunId, Tenant},
    intake::{Accepted, FollowUp, follow_up},
    queue::{QueueName, QueuedJob},
    store::{Blobs, Header, NewRecord, Parts, script},
    telemetry::TraceParent,
    time::Timestamp,
};

#[derive(Serialize)]
struct Add<'a> {
    jobs: Vec<AddedJob<'a>>,
}
script!(Add<'_> => Vec<Added>, include_str!("lua/add.lua"));

#[derive(Serialize)]
struct AddedJob<'a> {
    record: NewRecord<'a>,
    tenant: &'a Tenant,
    processor: &'a str,
    run: u32,
    /// Set if it has waited on the broker.
    accepted_at: Option<Timestamp>,
}

/// A run that has yet to be added to BullMQ.
struct Unqueued {
    id: RunId,
    header: Header,
    due: Timestamp,
    attempt: u32,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Added {
    New,
    Known,
    Conflict,
}

impl Jobs {
    pub async fn add(&self, job: &Accepted) -> Result<FollowUp> {
        self.additions.submit(job.clone(), 1 + job.header.size / 1024).await?.ok_or_else(|| job.conflict())
    }

    /// Adds to BullMQ the jobs whose producer died first. One that is only slow adds them again, which BullMQ ignores.
    pub async fn reconcile(&self) -> Result<()> {
        let store = &self.backend.store;
        self.queue_stored(
            &store.query::<Vec<RunId>>(redis::cmd("SRANDMEMBER").arg((store.keys.unqueued(), 1000))).await?,
        )
        .await
    }

    /// Adds these runs to BullMQ, if they are still pending.
    pub async fn queue_stored(&self, runs: &[RunId]) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let deliveries: Vec<_> = runs.iter().map(|run| run.delivery.clone()).collect();
        let waiting =
            self.backend.store.excerpts(&deliveries, Parts::default()).await?.into_iter().filter_map(|mut record| {
                let (target, delivery) =
                    record.deliveries.pop_first().filter(|(_, delivery)| delivery.state.is_pending())?;
                let id = RunId { delivery: DeliveryId { record: record.id, target }, number: delivery.progress.run };
                let is_delayed = delivery.progress.attempts_made == 0 && record.header.delay > 0;
                let due = if is_delayed { delivery.due } else { Timestamp::now() };
                Some(Unqueued { id, header: record.header, due, attempt: delivery.progress.attempts_made + 1 })
            });
        queue_all(&self.backend, waiting.collect(), runs.iter().map(RunId::to_string).collect()).await
    }
}

/// Gives each job's follow-up, or nothing for a conflict.
pub(super) async fn add_all(backend: Arc<Backend>, jobs: Vec<Accepted>) -> Result<Vec<Option<FollowUp>>> {
    let (headers, mut blobs) = (jobs.iter().map(|job| job.packed_header(None)).collect::<Vec<_>>(), Blobs::default());
    let runs: Vec<_> = jobs.iter().map(first_run_number).collect();
    let added = jobs.iter().zip(&headers).zip(&runs).map(|((job, header), &run)| AddedJob {
        run,
        record: job.new_record(header, &mut blobs),
        tenant: &job.header.tenant,
        processor: &job.header.type_name,
        accepted_at: job.accepted_at,
    });
    let results = backend.store.run_with(&Add { jobs: added.collect() }, &blobs).await?;
    let new = jobs.into_iter().zip(headers).zip(runs).zip(&results).filter(|(_, result)| **result == Added::New);
    let new: Vec<_> = new.filter_map(|(((job, header), run), _)| first_run(job, run, header.delay)).collect();
    let ids = new.iter().map(|run| run.id.to_string()).collect();
    let queued = follow_up(async move {
        if let Err(cause) = queue_all(&backend, new, ids).await {
            tracing::warn!(%cause, "jobs stored but not queued; the next drain will queue them");
        }
    });
    Ok(results.iter().map(|result| (*result != Added::Conflict).then(|| queued.clone())).collect())
}

/// An idempotency key gives the same id again once its record is gone. BullMQ may still have that job, and would then
/// ignore the new one, so a keyed job's runs are numbered from somewhere else each time.
fn first_run_number(job: &Accepted) -> u32 {
    if job.header.fingerprint.is_empty() { 1 } else { rand::random_range(2..1 << 30) }
}

fn first_run(Accepted { id, header, .. }: Accepted, number: u32, delay: i64) -> Option<Unqueued> {
    let delivery = DeliveryId { record: id, target: header.type_name.parse().ok()? };
    let due = Timestamp(Timestamp::now().0 + delay);
    Some(Unqueued { id: RunId { delivery, number }, header, due, attempt: 1 })
}

/// Adds runs to BullMQ, and then takes `noted` off the list of the unqueued.
async fn queue_all(backend: &Backend, runs: Vec<Unqueued>, noted: Vec<String>) -> Result<()> {
    let mut by_queue: HashMap<QueueName, Vec<_>> = HashMap::new();
    for Unqueued { id, header, due, attempt } in &runs {
        let (terms, DeliveryId { record, target }) = (Terms::of(header)?, &id.delivery);
        let trace = TraceParent::parse(&header.trace);
        job_log(record.as_str(), header, *attempt, trace.as_ref()).queued();
        let job = QueuedJob::new(id.to_string(), target.as_str(), serde_json::json!({ "jobId": record }));
        let job =
            job.delayed(due.since(Timestamp::now())).retried(terms.retry, terms.backoff).prioritized(terms.priority);
        by_queue.entry(queue_of(backend, target)).or_default().push(job);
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

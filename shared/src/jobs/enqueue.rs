//! Stores jobs and adds them to BullMQ. Each is noted as unqueued in between, so that a crash there strands none.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;

use super::{Jobs, job::Terms, job_log, queue_of};
use crate::{
    backend::Backend,
    error::Result,
    id::{DeliveryId, RunId},
    intake::{Accepted, FollowUp, follow_up},
    queue::{QueueName, QueuedJob},
    store::{Header, Packed, Script, State},
    telemetry::TraceParent,
    time::Timestamp,
};

static ADD: Script = Script::new(&[], include_str!("lua/add.lua"));
static REPLAY: Script = Script::new(&[], include_str!("lua/replay.lua"));

/// A run that has yet to be added to BullMQ.
struct Unqueued {
    id: RunId,
    header: Header,
    due: Timestamp,
    attempt: u32,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    New,
    Known,
    Conflict,
}

impl Jobs {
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
}

/// Gives each job's follow-up, or nothing for a conflict.
pub(super) async fn add_all(backend: Arc<Backend>, jobs: Vec<Accepted>) -> Result<Vec<Option<FollowUp>>> {
    let mut call = backend.store.call(&ADD);
    let jobs: Vec<_> = jobs.into_iter().map(|job| Accepted { header: job.header_now(), ..job }).collect();
    for job in &jobs {
        call.arg((&job.id, Packed(&job.header), &job.sealed_body, job.accepted_at.unwrap_or_default().0));
    }
    let Packed::<Vec<Verdict>>(verdicts) = call.run().await?;
    let new = jobs.into_iter().zip(&verdicts).filter(|(_, verdict)| **verdict == Verdict::New);
    let new: Vec<_> = new.filter_map(|(job, _)| first_run(job)).collect();
    let ids = new.iter().map(|run| run.id.to_string()).collect();
    let queued = follow_up(async move {
        if let Err(cause) = queue_all(&backend, new, ids).await {
            tracing::warn!(%cause, "jobs stored but not queued; the next drain will queue them");
        }
    });
    Ok(verdicts.iter().map(|verdict| (*verdict != Verdict::Conflict).then(|| queued.clone())).collect())
}

fn first_run(Accepted { id, header, .. }: Accepted) -> Option<Unqueued> {
    let delivery = DeliveryId { record: id, lane: header.type_name.parse().ok()? };
    let due = Timestamp(Timestamp::now().0 + header.delay);
    Some(Unqueued { id: RunId { delivery, number: 1 }, header, due, attempt: 1 })
}

/// Adds runs to BullMQ, and then takes `noted` off the list of the unqueued.
async fn queue_all(backend: &Backend, runs: Vec<Unqueued>, noted: Vec<String>) -> Result<()> {
    let mut by_queue: HashMap<QueueName, Vec<_>> = HashMap::new();
    for Unqueued { id, header, due, attempt } in &runs {
        let (terms, DeliveryId { record, lane }) = (Terms::of(header)?, &id.delivery);
        let trace = TraceParent::parse(&header.trace);
        job_log(record.as_str(), header, *attempt, trace.as_ref()).queued();
        let job = QueuedJob::new(id.to_string(), lane.as_str(), serde_json::json!({ "jobId": record }));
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

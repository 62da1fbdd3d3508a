//! A worker's two calls to Redis about each job: may I start it, and here is its outcome. Many share one script call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::JobToken;
use crate::{
    backend::Backend,
    config::ProcessorSettings,
    error::{Error, Result},
    id::{RecordId, RunId, Target, Tenant},
    queue::ActiveJob,
    store::{Batcher, Blobs, Outcome, Snapshot, StoredOutcome, Summary, persist, script},
};

const BATCH: usize = 128;

/// One start of one job.
#[derive(Clone, Serialize)]
pub(super) struct Start {
    /// Its id in BullMQ.
    job: Arc<str>,
    id: RecordId,
    run: u32,
    claim: u32,
    /// Whether the worker runs no other suspect.
    pub is_alone: bool,
    /// It claims nothing anew, and only reads the record if it still holds the claim.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    must_hold: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum StartReply {
    Claimed(Box<Snapshot>),
    /// It may be what kills workers: ask again, alone.
    Suspect,
    /// A later start holds it.
    Superseded,
    /// It has just become a dead letter, for killing too many.
    Crashed(Summary),
    /// It was a dead letter already, for this cause.
    Dead(String),
    Finished,
}

pub(super) struct Ended {
    pub start: Start,
    pub record: Snapshot,
    pub outcome: Outcome,
}

#[derive(Serialize)]
struct Exchange<'a> {
    #[serde(flatten)]
    keeping: &'a Keeping,
    ended: Vec<StoredEnd<'a>>,
    starts: Vec<&'a Start>,
}
script!(Exchange<'_> => Replies, include_str!("lua/claims.lua"));

#[derive(Serialize)]
struct Keeping {
    processor: Target,
    keep_completed: Option<usize>,
    keep_failed: Option<usize>,
    retention_seconds: u64,
}

#[derive(Serialize)]
struct StoredEnd<'a> {
    job: &'a str,
    tenant: &'a Tenant,
    outcome: StoredOutcome<'a>,
}

#[derive(Deserialize)]
struct Replies {
    counted: Vec<bool>,
    starts: Vec<StartReply>,
}

enum Request {
    Start(Start),
    End(Arc<Ended>),
}

enum Reply {
    Start(StartReply),
    Counted(bool),
}

/// Of one processor's jobs.
pub(super) struct Claims(Batcher<Request, Reply>);

impl Start {
    pub fn new(job: &ActiveJob, run: &RunId) -> Self {
        Self {
            job: job.id().into(),
            id: run.delivery.record.clone(),
            run: run.number,
            claim: job.start_number(),
            is_alone: false,
            must_hold: false,
        }
    }

    pub fn of(JobToken { attempt, run, .. }: &JobToken) -> Self {
        let (job, id) = (attempt.job.as_str().into(), run.delivery.record.clone());
        Self { job, id, run: run.number, claim: attempt.claim, is_alone: true, must_hold: true }
    }
}

impl Claims {
    pub fn new(backend: Arc<Backend>, processor: Target, settings: &ProcessorSettings) -> Self {
        let (keep_completed, keep_failed) = (settings.keep_completed, settings.keep_failed);
        let retention_seconds = backend.config.retention.as_secs() + 1;
        let keeping = Arc::new(Keeping { processor, keep_completed, keep_failed, retention_seconds });
        Self(Batcher::new(BATCH, move |requests| exchange(backend.clone(), keeping.clone(), requests)))
    }

    pub async fn start(&self, start: &Start) -> Result<StartReply> {
        match persist(|| self.0.submit(Request::Start(start.clone()), 1)).await? {
            Reply::Start(reply) => Ok(reply),
            Reply::Counted(_) => Err(Error::Internal("a start got the reply to an outcome".into())),
        }
    }

    /// False if it came too late to count.
    pub async fn end(&self, ended: &Arc<Ended>) -> Result<bool> {
        Ok(matches!(persist(|| self.0.submit(Request::End(ended.clone()), 1)).await?, Reply::Counted(true)))
    }
}

async fn exchange(backend: Arc<Backend>, keeping: Arc<Keeping>, requests: Vec<Request>) -> Result<Vec<Reply>> {
    let (mut starts, mut ends, mut blobs) = (Vec::new(), Vec::new(), Blobs::default());
    for request in &requests {
        match request {
            Request::Start(start) => starts.push(start),
            Request::End(ended) => ends.push((ended, ended.start.claim.to_string())),
        }
    }
    let ended = ends.iter().map(|(ended, claim)| StoredEnd {
        job: &ended.start.job,
        tenant: &ended.record.header().tenant,
        outcome: ended.outcome.stored(&ended.record, claim, &mut blobs),
    });
    let exchange = Exchange { keeping: &keeping, ended: ended.collect(), starts };
    let Replies { counted, starts } = backend.store.run_with(&exchange, &blobs).await?;
    let (mut counted, mut starts) = (counted.into_iter(), starts.into_iter());
    let reply = |request: &Request| match request {
        Request::Start(_) => starts.next().map(Reply::Start),
        Request::End(_) => counted.next().map(Reply::Counted),
    };
    Ok(requests.iter().map_while(reply).collect())
}

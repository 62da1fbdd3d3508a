//! Sees to it that every endpoint with work gets an owner: through a BullMQ job at once, or through the sweep later.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    backend::Backend,
    broker::SOON,
    error::Result,
    id::{self, EndpointId, RecordId, Target},
    queue::{QueueCounts, QueueName, QueuedJob},
    store::{State, Summary, script},
    telemetry::{JobLog, TraceParent},
    time::{Timestamp, micros},
};

const ENDPOINTS_PER_JOB: usize = 50;
/// An endpoint that was offered and not claimed is offered again after this, in case its job is lost. While jobs wait,
/// its own is most likely among them, and the second applies.
const OFFER_AGAIN_AFTER: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];

pub(crate) struct Dispatcher {
    backend: Arc<Backend>,
    pub queue: QueueName,
}

/// What a script that changed backlogs leaves for its caller to do.
#[derive(Default, Deserialize)]
pub(crate) struct Wanted {
    /// By Redis's clock, as is `due`.
    pub now: Timestamp,
    /// Endpoints that are ready and have no owner.
    offers: Vec<Offer>,
    /// When the first of the endpoints needs a worker, and how many shifts are on.
    due: Option<Timestamp>,
    shifts: Option<u32>,
}

/// What a job holds. Each endpoint is shown by its first delivery, for whoever reads the queue.
#[derive(Serialize, Deserialize)]
pub(super) struct JobData {
    pub endpoints: Vec<Offer>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Offer {
    event_id: RecordId,
    pub webhook_id: Target,
    attempt: u32,
}

#[derive(Serialize)]
struct Sweep<'a> {
    /// What the keys of the queue's jobs start with.
    job_prefix: String,
    offer_again_after: i64,
    /// Endpoints whose tenant's limit has changed.
    reconsider: &'a [EndpointId],
}
script!(Sweep<'_> => SweepReply, include_str!("lua/sweep.lua"));

#[derive(Deserialize)]
struct SweepReply {
    wanted: Wanted,
    /// Deliveries that it cancelled or made dead letters of.
    ended: Vec<Summary>,
    next_due: Option<Timestamp>,
    has_more: bool,
    has_offered: bool,
    has_owned: bool,
    has_notices: bool,
}

/// What a sweep saw.
#[derive(Clone, Copy, Default)]
pub(crate) struct Swept {
    /// When an unowned endpoint next needs a worker, by this machine's clock.
    pub next_due: Option<Timestamp>,
    /// Whether to sweep again at once.
    pub has_more: bool,
    /// Some worker owns an endpoint, or has taken a delivery.
    pub has_owned: bool,
    pub has_notices: bool,
}

impl Dispatcher {
    pub(super) fn new(backend: Arc<Backend>) -> Self {
        Self { queue: backend.queues.own("webhooks"), backend }
    }

    /// Adds the jobs, and wakes a worker. It cannot fail: the deliveries are stored, and the sweep offers them again.
    pub async fn dispatch(&self, wanted: Wanted) {
        if let Err(cause) = self.add_jobs(&wanted.offers).await {
            tracing::warn!(%cause, "jobs not added; a sweep will add them");
        }
        self.backend.waker.wake_for(wanted.uncovered_due().map(|due| wanted.local(due))).await;
    }

    /// Frees the endpoints of owners that have died, ends closed endpoints' backlogs, and offers what has become due.
    /// A shift does this several times a second.
    pub async fn sweep(&self, jobs: &QueueCounts) -> Result<Swept> {
        let reply = self.run_sweep(OFFER_AGAIN_AFTER[usize::from(jobs.waiting > 0)], &[]).await?;
        self.add_jobs(&reply.wanted.offers).await?;
        let SweepReply { wanted, next_due, has_more, has_offered, has_owned, has_notices, .. } = reply;
        let next_due = if has_more || has_offered { Some(wanted.now) } else { next_due };
        Ok(Swept { next_due: next_due.map(|due| wanted.local(due)), has_more, has_owned, has_notices })
    }

    /// Has these endpoints' owners, or the sweep, look at them afresh.
    pub async fn reconsider(&self, endpoints: &[EndpointId]) -> Result<()> {
        self.dispatch(self.run_sweep(OFFER_AGAIN_AFTER[1], endpoints).await?.wanted).await;
        Ok(())
    }

    async fn run_sweep(&self, offer_again_after: Duration, reconsider: &[EndpointId]) -> Result<SweepReply> {
        let sweep =
            Sweep { job_prefix: self.queue.job_prefix(), offer_again_after: micros(offer_again_after), reconsider };
        let reply = self.backend.store.run(&sweep).await?;
        for ended in &reply.ended {
            ended.log(|log| if ended.state == State::Dead { log.dead(&ended.cause) } else { log.cancelled() });
        }
        Ok(reply)
    }

    async fn add_jobs(&self, offers: &[Offer]) -> Result<()> {
        let mut by_type: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for offer in offers {
            by_type.entry(job_type(&offer.webhook_id, 1, offer.attempt)).or_default().push(offer.clone());
        }
        let jobs = by_type.iter().flat_map(|(name, offers)| {
            let job = |offers: &[Offer]| QueuedJob::new(id::unique(), name, JobData { endpoints: offers.into() });
            offers.chunks(ENDPOINTS_PER_JOB).map(move |offers| job(offers).removed_if_failed())
        });
        self.backend.queues.add(&self.queue, &jobs.collect::<Vec<_>>()).await
    }
}

impl Wanted {
    pub fn has_work(&self) -> bool {
        !self.offers.is_empty() || self.uncovered_due().is_some()
    }

    /// A shift that is on sees to what is due soon.
    fn uncovered_due(&self) -> Option<Timestamp> {
        self.due.filter(|&due| self.shifts == Some(0) || due > self.now + SOON)
    }

    /// One of Redis's times by this machine's clock, which need not agree.
    fn local(&self, time: Timestamp) -> Timestamp {
        Timestamp::now() + time.since(self.now)
    }
}

impl Summary {
    pub(super) fn log(&self, line: impl FnOnce(JobLog)) {
        let (Self { run, attempt, tenant, .. }, trace) = (self, TraceParent::parse(&self.trace));
        let target = &run.delivery.target;
        let (kind, endpoint) = (job_type(target, run.number, *attempt), target.is_endpoint().then(|| target.as_str()));
        line(JobLog { id: &run.to_string(), kind, tenant, endpoint, attempt: *attempt, trace: trace.as_ref() });
    }
}

/// What logs and BullMQ call an attempt.
pub(super) fn job_type(target: &Target, run: u32, attempt: u32) -> &'static str {
    match (target.is_endpoint(), run, attempt) {
        (false, ..) => "EVENT_PROCESSING",
        (true, 1, 1) => "WEBHOOK_DELIVERY",
        _ => "RETRY_DELIVERY",
    }
}

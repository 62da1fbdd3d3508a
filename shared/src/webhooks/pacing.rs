//! Acts on what the gate decides: adds its jobs to BullMQ, and keeps it moving. `lua/gate.lua` is the gate itself.

use std::sync::Arc;

use redis::{FromRedisValue, ParsingError, Value};
use serde::{Deserialize, Serialize};

use crate::{
    backend::Backend,
    error::Result,
    id::{DeliveryId, Lane, RecordId, RunId, Tenant},
    queue::{self, ActiveJob, QueueName, QueuedJob},
    store::{Batcher, Call, Due, Module, Packed, Script},
    telemetry::{JobLog, TraceParent},
    time::Timestamp,
};

const GATE: &[Module] = &[
    ("gate", include_str!("lua/gate.lua")),
    ("desk", "return require('gate')"),
    ("limits", include_str!("lua/limits.lua")),
    ("calendar", include_str!("lua/calendar.lua")),
    ("health", include_str!("lua/health.lua")),
    ("start", include_str!("lua/start.lua")),
    ("settle", include_str!("lua/settle.lua")),
    ("admission", include_str!("lua/admission.lua")),
];
/// The modules of any script that touches the gate.
pub(crate) const LUA: &[&[Module]] = &[queue::LUA, GATE];

const PARKED_PER_CALL: usize = 2000;

static SWEEP: Script = Script::new(LUA, include_str!("lua/sweep.lua"));
static PARKED: Script = Script::new(&[queue::LUA], include_str!("lua/parked.lua"));
static AUDIT: Script = Script::new(&[queue::LUA], include_str!("lua/audit.lua"));
static RERUN: Script = Script::new(LUA, include_str!("lua/rerun.lua"));
static LIMIT_TENANT: Script = Script::new(LUA, include_str!("lua/limit_tenant.lua"));

pub(crate) struct Pacer {
    backend: Arc<Backend>,
    pub queue: QueueName,
    parked: Batcher<String, ()>,
}

/// The reply of `gate.run`.
pub(crate) struct Admitted {
    jobs: Vec<Run>,
    pub due: Due,
}

/// A run, as the gate describes it.
struct Run {
    job_id: String,
    id: RunId,
    start: Start,
    attempt: u32,
    tenant: Tenant,
    trace: Option<TraceParent>,
}

/// What a run's job holds, for whoever reads the queue.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct JobData<'a> {
    event_id: &'a RecordId,
    webhook_id: Option<&'a Lane>,
    attempt: u32,
}

/// When a run's job may go to a worker.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Start {
    Now,
    /// It is to be parked. Its turn may come before that is done, so it is looked at again afterwards.
    Soon,
    /// It is to be parked, behind many others. If its turn does come first, a sweep promotes it.
    Later,
}

/// What a sweep saw.
pub(crate) struct Swept {
    pub next_due: Option<Timestamp>,
    /// Deliveries wait for nothing but a free slot, so another shift would help.
    pub is_crowded: bool,
    /// With one shift fewer, they might.
    pub needs_every_shift: bool,
    pub has_notices: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Rerun {
    /// Dead deliveries only.
    Replay,
    /// Finished ones too, and those that the endpoint missed.
    Resend,
}

impl Pacer {
    pub(super) fn new(backend: Arc<Backend>) -> Self {
        let store = backend.store.clone();
        let parked = Batcher::new(PARKED_PER_CALL, move |jobs: Vec<String>| {
            let store = store.clone();
            async move { store.call(&PARKED).arg(&jobs).run::<()>().await.map(|()| vec![(); jobs.len()]) }
        });
        Self { queue: backend.queues.own("webhooks"), backend, parked }
    }

    /// Runs a script whose reply is the gate's.
    pub async fn apply(&self, call: &Call<'_>) -> Result<()> {
        self.dispatch(call.run().await?).await;
        Ok(())
    }

    /// Adds the jobs, and wakes a worker for them.
    pub async fn dispatch(&self, admitted: Admitted) {
        self.queue_jobs(&admitted).await;
        self.backend.waker.wake_for(admitted.due.0).await;
    }

    /// It cannot fail: the deliveries are stored, and a sweep adds any job that is missing when its turn comes.
    pub async fn queue_jobs(&self, Admitted { jobs, .. }: &Admitted) {
        jobs.iter().for_each(|run| run.log().queued());
        if let Err(cause) = self.add(jobs).await {
            tracing::warn!(%cause, "jobs not added; a sweep will add them");
        }
    }

    async fn add(&self, runs: &[Run]) -> Result<()> {
        self.backend.queues.add(&self.queue, &runs.iter().map(Run::job).collect::<Vec<_>>()).await?;
        let parked: Vec<_> = runs.iter().filter(|run| run.start == Start::Soon).map(|run| &run.job_id).collect();
        for jobs in parked.chunks(PARKED_PER_CALL) {
            self.backend.store.call(&PARKED).arg(jobs).run::<()>().await?;
        }
        Ok(())
    }

    /// Parks a job whose delivery is in line.
    pub(super) async fn park(&self, job: &ActiveJob) -> Result<()> {
        job.park().await?;
        self.parked.submit(job.id().into(), 1).await
    }

    /// Moves what has become due. A shift does this several times a second.
    pub async fn sweep(&self) -> Result<Swept> {
        let (admitted, Due(next_due), is_crowded, needs_every_shift, has_notices, Runs(failed)): (
            Admitted,
            _,
            _,
            _,
            _,
            _,
        ) = self.backend.store.call(&SWEEP).run().await?;
        failed.iter().for_each(|run| run.log().dead("worker_crashed"));
        self.add(&admitted.jobs).await?;
        Ok(Swept { next_due, is_crowded, needs_every_shift, has_notices })
    }

    pub async fn audit(&self) -> Result<()> {
        self.backend.store.call(&AUDIT).run().await
    }

    /// Says how many will be sent.
    pub async fn rerun(&self, mode: Rerun, deliveries: &[DeliveryId]) -> Result<usize> {
        let mut call = self.backend.store.call(&RERUN);
        call.arg(match mode {
            Rerun::Replay => "replay",
            Rerun::Resend => "resend",
        });
        for delivery in deliveries {
            call.arg((&delivery.record, &delivery.lane));
        }
        let (sent, admitted) = call.run().await?;
        self.dispatch(admitted).await;
        Ok(sent)
    }

    pub async fn limit_tenant(&self, tenant: &Tenant, rate: Option<f64>) -> Result<()> {
        self.apply(self.backend.store.call(&LIMIT_TENANT).arg((tenant, rate.unwrap_or_default()))).await
    }

    pub async fn tenant_limit(&self, tenant: &Tenant) -> Result<Option<f64>> {
        #[derive(Deserialize)]
        struct TenantState {
            rate: Option<f64>,
        }
        let store = &self.backend.store;
        let packed: Vec<u8> = store.query(&redis::Cmd::get(store.keys.tenant_gate(tenant))).await?;
        Ok(rmp_serde::from_slice(&packed).ok().and_then(|state: TenantState| state.rate))
    }
}

/// What logs and BullMQ call a run's attempt.
pub(super) fn job_type(run: &RunId, attempt: u32) -> &'static str {
    if !run.delivery.lane.is_endpoint() {
        "EVENT_PROCESSING"
    } else if run.number == 1 && attempt == 1 {
        "WEBHOOK_DELIVERY"
    } else {
        "RETRY_DELIVERY"
    }
}

pub(super) fn job_log<'a>(
    job_id: &'a str,
    run: &'a RunId,
    attempt: u32,
    tenant: &'a Tenant,
    trace: Option<&'a TraceParent>,
) -> JobLog<'a> {
    let lane = &run.delivery.lane;
    let endpoint = lane.is_endpoint().then(|| lane.as_str());
    JobLog { id: job_id, kind: job_type(run, attempt), tenant, endpoint, attempt, trace }
}

impl Admitted {
    /// Whether all its jobs join long lines, so that no worker is waiting for them.
    pub fn is_backlog(&self) -> bool {
        self.jobs.iter().all(|run| run.start == Start::Later)
    }
}

impl Run {
    fn job(&self) -> QueuedJob<'_, JobData<'_>> {
        let DeliveryId { record, lane } = &self.id.delivery;
        let data = JobData { event_id: record, webhook_id: lane.is_endpoint().then_some(lane), attempt: self.attempt };
        let job = QueuedJob::new(self.job_id.clone(), job_type(&self.id, self.attempt), data);
        if self.start == Start::Now { job } else { job.parked() }
    }

    fn log(&self) -> JobLog<'_> {
        job_log(&self.job_id, &self.id, self.attempt, &self.tenant, self.trace.as_ref())
    }
}

impl FromRedisValue for Admitted {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let (Runs(jobs), due) = redis::from_redis_value(value)?;
        Ok(Self { jobs, due })
    }
}

/// A packed list of what `gate.describe` makes.
struct Runs(Vec<Run>);

impl FromRedisValue for Runs {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let run = |(job_id, start, attempt, tenant, trace): (String, _, _, _, String)| {
            Ok(Run { id: job_id.parse()?, job_id, start, attempt, tenant, trace: TraceParent::parse(&trace) })
        };
        let Packed::<Vec<_>>(described) = redis::from_redis_value(value)?;
        described.into_iter().map(run).collect::<Result<_, ParsingError>>().map(Self)
    }
}

//! Bullhook put together, with one method for each thing that a trigger can ask of it.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    backend::Backend,
    bulk::Replayed,
    config::Config,
    dead_letters::{DeadLetters, Replay},
    error::{Error, Result},
    id::RecordId,
    intake::{self, Accepted},
    queue::WorkerPlan,
    shift::{self, ShiftReport, Trigger},
    telemetry::TraceParent,
    upkeep::Upkeep,
    webhooks::{BATCH_LIMIT, NewEvent, Webhooks},
};

const RESIDENT_UPKEEP_EVERY: Duration = Duration::from_secs(2);

/// A deployment's queue and webhook sender. Make one for a process; it connects to Redis on first use.
pub struct App {
    pub(crate) backend: Arc<Backend>,
    pub(crate) webhooks: Arc<Webhooks>,
    pub(crate) upkeep: Arc<Upkeep>,
    pub(crate) dead_letters: DeadLetters,
    pub(crate) stopping: CancellationToken,
}

impl App {
    /// Touches nothing outside the process, so it works while Redis is down.
    pub fn new(config: Config) -> Arc<Self> {
        let backend = Arc::new(Backend::new(config));
        let webhooks = Arc::new(Webhooks::new(&backend));
        let upkeep = Arc::new(Upkeep::new(backend.clone(), webhooks.clone()));
        let dead_letters = DeadLetters::new(backend.clone(), webhooks.clone(), upkeep.clone());
        Arc::new(Self { backend, webhooks, upkeep, dead_letters, stopping: CancellationToken::new() })
    }

    /// Stores an event for delivery to every endpoint that matches it.
    pub async fn publish(&self, event: NewEvent<'_>, trace: Option<TraceParent>) -> Result<RecordId> {
        let event = event.accept(&self.backend, trace)?;
        let id = event.id.clone();
        self.store(vec![event]).await.map(|()| id)
    }

    /// Stores up to 1,000 events: all of them, or none.
    pub async fn publish_all(&self, events: Vec<NewEvent<'_>>, trace: Option<TraceParent>) -> Result<Vec<RecordId>> {
        if events.len() > BATCH_LIMIT {
            return Err(Error::invalid("events", format_args!("a batch may have at most {BATCH_LIMIT}")));
        }
        let accept = |(index, event): (usize, NewEvent)| {
            event.accept(&self.backend, trace.clone()).map_err(|error| error.within(&format!("events[{index}]")))
        };
        let events = events.into_iter().enumerate().map(accept).collect::<Result<Vec<_>>>()?;
        let ids = events.iter().map(|event| event.id.clone()).collect();
        self.store(intake::distinct(events)?).await.map(|()| ids)
    }

    async fn store(&self, events: Vec<Accepted>) -> Result<()> {
        self.webhooks.publisher.publish(&events.into()).await
    }

    /// Does the upkeep, and works until nothing is due or the deadline is near.
    pub async fn drain(&self, deadline: Instant) -> Result<ShiftReport> {
        let halfway = Instant::now() + (deadline - Instant::now()) / 2;
        let (report, upkeep) =
            tokio::join!(shift::work(self, Trigger::Drain { deadline }), Box::pin(self.upkeep.run(halfway)));
        upkeep.and(report)
    }

    /// Puts dead letters back to pending, for as long as the deadline allows.
    pub async fn replay(&self, request: &Replay, deadline: Instant) -> Result<Replayed> {
        self.dead_letters.replay(None, request, deadline).await
    }

    /// Works, and does the upkeep, until [`App::stop`].
    pub async fn work(&self) -> Result<()> {
        let upkeep = async {
            loop {
                if let Err(cause) = Box::pin(self.upkeep.run(Instant::now() + RESIDENT_UPKEEP_EVERY)).await {
                    tracing::debug!(%cause, "upkeep interrupted");
                }
                tokio::time::sleep(RESIDENT_UPKEEP_EVERY).await;
            }
        };
        tokio::select! {
            report = shift::work(self, Trigger::Resident) => report.map(drop),
            never = upkeep => never,
        }
    }

    /// Tells shifts to take no more work, and to hand back what they cannot finish within a few seconds.
    pub fn stop(&self) {
        self.stopping.cancel();
    }

    pub(crate) fn worker_plans(&self) -> Vec<WorkerPlan> {
        vec![self.webhooks.courier.plan()]
    }

    pub(crate) fn close_idle_connections(&self) {
        self.webhooks.courier.close_idle();
    }
}

//! Jobs by cron or by interval. BullMQ's job schedulers keep the time, and each tick posts an ordinary job.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Asker, Jobs, NewJob};
use crate::{
    backend::Backend,
    error::{Error, Result},
    id::{Label, Tenant, digest_of},
    queue::{ActiveJob, JobEnd, QueueName, Repeat, WorkerPlan},
    store::Place,
    time::{Span, Timestamp},
};

const SCHEDULE_LIMIT: usize = 10_000;

/// When to run a job, and which. It takes `cron` or `every`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSchedule {
    /// Five fields, or six with seconds first.
    pub cron: Option<String>,
    /// An IANA name such as `Europe/Paris`, for `cron`; UTC if left out.
    pub timezone: Option<String>,
    /// A second or more. The first run is at once.
    pub every: Option<Span>,
    /// The processor's name.
    pub processor: String,
    /// For each job.
    #[schema(value_type = Option<Value>)]
    pub arguments: Option<Box<RawValue>>,
    /// Whose the jobs are; `default` if left out.
    pub tenant: Option<Tenant>,
}

/// A stored schedule.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs, reason = "NewSchedule describes the settings")]
pub struct Schedule {
    pub id: Label,
    pub cron: Option<String>,
    pub timezone: Option<String>,
    pub every: Option<Span>,
    pub processor: String,
    #[schema(value_type = Option<Value>)]
    pub arguments: Option<Box<RawValue>>,
    pub tenant: Tenant,
    pub next_run_at: Option<Timestamp>,
}

pub(crate) struct Schedules {
    backend: Arc<Backend>,
    jobs: Arc<Jobs>,
    queue: QueueName,
}

impl Schedules {
    pub fn new(backend: Arc<Backend>, jobs: Arc<Jobs>) -> Self {
        Self { queue: backend.queues.own("ticks"), backend, jobs }
    }

    pub async fn put(&self, id: Label, new: NewSchedule) -> Result<Schedule> {
        let Backend { store, vault, .. } = &*self.backend;
        let NewSchedule { cron, timezone, every, processor, arguments, tenant } = new;
        let schedule = Schedule {
            id,
            cron,
            timezone,
            every,
            processor,
            arguments,
            tenant: tenant.unwrap_or_default(),
            next_run_at: None,
        };
        schedule.repeat()?.check()?;
        self.jobs.accept(schedule.job(None), Asker::Schedule, None)?;
        let place = self.place_of(&schedule.id);
        if store.read(&place).await?.is_none()
            && store.query::<usize>(&redis::Cmd::hlen(&place.key)).await? >= SCHEDULE_LIMIT
        {
            return Err(Error::Conflict(format!("there may be at most {SCHEDULE_LIMIT} schedules")));
        }
        let next_run_at = self
            .change(&place, redis::Cmd::hset(&place.key, &place.field, vault.seal_json(&place.name, &schedule)))
            .await?;
        Ok(Schedule { next_run_at, ..schedule })
    }

    pub async fn delete(&self, id: &Label) -> Result<()> {
        let place = self.place_of(id);
        self.backend.store.read(&place).await?.ok_or_else(|| Error::NotFound(format!("schedule {id}")))?;
        self.change(&place, redis::Cmd::hdel(&place.key, &place.field)).await.map(drop)
    }

    /// Sorted by id.
    pub async fn list(&self) -> Result<Vec<Schedule>> {
        let Backend { store, vault, queues, .. } = &*self.backend;
        let (mut all, next_ticks) = (Vec::new(), queues.next_ticks(&self.queue).await?);
        for (field, sealed) in store.scan::<String, Vec<u8>>("HSCAN", &store.keys.schedules()).await? {
            let schedule = vault.open_json(&Place::schedule(&store.keys, &field).name, sealed)?;
            all.push(Schedule { next_run_at: next_ticks.get(&field).copied(), ..schedule });
        }
        all.sort_by(|one, other| one.id.cmp(&other.id));
        Ok(all)
    }

    /// Those whose processor is gone, so that their ticks post nothing.
    pub async fn orphans(&self) -> Result<Vec<Label>> {
        let is_orphan = |schedule: &Schedule| self.jobs.registry.named(&schedule.processor).is_err();
        Ok(self.list().await?.into_iter().filter(is_orphan).map(|schedule| schedule.id).collect())
    }

    pub async fn delete_all_of(&self, tenant: &Tenant) -> Result<()> {
        for schedule in self.list().await?.iter().filter(|schedule| schedule.tenant == *tenant) {
            self.delete(&schedule.id).await?;
        }
        Ok(())
    }

    /// Finishes changes that a crash cut short, and restarts chains that one ended between two ticks.
    pub async fn mend(&self) -> Result<()> {
        let Backend { store, queues, .. } = &*self.backend;
        let unsynced: Vec<String> = store.query(&redis::Cmd::smembers(store.keys.schedules_unsynced())).await?;
        for field in unsynced.into_iter().chain(queues.broken_schedulers(&self.queue).await?) {
            self.sync(&Place::schedule(&store.keys, &field)).await?;
        }
        Ok(())
    }

    pub fn plan(self: &Arc<Self>) -> WorkerPlan {
        let schedules = self.clone();
        WorkerPlan::new(self.queue.clone(), 10, Duration::ZERO, move |job| schedules.clone().tick(job))
    }

    async fn tick(self: Arc<Self>, tick: ActiveJob) -> Result<JobEnd> {
        let Some(schedule) = self.read(&Place::schedule(&self.backend.store.keys, tick.name())).await? else {
            return Ok(JobEnd::Complete);
        };
        // The tick's id is the key, so a tick that runs twice posts one job.
        match self.jobs.accept(schedule.job(tick.id().parse().ok()), Asker::Schedule, None) {
            Ok(job) => match self.jobs.add(&job).await {
                Ok(follow_up) => _ = follow_up.await,
                Err(Error::Conflict(_)) => {}
                Err(fault) => return Err(fault),
            },
            Err(cause) => tracing::error!(schedule = schedule.id.as_str(), %cause, "schedule could not post its job"),
        }
        Ok(JobEnd::Complete)
    }

    async fn change(&self, place: &Place, write: redis::Cmd) -> Result<Option<Timestamp>> {
        let store = &self.backend.store;
        store
            .pipeline::<()>(
                redis::pipe().atomic().add_command(write).sadd(store.keys.schedules_unsynced(), &place.field),
            )
            .await?;
        self.sync(place).await
    }

    /// Makes BullMQ's scheduler agree with what is stored.
    async fn sync(&self, place: &Place) -> Result<Option<Timestamp>> {
        let Backend { store, queues, waker, .. } = &*self.backend;
        let repeat = self.read(place).await?.map(|schedule| schedule.repeat()).transpose()?;
        let next = queues.set_scheduler(&self.queue, &place.field, repeat.as_ref()).await?;
        store.query::<()>(&redis::Cmd::srem(store.keys.schedules_unsynced(), &place.field)).await?;
        waker.wake_for(next).await;
        Ok(next)
    }

    async fn read(&self, place: &Place) -> Result<Option<Schedule>> {
        self.backend
            .store
            .read(place)
            .await?
            .map(|sealed| self.backend.vault.open_json(&place.name, sealed))
            .transpose()
    }

    /// BullMQ builds job ids from a scheduler's, so it gets a digest and not the user's text.
    fn place_of(&self, id: &Label) -> Place {
        Place::schedule(&self.backend.store.keys, &digest_of(&[id.as_str().as_bytes()]))
    }
}

impl Schedule {
    fn repeat(&self) -> Result<Repeat> {
        match (&self.cron, self.every, &self.timezone) {
            (Some(pattern), None, timezone) => {
                Ok(Repeat::Cron { pattern: pattern.trim().into(), timezone: timezone.clone() })
            }
            (None, Some(Span(every)), None) if every.as_secs() > 0 => Ok(Repeat::Every(every)),
            (None, Some(_), None) => {
                Err(Error::invalid("every", "expected \"1s\" or more; a bare number is milliseconds"))
            }
            (None, Some(_), Some(_)) => Err(Error::invalid("timezone", "it goes with cron, not with every")),
            _ => Err(Error::invalid("cron", "give either cron or every")),
        }
    }

    fn job(&self, idempotency_key: Option<Label>) -> NewJob<'_> {
        let (processor, tenant) = (self.processor.clone(), Some(self.tenant.clone()));
        NewJob { processor, tenant, arguments: self.arguments.as_deref(), idempotency_key, ..NewJob::default() }
    }
}

//! BullMQ's job schedulers. The crate adds the next tick only after the last has ended, so a crash can break the chain.

use std::{collections::HashMap, time::Duration};

use bullmq::job_scheduler::{RepeatOptions, next_cron_millis};

use super::{QueueName, Queues, cron};
use crate::{
    error::{Error, Result},
    json::brief,
    time::Timestamp,
};

/// By then a live worker has added the next tick itself.
const SURELY_BROKEN: Duration = Duration::from_secs(3);

#[derive(PartialEq)]
pub(crate) enum Repeat {
    Cron { pattern: String, timezone: Option<String> },
    Every(Duration),
}

impl Repeat {
    pub fn check(&self) -> Result<()> {
        if matches!(self, Self::Cron { pattern, .. } if pattern.len() > 256) {
            return Err(Error::invalid("cron", "it may have at most 256 characters"));
        }
        let RepeatOptions { pattern: Some(pattern), tz: timezone, .. } = &self.options() else { return Ok(()) };
        let next = |pattern, timezone| next_cron_millis(pattern, Timestamp::now().millis(), timezone, None);
        next("* * * * *", timezone.as_deref())
            .map_err(|_| Error::invalid("timezone", "expected an IANA name such as Europe/Paris"))?;
        next(pattern, timezone.as_deref()).map(drop).map_err(|cause| match brief(cause) {
            cause if cause.contains("time search limit") => Error::invalid("cron", "no such date ever comes"),
            cause => Error::invalid("cron", cause),
        })
    }

    pub fn next_after(&self, tick: Timestamp) -> Option<Timestamp> {
        match (self, self.options()) {
            (Self::Every(every), _) => Some(tick + *every),
            (_, RepeatOptions { pattern, tz, .. }) => {
                next_cron_millis(&pattern?, tick.millis(), tz.as_deref(), None).ok()?.map(Timestamp::from_millis)
            }
        }
    }

    fn options(&self) -> RepeatOptions {
        match self {
            Self::Cron { pattern, timezone } => RepeatOptions {
                pattern: Some(cron::pattern(pattern)),
                tz: timezone.as_deref().map(cron::zone),
                ..Default::default()
            },
            Self::Every(every) => RepeatOptions { every: Some(every.as_millis() as u64), ..Default::default() },
        }
    }
}

impl Queues {
    /// Sets or removes a scheduler, whose ticks take its id as their name. Says when the next is.
    pub async fn set_scheduler(
        &self,
        name: &QueueName,
        id: &str,
        repeat: Option<&Repeat>,
    ) -> Result<Option<Timestamp>> {
        let Some(repeat) = repeat else {
            return self.with(name, |queue| async move { queue.remove_job_scheduler(id).await }).await.map(|_| None);
        };
        // Setting it again would delete a tick that is overdue.
        if let Some(next) = self.next_tick(name, id, repeat).await?
            && self.has_tick(name, id, next.millis()).await?
        {
            return Ok(Some(next));
        }
        let wanted = &repeat.options();
        self.with(name, |queue| async move { queue.upsert_job_scheduler(id, wanted.clone(), None, None, None).await })
            .await?;
        self.next_tick(name, id, repeat).await
    }

    /// Nothing unless the scheduler has this timing.
    pub async fn next_tick(&self, name: &QueueName, id: &str, repeat: &Repeat) -> Result<Option<Timestamp>> {
        let (set, wanted) =
            (self.with(name, |queue| async move { queue.get_job_scheduler(id).await }).await?, repeat.options());
        let set = set.filter(|set| (&set.pattern, &set.tz, set.every) == (&wanted.pattern, &wanted.tz, wanted.every));
        Ok(set.and_then(|set| set.next).map(Timestamp::from_millis))
    }

    pub async fn next_ticks(&self, name: &QueueName) -> Result<HashMap<String, Timestamp>> {
        let ticks: HashMap<String, f64> = self.store.scan("ZSCAN", &name.keys().repeat()).await?;
        Ok(ticks.into_iter().map(|(id, next)| (id, Timestamp::from_millis(next as u64))).collect())
    }

    /// Those whose last tick is gone, with no next one.
    pub async fn broken_schedulers(&self, name: &QueueName) -> Result<Vec<String>> {
        let overdue = redis::Cmd::zrangebyscore_limit_withscores(
            name.keys().repeat(),
            0,
            (Timestamp::now() - SURELY_BROKEN).millis(),
            0,
            200,
        );
        let mut broken = Vec::new();
        for (id, next) in self.store.query::<Vec<(String, f64)>>(&overdue).await? {
            if !self.has_tick(name, &id, next as u64).await? {
                broken.push(id);
            }
        }
        Ok(broken)
    }

    async fn has_tick(&self, name: &QueueName, id: &str, at: u64) -> Result<bool> {
        let tick = name.keys().job_key(&format!("repeat:{id}:{at}"));
        let (exists, has_ended): (bool, bool) =
            self.store.pipeline(redis::pipe().exists(&tick).hexists(&tick, "finishedOn")).await?;
        Ok(exists && !has_ended)
    }
}

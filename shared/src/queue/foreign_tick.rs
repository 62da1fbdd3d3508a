//! A job that another program's job scheduler made. The crate adds the next one by the options as it read them, so
//! where it misread them, the next one must be there first.

use bullmq::{JobOptions, job_scheduler::RepeatOptions};
use serde_json::Value;

use super::{ActiveJob, QueueName, Queues};
use crate::{error::Result, store::Place, time::Timestamp};

pub(super) struct ForeignTick<'a> {
    queues: &'a Queues,
    queue: &'a QueueName,
    scheduler: String,
    job: &'a ActiveJob,
    /// When it was meant to run.
    pub at: Timestamp,
    /// Its successor has yet to be added.
    pub is_latest: bool,
    /// The options that its scheduler gives each job, or null.
    pub template: Value,
}

impl Queues {
    pub(super) async fn foreign_tick<'a>(
        &'a self,
        queue: &'a QueueName,
        scheduler: String,
        job: &'a ActiveJob,
    ) -> Result<ForeignTick<'a>> {
        let mut reads = redis::pipe();
        reads.zscore(queue.keys().repeat(), &scheduler).hget(key_of(queue, &scheduler), "opts");
        let (latest, template): (Option<f64>, Option<String>) = self.store.pipeline(&reads).await?;
        let millis = job.id().rsplit(':').next().and_then(|millis| millis.parse().ok()).unwrap_or_default();
        let (at, is_latest) = (Timestamp::from_millis(millis), latest == Some(millis as f64));
        let template = template.and_then(|text| text.parse().ok()).unwrap_or_default();
        Ok(ForeignTick { queues: self, queue, scheduler, job, at, is_latest, template })
    }
}

impl ForeignTick<'_> {
    /// The crate compares a pattern's end date with the time when it adds a tick, and not with the tick's.
    pub fn is_past_the_end(&self, options: &JobOptions) -> bool {
        let end = options.repeat.as_ref().filter(|repeat| repeat.pattern.is_some()).and_then(|repeat| repeat.end_date);
        end.is_some_and(|end| self.at.millis() > end)
    }

    pub async fn add_next(&self, options: &JobOptions, data: &str) -> Result<()> {
        let Self { queues, queue, scheduler, job, .. } = self;
        let mut repeat: RepeatOptions = serde_json::from_value(serde_json::json!(options.repeat)).unwrap_or_default();
        if repeat.pattern.is_some() && self.at > Timestamp::now() {
            repeat.start_date = Some(self.at.millis());
        }
        let has_ended = repeat.end_date.is_some_and(|end| end <= Timestamp::now().millis())
            || repeat.limit.is_some_and(|limit| repeat.count.unwrap_or(1) >= limit);
        if has_ended || !self.is_latest {
            return self.end_chain().await;
        }
        let parsed: Value = data.parse().unwrap_or_default();
        let template = JobOptions { job_id: None, delay: None, timestamp: None, ..options.clone() };
        let upsert = |queue: std::sync::Arc<bullmq::Queue>| {
            let (repeat, parsed, template) = (repeat.clone(), Some(parsed.clone()), Some(template.clone()));
            async move { queue.upsert_job_scheduler(scheduler, repeat, Some(job.name()), parsed, template).await }
        };
        let Some(next) = queues.with(queue, upsert).await? else { return self.end_chain().await };

        // The crate wrote the data and the template again in its own way. Their producer's text goes back.
        let place = Place { key: queue.keys().job_key(next.id()), field: "data".into(), name: String::new() };
        queues.store.swap(&[(&place, parsed.to_string().as_bytes(), data.as_bytes())]).await?;
        let template = self.template.is_object().then(|| ("opts", self.template.to_string()));
        queues.store.query(redis::cmd("HSET").arg((key_of(queue, scheduler), "data", data)).arg(template)).await
    }

    /// Removes the scheduler, unless it has moved on. Left there, it would get ticks with no options.
    pub async fn end_chain(&self) -> Result<()> {
        if self.is_latest {
            self.queues.set_scheduler(self.queue, &self.scheduler, None).await?;
        }
        Ok(())
    }
}

fn key_of(queue: &QueueName, scheduler: &str) -> String {
    format!("{}:{scheduler}", queue.keys().repeat())
}

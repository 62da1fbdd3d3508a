//! Works a BullMQ queue that another program fills. Its jobs keep their own format, and get no record of ours.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    Job,
    handler::SLOTS_PER_SHIFT,
    registry::Registry,
    runner::{Ending, RESULT_NOT_KEPT},
};
use crate::{
    backend::Backend,
    config::ProcessorSettings,
    error::Result,
    id::Tenant,
    queue::{ActiveJob, ForeignJob, JobEnd, QueueName, WorkerPlan},
    store::persist,
    telemetry::JobLog,
    time::{Timestamp, YEAR},
};

/// The options that say what follows a failure, as Node and Python store them. The Rust crate ignores jitter.
#[derive(Deserialize)]
struct Retries {
    #[serde(default)]
    attempts: f64,
    backoff: Option<ForeignBackoff>,
}

#[derive(Deserialize)]
struct ForeignBackoff {
    #[serde(rename = "type")]
    strategy: String,
    #[serde(default)]
    delay: f64,
    #[serde(default)]
    jitter: f64,
}

pub(super) fn plan(backend: &Arc<Backend>, registry: &Arc<Registry>, (prefix, name): &(String, String)) -> WorkerPlan {
    let (dedicated, general) = registry.serving(name);
    let concurrency =
        dedicated.iter().map(|settings| settings.concurrency).max().unwrap_or(ProcessorSettings::default().concurrency);
    let longest = dedicated.iter().chain(&general).map(|settings| settings.timeout.0).max().unwrap_or_default();
    let queue = QueueName { prefix: prefix.clone(), name: name.clone() };
    let shared = Arc::new((backend.clone(), registry.clone(), queue.clone()));
    let handle = move |job| {
        let shared = shared.clone();
        async move { handle(&shared.0, &shared.1, &shared.2, job).await }
    };
    WorkerPlan::new(queue, SLOTS_PER_SHIFT.min(concurrency as usize), longest, handle).foreign()
}

async fn handle(backend: &Backend, registry: &Registry, queue: &QueueName, job: ActiveJob) -> Result<JobEnd> {
    // Processors drop repeats by this id, and BullMQ's own can be used again once its job is gone.
    let id = format!("{}-{queue}-{}-{}", queue.prefix, job.id(), job.added_at());
    let (tenant, attempt) = (Tenant::default(), job.attempts_made() + 1);
    let log = JobLog { id: &id, kind: job.name(), tenant: &tenant, endpoint: None, attempt, trace: None };
    let fail = |code, reason: String| {
        log.dead(code);
        Ok(JobEnd::Fail(reason))
    };
    let (data, options) = match persist(|| backend.queues.stored(queue, &job)).await? {
        ForeignJob::Readable { data, options } => (data, options),
        ForeignJob::Void => return Ok(JobEnd::Complete),
        ForeignJob::NotYet => return Ok(JobEnd::HandBack),
        ForeignJob::Unreadable(cause) => {
            return fail("unreadable", format!("Bullhook cannot read this job's options: {cause}"));
        }
    };
    let (arguments, retries) = match (RawValue::from_string(data), Retries::deserialize(options)) {
        (Ok(arguments), Ok(retries)) => (arguments, retries),
        (Err(cause), _) | (_, Err(cause)) => {
            return fail("unreadable", format!("Bullhook cannot read this job: {cause}"));
        }
    };
    let Some(runner) = registry.route(&queue.name, job.name()) else {
        return fail(
            "no_processor",
            format!("Bullhook has no processor named {queue}/{0}, {0} or {queue}/*", job.name()),
        );
    };

    let Some(_slot) = job.while_taking_work(runner.slots.acquire()).await else { return Ok(JobEnd::HandBack) };
    log.started();
    let work = Job { id: id.clone(), name: job.name().into(), tenant: tenant.clone(), user: None, attempt, arguments };
    let Some(ran) = job.in_time(runner.run(work, None)).await.transpose()? else { return Ok(JobEnd::HandBack) };
    let (failure, may_retry) = match ran.ending {
        Ending::Done { result, .. } => {
            log.completed(ran.duration);
            let as_value = |result: Box<RawValue>| result.get().parse().unwrap_or_else(|_| Value::from(result.get()));
            return Ok(JobEnd::Return(result.map_or(RESULT_NOT_KEPT.into(), as_value)));
        }
        Ending::Snooze(wait) => {
            log.snoozed(wait);
            return job.postpone(Timestamp::now() + wait).await.map(|()| JobEnd::Leave);
        }
        Ending::Failed { failure, may_retry, .. } => (failure, may_retry),
    };
    log.failed(&failure.code, ran.duration);
    if !may_retry || f64::from(attempt) >= retries.attempts {
        return fail(&failure.code, failure.reason);
    }
    let Some(wait) =
        retries.backoff.as_ref().map_or(Some(Duration::ZERO), |backoff| backoff.wait_after(attempt, rand::random()))
    else {
        return fail(
            "unknown_backoff",
            format!("{failure}; not retried, since Bullhook knows only fixed and exponential backoff"),
        );
    };
    backend.queues.spend_attempt(queue, &job, &failure.reason).await?;
    log.retrying(wait);
    job.postpone(Timestamp::now() + wait).await.map(|()| JobEnd::Leave)
}

impl ForeignBackoff {
    /// BullMQ's jitter takes up to its share off the wait. `chance` is from 0 to 1.
    fn wait_after(&self, attempts: u32, chance: f64) -> Option<Duration> {
        let longest = match self.strategy.as_str() {
            "fixed" => self.delay,
            "exponential" => self.delay * 2f64.powi(attempts.min(64) as i32 - 1),
            _ => return None,
        };
        let millis = longest * (1.0 - self.jitter.clamp(0.0, 1.0) * chance);
        Some(Duration::from_millis(millis as u64).min(YEAR))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jitter_takes_up_to_its_share_off() {
        let backoff = |strategy: &str| ForeignBackoff { strategy: strategy.into(), delay: 1000.0, jitter: 0.5 };
        let millis = |strategy, chance| backoff(strategy).wait_after(3, chance).map(|wait| wait.as_millis());
        assert_eq!([millis("fixed", 0.0), millis("fixed", 1.0)], [Some(1000), Some(500)]);
        assert_eq!([millis("exponential", 0.0), millis("exponential", 1.0)], [Some(4000), Some(2000)]);
        assert_eq!(millis("custom", 0.0), None);
    }
}

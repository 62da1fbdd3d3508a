//! Runs a user's processors as a deployment would.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use super::PrivateRedis;
use crate::{
    App, Config, Error, Result, Settings, State,
    id::unique,
    jobs::{Backoff, JobStatus, NewJob, Processor, Processors},
};

/// A private Redis, an app and a worker. A job goes through the queue, the encryption and the retries as in production.
///
/// ```no_run
/// # use bullhook::{jobs::{Job, Outcome, Processor, Processors}, local::Kit};
/// # struct Double;
/// # impl Processor for Double {
/// #     const NAME: &str = "double";
/// #     type Arguments = u32;
/// #     async fn process(&self, job: Job<u32>) -> Outcome { Outcome::done(job.arguments * 2) }
/// # }
/// # async fn test() -> bullhook::Result<()> {
/// let kit = Kit::start(Processors::new().with(Double)).await?;
/// assert_eq!(kit.run::<Double>(21).await?.result.get(), "42");
/// # Ok(())
/// # }
/// ```
pub struct Kit {
    /// For posting with other options, and reading back.
    pub app: Arc<App>,
    _worker: AbortOnDropHandle<Result<()>>,
    _redis: PrivateRedis,
    _folder: TempDir,
}

impl Kit {
    /// It reads no setting from the environment, so it cannot reach a real deployment.
    pub async fn start(processors: Processors) -> Result<Self> {
        let fault = |cause: std::io::Error| Error::Unavailable(cause.to_string());
        let folder = TempDir::new().map_err(fault)?;
        let (redis, key) = (PrivateRedis::start(folder.path()).await.map_err(fault)?, unique() + &unique());
        let settings = [("REDIS_URL", &redis.url), ("BULLHOOK_API_KEY", &key), ("BULLHOOK_ENCRYPTION_KEY", &key)];
        let app = App::new(Config::new(&Settings::from_iter(settings))?, processors)?;
        let working = app.clone();
        let worker = AbortOnDropHandle::new(tokio::spawn(async move { working.work().await }));
        Ok(Self { app, _worker: worker, _redis: redis, _folder: folder })
    }

    /// Posts a job, and gives it once it is completed or dead. Its retries do not wait out their backoff.
    pub async fn run<P: Processor>(&self, arguments: impl Serialize) -> Result<JobStatus> {
        let arguments =
            serde_json::value::to_raw_value(&arguments).map_err(|cause| Error::invalid("arguments", cause))?;
        let backoff = Some(Backoff::fixed(Duration::ZERO));
        let job = NewJob { processor: P::NAME.into(), arguments: Some(&arguments), backoff, ..NewJob::default() };
        let id = self.app.add_job(job, None).await?;
        loop {
            let job = self.app.job(&id).await?;
            if matches!(job.state, State::Completed | State::Dead | State::Cancelled) {
                return Ok(job);
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }
}

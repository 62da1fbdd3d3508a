//! Push notifications, as background jobs.

use std::time::Duration;

use bullhook::jobs::{Backoff, Job, Outcome, Processor, ProcessorSettings};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Notification {
    pub user: u32,
    pub text: String,
}

pub struct Push;

impl Processor for Push {
    const NAME: &str = "push";
    type Arguments = Notification;

    fn settings(&self) -> ProcessorSettings {
        ProcessorSettings {
            retry: 3,
            backoff: Backoff::exponential(Duration::from_secs(2)),
            keep_completed: Some(100),
            keep_failed: Some(500),
            ..ProcessorSettings::default()
        }
    }

    /// The log stands where a push service would. If a call to one failed, this would answer `Outcome::retry`.
    async fn process(&self, job: Job<Notification>) -> Outcome {
        tracing::info!(user = job.arguments.user, text = job.arguments.text, "push notification");
        Outcome::done(())
    }
}

//! The processors that the shipped binaries run. Add yours here, or to a crate of your own: see `docs/jobs.md`.

use serde_json::value::RawValue;

use super::{Job, Outcome, Processor, Processors};

/// Every built-in processor.
pub fn built_in() -> Processors {
    Processors::new().with(Log)
}

/// Prints its name and arguments.
struct Log;

impl Processor for Log {
    const NAME: &str = "log";
    type Arguments = Box<RawValue>;

    async fn process(&self, job: Job<Self::Arguments>) -> Outcome {
        tracing::info!(job_id = job.id, name = job.name, arguments = job.arguments.get(), message = "log");
        Outcome::done(())
    }
}

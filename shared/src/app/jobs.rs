//! The controls on jobs, processors and schedules.

use super::App;
use crate::{
    error::Result,
    id::{Label, RecordId},
    jobs::ProcessorStatus,
    store::State,
};

impl App {
    /// Cancels a job that is yet to run, or erases one that has finished.
    pub async fn delete_job(&self, id: &RecordId) -> Result<()> {
        match self.job(id).await?.state {
            State::Completed | State::Dead | State::Cancelled => self.upkeep.erase_record(id).await,
            _ => self.cancel_job(id).await,
        }
    }

    /// Starts no more of a processor's jobs, on any worker. New ones wait.
    pub async fn pause_processor(&self, name: &str) -> Result<ProcessorStatus> {
        self.jobs.set_paused(name, true).await
    }

    /// Starts a paused processor's jobs again.
    pub async fn resume_processor(&self, name: &str) -> Result<ProcessorStatus> {
        self.jobs.set_paused(name, false).await
    }

    /// Posts a schedule's job at once. Its timer stays as it is.
    pub async fn run_schedule(&self, id: &Label, idempotency_key: Option<Label>) -> Result<RecordId> {
        self.schedules.run_now(id, idempotency_key).await
    }
}

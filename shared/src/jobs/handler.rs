//! What a worker does with one job of a processor's queue.

use std::sync::Arc;

use super::{
    Job,
    job::Terms,
    job_log, queue_of,
    runner::{Ending, Ran, Runner},
};
use crate::{
    backend::Backend,
    booth::{self, Answer, Booth, Report, Ticket},
    error::Result,
    id::{Lane, RunId},
    queue::{ActiveJob, QueueName, Verdict, WorkerPlan},
    store::{Script, Snapshot, State},
    time::Timestamp,
};

/// A processor that may run more at once than this gets further shifts.
pub(super) const SLOTS_PER_SHIFT: usize = 100;

const MODULES: &[crate::store::Module] = &[
    ("desk", include_str!("lua/desk.lua")),
    ("start", include_str!("lua/start.lua")),
    ("settle", include_str!("lua/settle.lua")),
    ("keep", include_str!("lua/keep.lua")),
];
static BOOTH: Script = Script::new(&[MODULES], booth::LUA);

pub(super) struct Handler {
    backend: Arc<Backend>,
    queue: QueueName,
    runner: Arc<Runner>,
    booth: Booth,
}

impl Handler {
    pub fn new(backend: &Arc<Backend>, name: Lane, runner: Arc<Runner>) -> Arc<Self> {
        let keep = serde_json::json!({
            "keep_completed": runner.settings.keep_completed,
            "keep_failed": runner.settings.keep_failed,
            "retention": backend.config.retention.as_secs() + 1,
        });
        let booth = Booth::new(backend.clone(), &BOOTH, keep);
        Arc::new(Self { queue: queue_of(backend, &name), backend: backend.clone(), runner, booth })
    }

    pub fn plan(self: &Arc<Self>) -> WorkerPlan {
        let (handler, settings) = (self.clone(), &self.runner.settings);
        let slots = SLOTS_PER_SHIFT.min(settings.concurrency as usize);
        let plan =
            WorkerPlan::new(self.queue.clone(), slots, settings.timeout.0, move |job| handler.clone().handle(job));
        plan.limited_to(settings.concurrency).keeping(settings.keep_completed.unwrap_or_default())
    }

    async fn handle(self: Arc<Self>, job: ActiveJob) -> Result<Verdict> {
        let Ok(run) = job.id().parse::<RunId>() else { return Ok(Verdict::Fail("not_added_through_bullhook".into())) };
        let (mut ticket, mut _quarantine) = (Ticket::for_job(&job), None);
        loop {
            let (answer, Some(mut record)) = self.booth.ask(&ticket, Some(&run)).await? else {
                return Ok(Verdict::Complete);
            };
            match answer {
                Answer::Send(_) => {
                    if let Some(verdict) = self.attempt(&job, &run, &ticket, &mut record).await? {
                        return Ok(verdict);
                    }
                }
                Answer::Suspect => {
                    let entry = self.backend.quarantine.enter(&run.delivery.lane, self.runner.engine.quarantine());
                    let Some(alone) = job.in_time(entry).await else {
                        return Ok(Verdict::HandBack);
                    };
                    (_quarantine, ticket.is_alone) = (Some(alone), true);
                }
                Answer::Buried => {
                    job_log(run.delivery.record.as_str(), &record.header, record.attempt(), record.trace.as_ref())
                        .dead(&record.delivery.cause);
                    return Ok(Verdict::Fail(record.delivery.cause));
                }
                Answer::Dead => return Ok(Verdict::Fail(record.delivery.cause)),
                Answer::Superseded => return Ok(Verdict::Leave),
                Answer::Finished | Answer::Cancelled => return Ok(Verdict::Complete),
                Answer::Wait(_) | Answer::Noted | Answer::Park => unreachable!("jobs do not pass the gate"),
            }
        }
    }

    /// `None` if the report came too late to count.
    async fn attempt(
        &self,
        job: &ActiveJob,
        run: &RunId,
        ticket: &Ticket,
        record: &mut Snapshot,
    ) -> Result<Option<Verdict>> {
        let (id, terms) = (&run.delivery.record, Terms::of(&record.header)?);
        let ran = job.in_time(self.run(run, record, &terms)).await;
        let log = job_log(id.as_str(), &record.header, record.attempt(), record.trace.as_ref());
        let plain = |state| Report::plain(ticket, record, state);
        if !matches!(ran, Some(Ok(_))) {
            self.booth.tell(&Arc::new(plain(State::Waiting))).await?;
        }
        let Some(ran) = ran.transpose()? else { return Ok(Some(Verdict::HandBack)) };

        let tries = record.delivery.tries + 1;
        let mut report = match &ran.ending {
            Ending::Done { .. } => plain(State::Completed),
            Ending::Snooze(wait) => plain(State::Waiting).after(*wait),
            Ending::Failed { may_retry: true, .. } if tries < terms.retry => {
                plain(State::Waiting).after(terms.backoff.wait_after(tries))
            }
            Ending::Failed { .. } => plain(State::Dead),
        };
        if let Ending::Failed { failure, .. } = &ran.ending {
            report.code = failure.code.to_string();
            log.failed(&report.code, ran.duration);
        }
        let seal = |attempt| self.backend.vault.seal_json(id.as_str(), &attempt);
        report.sealed_attempt = ran.attempt(record.attempt()).map(seal).unwrap_or_default();
        let report = Arc::new(report);
        // A report does not count a second time if its reply was lost, and asking again would skip the wait. BullMQ
        // refuses to move the job if it is really another's by now.
        if !self.booth.tell(&report).await? && report.state != State::Waiting {
            return Ok(None);
        }
        Ok(Some(match (report.state, &ran.ending) {
            (State::Completed, _) => {
                log.completed(ran.duration);
                Verdict::Complete
            }
            (State::Dead, _) => {
                log.dead(&report.code);
                Verdict::Fail(report.code.clone())
            }
            (_, Ending::Snooze(_)) => {
                log.snoozed(report.retry_wait());
                job.postpone(Timestamp::now() + report.retry_wait()).await.map(|()| Verdict::Leave)?
            }
            _ => {
                log.retrying(report.retry_wait());
                Verdict::Retry(report.code.clone())
            }
        }))
    }

    async fn run(&self, run: &RunId, record: &mut Snapshot, terms: &Terms) -> Result<Ran> {
        let (Backend { store, vault, .. }, id) = (&*self.backend, &run.delivery.record);
        let sealed = match record.sealed_body.take() {
            Some(sealed) => sealed,
            None => Box::pin(store.large_body(id)).await?,
        };
        let job = Job {
            id: id.to_string(),
            name: record.header.type_name.clone(),
            tenant: record.header.tenant.clone(),
            user: terms.user.clone(),
            attempt: record.attempt(),
            arguments: vault.open_json(id.as_str(), sealed)?,
        };
        job_log(id.as_str(), &record.header, job.attempt, record.trace.as_ref()).started();
        self.runner.run(job, record.trace.clone()).await
    }
}

//! A job as its producer posts it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Jobs;
use crate::{
    config::Backoff,
    error::{Error, Result},
    id::{Kind, Label, Tenant},
    intake::{Accepted, Submission},
    json,
    store::Header,
    telemetry::TraceParent,
    time::Span,
};

/// BullMQ's own limit.
const LOWEST_PRIORITY: u32 = 2_097_151;

/// Work for a named processor.
#[derive(Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewJob<'a> {
    /// The processor's name.
    #[schema(example = "log")]
    pub processor: String,
    /// Any JSON, up to 256 KiB; null if left out.
    #[serde(borrow)]
    #[schema(value_type = Option<Value>)]
    pub arguments: Option<&'a RawValue>,
    /// Whose it is; `default` if left out.
    pub tenant: Option<Tenant>,
    /// Attempts in all. The processor's setting, 5 by default, if left out.
    #[schema(minimum = 1, maximum = 1000)]
    pub retry: Option<u32>,
    /// How long to wait before the first attempt.
    pub delay: Option<Span>,
    /// The processor's setting, exponential from 2 s by default, if left out.
    pub backoff: Option<Backoff>,
    /// As in BullMQ: jobs with none or 0 go first, then 1, 2 and so on.
    pub priority: Option<u32>,
    /// The same request under the same key gets the same id, and runs once.
    pub idempotency_key: Option<Label>,
}

/// Who posts a job. Each has idempotency keys of their own.
#[derive(Clone, PartialEq)]
pub(crate) enum Asker {
    Backend,
    User(String),
    Anonymous,
    Schedule,
}

/// What a job's record notes beside its header, for a replay to queue it the same way.
#[derive(Serialize, Deserialize)]
pub(super) struct Terms {
    pub retry: u32,
    pub backoff: Backoff,
    pub priority: u32,
    pub user: Option<String>,
}

impl Terms {
    pub fn of(header: &Header) -> Result<Self> {
        serde_json::from_str(&header.note).map_err(|cause| Error::Unreadable(format!("a job's terms: {cause}")))
    }
}

impl Jobs {
    pub fn accept(&self, job: NewJob, asker: Asker, trace: Option<TraceParent>) -> Result<Accepted> {
        let runner = self.registry.named(&job.processor)?;
        let arguments = job.arguments.unwrap_or(RawValue::NULL);
        json::check_size("arguments", arguments.get())?;
        runner.engine.check(arguments)?;
        let (retry, backoff) =
            (job.retry.unwrap_or(runner.settings.retry), job.backoff.unwrap_or(runner.settings.backoff));
        backoff.check(retry)?;
        let priority = job.priority.unwrap_or_default();
        if priority > LOWEST_PRIORITY {
            return Err(Error::invalid("priority", format_args!("expected 0 to {LOWEST_PRIORITY}")));
        }

        let (key_owner, user) = match asker {
            Asker::Backend => (String::new(), None),
            Asker::Anonymous => ("anonymous".into(), None),
            Asker::Schedule => ("schedule".into(), None),
            Asker::User(user) => (format!("user {user}"), Some(user)),
        };
        // As asked for, so that a repeat is still one after the processor's defaults have changed.
        let options = serde_json::to_string(&(job.retry, job.backoff, priority)).expect("plain JSON");
        let mut accepted = self.backend.accept(Submission {
            kind: Kind::Job,
            tenant: job.tenant.unwrap_or_default(),
            type_name: &job.processor,
            body: arguments.get(),
            delay: job.delay.unwrap_or_default().0,
            key: job.idempotency_key.as_ref(),
            key_owner: &key_owner,
            options: &options,
            trace,
        });
        accepted.header.note = serde_json::to_string(&Terms { retry, backoff, priority, user }).expect("plain JSON");
        Ok(accepted)
    }
}

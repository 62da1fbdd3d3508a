//! The log lines of one job's state changes. None of them carries a payload, a reply or a URL.

use std::time::Duration;

use super::TraceParent;
use crate::id::Tenant;

pub(crate) struct JobLog<'a> {
    pub id: &'a str,
    pub kind: &'a str,
    pub tenant: &'a Tenant,
    pub endpoint: Option<&'a str>,
    pub attempt: u32,
    pub trace: Option<&'a TraceParent>,
}

macro_rules! job_line {
    ($level:ident, $job:expr, $($rest:tt)+) => {
        tracing::$level!(
            job_id = $job.id,
            "type" = $job.kind,
            tenant = $job.tenant.as_str(),
            endpoint = $job.endpoint,
            attempt = $job.attempt,
            trace_id = $job.trace.map(TraceParent::trace_id),
            $($rest)+
        )
    };
}

impl JobLog<'_> {
    pub fn queued(&self) {
        job_line!(info, self, message = "job queued");
    }

    pub fn started(&self) {
        job_line!(info, self, message = "job started");
    }

    pub fn completed(&self, took: Duration) {
        job_line!(info, self, duration_ms = took.as_millis() as u64, message = "job completed");
    }

    pub fn failed(&self, reason: &str, took: Duration) {
        job_line!(warn, self, reason, duration_ms = took.as_millis() as u64, message = "job failed");
    }

    pub fn retrying(&self, delay: Duration) {
        job_line!(info, self, delay_ms = delay.as_millis() as u64, message = "retry triggered");
    }

    pub fn snoozed(&self, delay: Duration) {
        job_line!(info, self, delay_ms = delay.as_millis() as u64, message = "job snoozed");
    }

    pub fn dead(&self, reason: &str) {
        job_line!(error, self, reason, message = "job dead-lettered");
    }

    pub fn cancelled(&self) {
        job_line!(info, self, message = "job cancelled");
    }
}

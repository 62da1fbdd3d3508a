//! Logs: one JSON object a line on standard output.

mod format;
mod output;
mod trace;

use std::{str::FromStr, sync::OnceLock, time::Duration};

use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

pub use self::{output::flush, trace::TraceParent};
use crate::{id::Tenant, time::Timestamp};

static DIALECT: OnceLock<Dialect> = OnceLock::new();

/// Whose field names a log line uses.
#[derive(Clone, Debug, Default)]
pub(crate) enum Dialect {
    #[default]
    Plain,
    Aws,
    /// Cloud Logging links a line to its trace only when the project is known.
    Google {
        project: Option<String>,
    },
}

/// Levels by module, such as `info` or `warn,bullhook=debug`.
#[derive(Clone, Debug)]
pub(crate) struct LogFilter(Targets);

impl FromStr for LogFilter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // `Targets` would take a misspelt level for a module's name, and log nothing.
        let text = text.replace(' ', "");
        if let Some(word) = text.split(',').find(|part| !part.contains('=') && part.parse::<LevelFilter>().is_err()) {
            return Err(format!("{word} is not one of off, error, warn, info, debug and trace"));
        }
        text.parse().map(Self).map_err(|cause| cause.to_string())
    }
}

/// Sends `tracing` events to standard output, unless the program already has a subscriber of its own.
pub(crate) fn init(filter: &LogFilter, dialect: &Dialect) {
    let lines = format::JsonLines { filter: filter.0.clone(), dialect: dialect.clone() };
    if tracing_subscriber::registry().with(lines).try_init().is_ok() {
        DIALECT.get_or_init(|| dialect.clone());
        output::flush_regularly();
    }
}

/// Logs figures, each with its name and unit, whatever the log's filter: in CloudWatch's embedded metric format on
/// Lambda, and for log-based metrics on Cloud Run. Anywhere else, `/metrics` has them.
pub(crate) fn metrics(namespace: &str, metrics: &[(&str, &str, f64)]) {
    let described: Vec<_> = metrics.iter().map(|(name, unit, _)| json!({ "Name": name, "Unit": unit })).collect();
    let directive = json!({ "Namespace": "Bullhook", "Dimensions": [["namespace"]], "Metrics": described });
    let now = Timestamp::now();
    let mut line =
        json!({ "time": now, "level": "INFO", "severity": "INFO", "message": "metrics", "namespace": namespace });
    metrics.iter().for_each(|&(name, _, value)| line[name] = value.into());
    match DIALECT.get() {
        Some(Dialect::Aws) => line["_aws"] = json!({ "Timestamp": now.millis(), "CloudWatchMetrics": [directive] }),
        Some(Dialect::Google { .. }) => {}
        _ => return,
    }
    output::write(format!("{line}\n").as_bytes());
}

/// The log lines of one job's state changes. None of them carries a payload, a reply or a URL.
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

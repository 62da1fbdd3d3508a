//! Logs: one JSON object a line on standard output.

mod format;
mod job_log;
mod output;
mod trace;

use std::{str::FromStr, sync::OnceLock};

use serde_json::json;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

pub(crate) use self::job_log::JobLog;
pub use self::{output::flush, trace::TraceParent};
use crate::time::Timestamp;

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

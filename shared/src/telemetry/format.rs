//! Turns a `tracing` event into a line of JSON.

use std::{fmt, io::Write, time::SystemTime};

use serde::Serialize;
use tracing::{
    Event, Level, Metadata, Subscriber,
    field::{Field, Visit},
    subscriber::Interest,
};
use tracing_subscriber::{Layer, filter::Targets, layer::Context};

use super::{Dialect, output};

/// Below `info`, these libraries print addresses, headers or whole requests, keys included.
const INDISCREET: [&str; 5] = ["lambda_", "aws_", "google_cloud_", "h2::", "reqwest::"];

pub(super) struct JsonLines {
    pub filter: Targets,
    pub dialect: Dialect,
}

impl<S: Subscriber> Layer<S> for JsonLines {
    fn register_callsite(&self, callsite: &'static Metadata<'static>) -> Interest {
        let (target, level) = (callsite.target(), callsite.level());
        let may_leak = *level > Level::INFO && INDISCREET.iter().any(|library| target.starts_with(library));
        let wanted = callsite.is_event() && !may_leak && self.filter.would_enable(target, level);
        if wanted { Interest::always() } else { Interest::never() }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line { bytes: Vec::with_capacity(320), dialect: &self.dialect };
        let _ = write!(line.bytes, r#"{{"time":"{}""#, humantime::format_rfc3339_millis(SystemTime::now()));
        match (&self.dialect, *event.metadata().level()) {
            (Dialect::Google { .. }, Level::WARN) => line.add("severity", "WARNING"),
            (Dialect::Google { .. }, Level::TRACE) => line.add("severity", "DEBUG"),
            (Dialect::Google { .. }, level) => line.add("severity", level.as_str()),
            (_, level) => line.add("level", level.as_str()),
        }
        event.record(&mut line);
        line.bytes.extend(b"}\n");
        output::write(&line.bytes);
    }
}

struct Line<'a> {
    bytes: Vec<u8>,
    dialect: &'a Dialect,
}

impl Line<'_> {
    /// Names come from the source code, so they need no escaping.
    fn add(&mut self, name: &'static str, value: impl Serialize) {
        for part in [",\"", name, "\":"] {
            self.bytes.extend_from_slice(part.as_bytes());
        }
        let _ = serde_json::to_writer(&mut self.bytes, &value);
    }

    fn link_trace(&mut self, id: &str) {
        match self.dialect {
            Dialect::Google { project: Some(project) } => {
                self.add("logging.googleapis.com/trace", format_args!("projects/{project}/traces/{id}"));
            }
            Dialect::Aws => {
                if let Some((time, rest)) = id.split_at_checked(8) {
                    self.add("xray_trace_id", format_args!("1-{time}-{rest}"));
                }
            }
            _ => {}
        }
    }
}

impl Visit for Line<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field.name(), value);
        if field.name() == "trace_id" {
            self.link_trace(value);
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.add(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field.name(), value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.add(field.name(), format_args!("{value:?}"));
    }
}

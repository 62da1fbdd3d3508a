//! A job's options as Node means them.

use bullmq::JobOptions;
use serde::Deserialize;
use serde_json::{Value, json};

/// Node takes any number for these, or its text. The crate drops every option, retention included, if one is not whole.
const COUNTS: &[&str] = &["attempts", "priority", "stackTraceLimit", "keepLogs"];
const AMOUNTS: &[&str] = &[
    "delay",
    "timestamp",
    "prevMillis",
    "sizeLimit",
    "ttl",
    "removeOnComplete",
    "removeOnFail",
    "age",
    "count",
    "every",
    "limit",
    "offset",
    "startDate",
    "endDate",
];

pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// Milliseconds since 1970, from a number or from text that names its zone.
pub(super) fn date(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| {
        let text = value.as_str()?;
        // JavaScript reads a bare date as UTC.
        let parse = |text: &str| chrono::DateTime::parse_from_rfc3339(text).ok();
        Some(parse(text).or_else(|| parse(&format!("{text}T00:00:00Z")))?.timestamp_millis() as f64)
    })
}

/// As the crate reads them. Where it cannot, it acts as if there were none.
pub(super) fn read(options: &Value) -> serde_json::Result<JobOptions> {
    JobOptions::deserialize(options)
}

/// The same options, spelt so that the crate can read them.
pub(super) fn respelt(mut options: Value) -> Value {
    if let Some(backoff) = options.get_mut("backoff").filter(|backoff| backoff.is_number()) {
        *backoff = json!({ "type": "fixed", "delay": backoff });
    }
    make_whole(&mut options);
    options
}

fn make_whole(options: &mut Value) {
    let Value::Object(fields) = options else { return };
    fields.retain(|name, value| {
        make_whole(value);
        let most = if COUNTS.contains(&name.as_str()) { u32::MAX.into() } else { u64::MAX };
        let is_numeric = most < u64::MAX || AMOUNTS.contains(&name.as_str());
        match number(value).or_else(|| date(value)).filter(|_| is_numeric) {
            // To Node, a delay or a limit below zero is none.
            Some(number) if number < 0.0 => return false,
            Some(number) => *value = (number.ceil() as u64).min(most).into(),
            None => {}
        }
        true
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_read_as_node_means_them() {
        for (written, meant) in [
            (json!({ "delay": -500, "removeOnFail": -1 }), json!({})),
            (json!({ "attempts": "3", "delay": 1.5 }), json!({ "attempts": 3, "delay": 2 })),
            (json!({ "attempts": 9.007199254741e15 }), json!({ "attempts": u32::MAX })),
            (json!({ "backoff": 10.5 }), json!({ "backoff": { "type": "fixed", "delay": 11 } })),
            (
                json!({ "repeat": { "startDate": "1970-01-02", "endDate": "1970-01-01T01:00:01+01:00" } }),
                json!({ "repeat": { "startDate": 86_400_000, "endDate": 1000 } }),
            ),
            (
                json!({ "jobId": "7", "backoff": { "type": "fixed", "jitter": 0.5 } }),
                json!({ "jobId": "7", "backoff": { "type": "fixed", "jitter": 0.5 } }),
            ),
        ] {
            assert_eq!((respelt(written), respelt(meant.clone())), (meant.clone(), meant.clone()));
            assert!(read(&meant).is_ok(), "{meant}");
        }
    }
}

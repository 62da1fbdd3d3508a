//! The figures as Prometheus text, and as the log line that both clouds make metrics from. No label is a user's text.

use std::fmt::Write;

use super::{Monitor, Rates, Stats};
use crate::{error::Result, telemetry};

/// The counter of each bucket that `lua/record.lua` keeps, and its bound in seconds.
const LATENCY_BUCKETS: [(&str, &str); 6] = [
    ("latency_10", "0.01"),
    ("latency_100", "0.1"),
    ("latency_1000", "1"),
    ("latency_10000", "10"),
    ("latency_100000", "100"),
    ("latency_more", "+Inf"),
];

impl Monitor {
    pub async fn prometheus(&self) -> Result<String> {
        let (stats, counters) = self.read().await?;
        let (Stats { totals, redis, .. }, mut text) = (&stats, String::new());
        let mut family = |name: &str, help: &str, series: &[(String, f64)]| {
            let kind = match name.rsplit('_').next() {
                Some("total") => "counter",
                _ if name.starts_with("delivery_latency") => "histogram",
                _ => "gauge",
            };
            let _ = writeln!(text, "# HELP bullhook_{name} {help}\n# TYPE bullhook_{name} {kind}");
            series.iter().for_each(|(suffix, value)| _ = writeln!(text, "bullhook_{name}{suffix} {value}"));
        };

        let sizes = stats.queues.iter().flat_map(|(queue, size)| {
            let queue = label(queue);
            let states = [("waiting", size.waiting), ("active", size.active), ("delayed", size.delayed)];
            states.map(|(state, count)| (format!(r#"{{queue="{queue}",state="{state}"}}"#), count as f64))
        });
        family("queue_size", "Pending jobs.", &sizes.collect::<Vec<_>>());
        let failed = stats.failed_in_existing_queues.iter();
        let failed: Vec<_> =
            failed.map(|(queue, &count)| (format!(r#"{{queue="{}"}}"#, label(queue)), count as f64)).collect();
        if !failed.is_empty() {
            family("queue_failed", "Jobs in an existing BullMQ queue's failed set.", &failed);
        }
        for (name, help, value) in [
            ("oldest_due_seconds", "How long the longest-waiting due job has waited.", stats.oldest_due_seconds),
            ("jobs_completed_total", "Attempts that succeeded.", totals.completed as f64),
            ("jobs_failed_total", "Attempts that failed.", totals.failed as f64),
            ("retries_total", "Failures that were followed by a retry.", totals.retried as f64),
            ("dead_lettered_total", "Deliveries and jobs that became dead letters.", totals.dead as f64),
            ("stalled_jobs_total", "Jobs that started again because their worker died.", totals.stalled as f64),
            ("endpoints_disabled_total", "Endpoints that were disabled for failing.", totals.disabled as f64),
            ("dead_letters", "Dead letters that are kept now.", stats.dead_letters as f64),
            ("data_lost", "1 for a day after Redis has lost its data.", stats.data_lost_at.is_some().into()),
            ("shifts", "Shifts that are taking work.", stats.shifts as f64),
            ("redis_memory_bytes", "Memory that Redis uses.", redis.used_memory.unwrap_or_default() as f64),
            ("redis_memory_ratio", "That over its limit.", redis.memory_share),
            (
                "drain_heartbeat_timestamp_seconds",
                "When the drain last ran.",
                stats.last_drain_at.unwrap_or_default().millis() as f64 / 1e3,
            ),
        ] {
            family(name, help, &[(String::new(), value)]);
        }
        let (mut latency, mut count) = (Vec::new(), 0.0);
        for (counter, bound) in LATENCY_BUCKETS {
            count += counters.get(counter).copied().unwrap_or_default() as f64;
            latency.push((format!(r#"_bucket{{le="{bound}"}}"#), count));
        }
        latency.extend([("_sum".into(), totals.latency_ms as f64 / 1e3), ("_count".into(), count)]);
        family("delivery_latency_seconds", "From due to done.", &latency);
        Ok(text)
    }
}

/// An existing queue's name is the operator's choice.
fn label(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n")
}

/// Counts are since the last such line.
pub(super) fn log(namespace: &str, stats: &Stats, rates: &Rates) {
    let metrics = [
        ("queue_waiting", "Count", stats.queue.waiting as f64),
        ("queue_active", "Count", stats.queue.active as f64),
        ("queue_delayed", "Count", stats.queue.delayed as f64),
        ("oldest_due_seconds", "Seconds", stats.oldest_due_seconds),
        ("jobs_per_second", "Count/Second", rates.jobs_per_second),
        ("failure_rate", "None", rates.failure_rate),
        ("retries", "Count", rates.change.retried as f64),
        ("dead_letters", "Count", stats.dead_letters as f64),
        ("dead_lettered", "Count", rates.change.dead as f64),
        ("stalled_jobs", "Count", rates.change.stalled as f64),
        ("endpoints_disabled", "Count", rates.change.disabled as f64),
        ("latency_ms", "Milliseconds", rates.latency_ms),
        ("redis_memory_ratio", "None", stats.redis.memory_share),
        ("redis_memory_bytes", "Bytes", stats.redis.used_memory.unwrap_or_default() as f64),
        ("data_lost", "Count", stats.data_lost_at.is_some().into()),
        ("drain_heartbeat", "Count", 1.0),
    ];
    telemetry::metrics(namespace, &metrics);
}

//! Jobs that Node or Python added. The Rust crate misreads some of them without a word, so their text is read instead.

use bullmq::JobOptions;
use serde_json::{Value, json};

use super::{ActiveJob, QueueName, Queues, Repeat, cron};
use crate::{error::Result, time::Timestamp};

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

pub(crate) enum ForeignJob {
    /// `data` is exactly as its producer wrote it.
    Readable {
        data: String,
        options: Value,
    },
    /// It must be handed back and fetched again first.
    NotYet,
    /// A tick that Node would not have added.
    Void,
    Unreadable(String),
}

impl Queues {
    pub async fn stored(&self, name: &QueueName, job: &ActiveJob) -> Result<ForeignJob> {
        let key = name.keys().job_key(job.id());
        let (data, options, scheduler): (Option<String>, Option<String>, Option<String>) =
            self.store.query(redis::cmd("HMGET").arg((&key, "data", "opts", "rjk"))).await?;
        let (data, written) = (data.unwrap_or_else(|| "{}".into()), options.as_deref().unwrap_or("{}"));
        let written: Value = written.parse().unwrap_or_default();
        let mut options = mended(written.clone());
        let is_misread = options != written;
        let mut read = read(&options);

        let mut is_early = false;
        if let Some(scheduler) = scheduler {
            let tick = self.foreign_tick(name, scheduler, job).await?;
            match &mut read {
                Err(cause) => {
                    cause.push_str("; its scheduler cannot go on, and is removed");
                    tick.end_chain().await?;
                }
                Ok(read) if tick.is_past_the_end(read) => return tick.end_chain().await.map(|()| ForeignJob::Void),
                // For one that was promoted, the crate would take this very tick to be the next.
                Ok(read) if is_misread || tick.at > Timestamp::now() => tick.add_next(read, &data).await?,
                // The crate adds the next tick when it lets go of this one. Done first, a crash cannot end the chain.
                Ok(_) => is_early = tick.is_latest && job.start_number() == 1,
            }
            // The crate leaves jitter out of the ticks that it adds.
            if !is_misread && let Some(backoff) = mended(tick.template).get("backoff") {
                options["backoff"] = backoff.clone();
            }
        }
        Ok(match read {
            Err(cause) => ForeignJob::Unreadable(cause),
            Ok(_) if is_misread => self
                .store
                .query(&redis::Cmd::hset(&key, "opts", options.to_string()))
                .await
                .map(|()| ForeignJob::NotYet)?,
            Ok(_) if is_early => ForeignJob::NotYet,
            Ok(_) => ForeignJob::Readable { data, options },
        })
    }

    /// Counts a failure as Node does, for a retry whose wait the crate could not work out.
    pub async fn spend_attempt(&self, name: &QueueName, job: &ActiveJob, reason: &str) -> Result<()> {
        let fields = ("atm", job.attempts_made() + 1, "failedReason", reason);
        self.store.query(redis::cmd("HSET").arg(name.keys().job_key(job.id())).arg(fields)).await
    }
}

fn read(options: &Value) -> Result<JobOptions, String> {
    let read: JobOptions = serde::Deserialize::deserialize(options).map_err(|cause| cause.to_string())?;
    if let Some(repeat) = &read.repeat
        && let Some(pattern) = repeat.pattern.clone()
    {
        Repeat::Cron { pattern, timezone: repeat.tz.clone() }.check().map_err(|cause| cause.to_string())?;
    }
    Ok(read)
}

/// The same options, as Node means them and as the crate can read them.
fn mended(mut options: Value) -> Value {
    if let Some(backoff) = options.get_mut("backoff").filter(|backoff| backoff.is_number()) {
        *backoff = json!({ "type": "fixed", "delay": backoff });
    }
    if let Some(Value::String(pattern)) = options.pointer_mut("/repeat/pattern") {
        *pattern = cron::pattern(pattern);
    }
    if let Some(Value::String(zone)) = options.pointer_mut("/repeat/tz") {
        *zone = cron::zone(zone);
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
        match value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|_| is_numeric) {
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
                json!({ "repeat": { "pattern": "0/15 * * * *", "tz": "utc" } }),
                json!({ "repeat": { "pattern": "0-59/15 * * * *", "tz": "UTC" } }),
            ),
            (
                json!({ "jobId": "7", "backoff": { "type": "fixed", "jitter": 0.5 } }),
                json!({ "jobId": "7", "backoff": { "type": "fixed", "jitter": 0.5 } }),
            ),
        ] {
            assert_eq!((mended(written), mended(meant.clone())), (meant.clone(), meant.clone()));
            assert!(read(&meant).is_ok(), "{meant}");
        }
    }
}

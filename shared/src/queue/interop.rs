//! Jobs that Node or Python added. The Rust crate misreads some of them without a word, so their text is read instead.

use bullmq::JobOptions;
use serde_json::Value;

use super::{ActiveJob, QueueName, Queues};
use crate::error::Result;

pub(crate) enum Stored {
    /// The job's JSON, exactly as its producer wrote it.
    Readable {
        data: String,
        options: String,
    },
    /// Its options were rewritten so that the crate reads them. It must be fetched again.
    Mended,
    Unreadable(String),
}

impl Queues {
    pub async fn stored(&self, name: &QueueName, job: &ActiveJob) -> Result<Stored> {
        let key = name.keys().job_key(job.id());
        let fields: (Option<String>, Option<String>) =
            self.store.query(redis::cmd("HMGET").arg((&key, "data", "opts"))).await?;
        let (data, options) = (fields.0.unwrap_or_else(|| "{}".into()), fields.1.unwrap_or_else(|| "{}".into()));
        // One fraction, such as a delay of 1.5, makes the crate drop every option, retention included.
        let Err(misread) = serde_json::from_str::<JobOptions>(&options) else {
            return Ok(Stored::Readable { data, options });
        };
        let mut mended: Value = options.parse().unwrap_or_default();
        round_numbers(&mut mended);
        if serde_json::from_value::<JobOptions>(mended.clone()).is_err() {
            return Ok(Stored::Unreadable(misread.to_string()));
        }
        self.store.query(&redis::Cmd::hset(&key, "opts", mended.to_string())).await.map(|()| Stored::Mended)
    }

    /// Counts a failure as Node does, for a retry whose wait the crate could not work out.
    pub async fn spend_attempt(&self, name: &QueueName, job: &ActiveJob, reason: &str) -> Result<()> {
        let fields = ("atm", job.attempts_made() + 1, "failedReason", reason);
        self.store.query(redis::cmd("HSET").arg(name.keys().job_key(job.id())).arg(fields)).await
    }
}

fn round_numbers(options: &mut Value) {
    match options {
        Value::Object(fields) => {
            fields.iter_mut().filter(|(name, _)| *name != "jitter").for_each(|(_, value)| round_numbers(value))
        }
        Value::Number(number) => {
            if let Some(fraction) = number.as_f64().filter(|&fraction| number.is_f64() && fraction >= 0.0) {
                *options = (fraction.ceil() as u64).into();
            }
        }
        _ => {}
    }
}

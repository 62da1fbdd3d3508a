//! BullMQ's event streams, and the age of its waiting jobs.

use std::collections::HashMap;

use super::{QueueName, Queues};
use crate::{error::Result, time::Timestamp};

const ENTRIES_PER_READ: usize = 1000;

pub(crate) struct StreamEntry {
    /// Which of the queues that were asked about.
    pub queue: usize,
    pub id: String,
    pub at: Timestamp,
    pub event: String,
    pub job_id: String,
}

type Entries = Vec<(String, HashMap<String, String>)>;

impl Queues {
    /// The id of the last entry of each stream. The queues are all of this namespace.
    pub async fn stream_ends(&self, names: &[QueueName]) -> Result<Vec<String>> {
        let mut reads = redis::pipe();
        for name in names {
            reads.cmd("XREVRANGE").arg((name.keys().events(), "+", "-", "COUNT", 1));
        }
        let ends: Vec<Entries> = self.store.pipeline(&reads).await?;
        Ok(ends.into_iter().map(|mut entries| entries.pop().map_or_else(|| "0-0".into(), |(id, _)| id)).collect())
    }

    /// A page of each stream, after these ids.
    pub async fn stream_entries(&self, names: &[QueueName], after: &[String]) -> Result<Vec<StreamEntry>> {
        let mut reads = redis::pipe();
        for (name, after) in names.iter().zip(after) {
            reads.cmd("XRANGE").arg((name.keys().events(), format!("({after}"), "+", "COUNT", ENTRIES_PER_READ));
        }
        let mut all = Vec::new();
        for (queue, entries) in self.store.pipeline::<Vec<Entries>>(&reads).await?.into_iter().enumerate() {
            for (id, mut fields) in entries {
                let at =
                    Timestamp::from_millis(id.split('-').next().and_then(|time| time.parse().ok()).unwrap_or_default());
                let mut field = |name| fields.remove(name).unwrap_or_default();
                all.push(StreamEntry { queue, at, event: field("event"), job_id: field("jobId"), id });
            }
        }
        Ok(all)
    }

    /// When the job at the head of the waiting list became due, if it is on its first start.
    pub async fn oldest_waiting(&self, name: &QueueName) -> Result<Option<Timestamp>> {
        let keys = name.keys();
        let Some(id): Option<String> = self.store.query(&redis::Cmd::lindex(keys.wait(), -1)).await? else {
            return Ok(None);
        };
        let read = redis::cmd("HMGET").arg((keys.job_key(&id), "timestamp", "processedOn", "opts")).to_owned();
        let (added, started, options): (Option<u64>, Option<u64>, Option<String>) = self.store.query(&read).await?;
        let delay = options
            .and_then(|options| options.parse::<serde_json::Value>().ok()?["delay"].as_u64())
            .unwrap_or_default();
        Ok(added.filter(|_| started.is_none()).map(|added| Timestamp::from_millis(added + delay)))
    }
}

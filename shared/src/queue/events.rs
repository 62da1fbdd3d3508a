//! BullMQ's event streams, and the jobs at the heads of its lists.

use std::collections::HashMap;

use super::{QueueName, Queues, SCORES_PER_MILLI};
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

    /// The due jobs that have waited longest, of each kind that BullMQ keeps apart.
    pub async fn longest_waiting(&self, name: &QueueName) -> Result<Vec<String>> {
        let (keys, due) = (name.keys(), Timestamp::now().millis() as f64 * SCORES_PER_MILLI);
        let mut reads = redis::pipe();
        reads.lrange(keys.wait(), -1, -1).zrangebyscore_limit(keys.delayed(), 0, due, 0, 1);
        reads.zrange(keys.prioritized(), 0, 0).zrange(keys.prioritized(), -1, -1);
        Ok(self.store.pipeline::<Vec<Vec<String>>>(&reads).await?.concat())
    }
}

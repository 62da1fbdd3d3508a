//! Replays the broker's own dead-letter queue.

use std::collections::HashSet;

use futures::future::try_join_all;
use tokio::time::Instant;

use super::App;
use crate::{
    broker::Message,
    bulk::Replayed,
    error::{Error, Result},
};

impl App {
    /// Stores what it can of it, and leaves the rest there.
    pub(super) async fn redrive(&self, dry_run: bool, deadline: Instant) -> Result<Replayed> {
        let broker = self.backend.broker.as_ref().ok_or_else(|| Error::invalid("broker", "none is set"))?;
        let (mut done, mut seen, mut left) = (Replayed::default(), HashSet::new(), Vec::new());
        loop {
            if Instant::now() > deadline {
                // What is replayed leaves the queue, so any cursor goes on from there.
                done.next_cursor = (done.replayed > 0).then(Default::default);
                break;
            }
            let mut messages = broker.take_dead().await?;
            messages.retain(|message| seen.insert(message.id.clone()));
            if messages.is_empty() {
                break;
            }
            for message in messages {
                done.matched += 1;
                if !dry_run && self.store_message(&message).await.is_ok() {
                    broker.delete_dead(&message).await?;
                    done.replayed += 1;
                } else {
                    left.push(Message { body: Vec::new(), ..message });
                }
            }
        }
        for messages in left.chunks(20) {
            try_join_all(messages.iter().map(|message| broker.release_dead(message))).await?;
        }
        Ok(done)
    }
}

//! Replays the broker's own dead-letter queue.

use std::collections::HashSet;

use futures::future::try_join_all;
use tokio::time::Instant;

use super::App;
use crate::{
    broker::{Broker, Message},
    bulk::Replayed,
    error::{Error, Result},
};

impl App {
    /// Stores what it can of it, and leaves the rest there.
    pub(super) async fn redrive(&self, dry_run: bool, deadline: Instant) -> Result<Replayed> {
        let broker = self.backend.broker.as_ref().ok_or_else(|| Error::invalid("broker", "none is set"))?;
        let mut left = Vec::new();
        let done = self.store_dead(&**broker, dry_run, deadline, &mut left).await;
        // After a fault too, or the next redrive would find the queue empty while these are hidden.
        for messages in left.chunks(20) {
            try_join_all(messages.iter().map(|message| broker.release_dead(message))).await?;
        }
        done
    }

    /// `left` gets the messages that are taken and not stored.
    async fn store_dead(
        &self,
        broker: &dyn Broker,
        dry_run: bool,
        deadline: Instant,
        left: &mut Vec<Message>,
    ) -> Result<Replayed> {
        let (mut done, mut seen) = (Replayed::default(), HashSet::new());
        while Instant::now() < deadline {
            let messages = broker.take_dead().await?;
            if messages.is_empty() {
                return Ok(done);
            }
            for message in messages {
                let is_new = seen.insert(message.id.clone());
                done.matched += usize::from(is_new);
                // One that is stored and cannot be deleted comes again, and is then known as a repeat.
                if is_new
                    && !dry_run
                    && self.store_message(&message).await.is_ok()
                    && broker.delete_dead(&message).await.is_ok()
                {
                    done.replayed += 1;
                } else {
                    left.push(Message { body: Vec::new(), ..message });
                }
            }
        }
        // What is replayed leaves the queue, so any cursor goes on from there.
        Ok(Replayed { next_cursor: (done.replayed > 0).then(Default::default), ..done })
    }
}

//! Whether the broker is surely empty. SQS's counts are approximate, and by its guide must stay at zero for minutes.

use std::time::Duration;

use super::Upkeep;
use crate::{error::Result, time::Timestamp};

const CONFIRMED_AFTER: Duration = Duration::from_secs(180);

impl Upkeep {
    /// Takes one more count. True once the counts taken under this first key have been zero for long enough.
    pub(super) async fn has_broker_stayed_empty(&self, key_id: &str, count: Option<u64>) -> Result<bool> {
        let store = &self.backend.store;
        let (key, field) = (store.keys.upkeep(), "broker empty");
        if count != Some(0) {
            return store.query::<()>(&redis::Cmd::hdel(key, field)).await.map(|()| false);
        }
        let (noted, now): (Option<String>, _) =
            (store.query(&redis::Cmd::hget(&key, field)).await?, store.time().await?);
        match noted.and_then(|noted| noted.strip_prefix(key_id)?.trim().parse().ok()) {
            Some(since) => Ok(now.since(Timestamp(since)) >= CONFIRMED_AFTER),
            None => {
                store.query::<()>(&redis::Cmd::hset(key, field, format!("{key_id} {}", now.0))).await.map(|()| false)
            }
        }
    }
}

//! Encrypts everything again under the first key, so that the others can go.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::Upkeep;
use crate::{
    error::Result,
    id::{EndpointId, RecordId},
    store::{Cursor, Page, Place, Window},
};

/// How far re-encryption has come.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rekeyed {
    /// Values that this call encrypted again.
    pub reencrypted: usize,
    /// False if it ran out of time. Calling again goes on from there.
    pub done: bool,
    /// Once it is done: how many messages the broker holds, each of which may need an old key. Null if it cannot say.
    pub broker_messages: Option<u64>,
    /// A whole pass found nothing under an old key, and the broker is empty.
    pub old_keys_can_go: bool,
}

/// Kept in Redis, under the id of the key that it is for.
#[derive(Default, Serialize, Deserialize)]
struct Pass {
    index: usize,
    cursor: Option<Cursor>,
    /// A process that still encrypts with an old key may have written behind us, so there must be another pass.
    found_old: bool,
}

impl Upkeep {
    pub async fn rekey(&self, deadline: Instant) -> Result<Rekeyed> {
        let (store, field) = (&self.backend.store, format!("rekey {}", self.backend.vault.key_ids()[0]));
        let saved: Option<String> = store.query(&redis::Cmd::hget(store.keys.upkeep(), &field)).await?;
        let mut pass: Pass = saved.and_then(|saved| serde_json::from_str(&saved).ok()).unwrap_or_default();
        let mut reencrypted = 0;
        loop {
            let Some((values, next)) = self.sealed_values(&pass).await? else {
                if !std::mem::take(&mut pass).found_old {
                    break;
                }
                continue;
            };
            let found = self.reseal(values).await?;
            reencrypted += found;
            pass = Pass {
                index: pass.index + usize::from(next.is_none()),
                cursor: next,
                found_old: pass.found_old || found > 0,
            };
            store
                .query::<()>(&redis::Cmd::hset(store.keys.upkeep(), &field, serde_json::json!(pass).to_string()))
                .await?;
            if Instant::now() > deadline {
                return Ok(Rekeyed { reencrypted, done: false, broker_messages: None, old_keys_can_go: false });
            }
        }
        store.query::<()>(&redis::Cmd::hdel(store.keys.upkeep(), &field)).await?;
        let broker_messages = match &self.backend.broker {
            Some(broker) => broker.backlog().await?,
            None => Some(0),
        };
        Ok(Rekeyed { reencrypted, done: true, broker_messages, old_keys_can_go: broker_messages == Some(0) })
    }

    /// The next page of a pass, or nothing at its end.
    async fn sealed_values(&self, pass: &Pass) -> Result<Option<(Vec<(Place, Vec<u8>)>, Option<Cursor>)>> {
        let (store, keys) = (&self.backend.store, &self.backend.store.keys);
        // Few at a time, since each record may hold 256 KiB.
        let window = Window { oldest_first: true, ..Window::new(None, None, pass.cursor, Some(40))? };
        let mut values = Vec::new();
        let next = match pass.index {
            0 | 1 => {
                let Page { data: ids, next_cursor } =
                    store.page::<RecordId>(&[keys.events(), keys.jobs()][pass.index], &window).await?;
                for (id, fields) in ids.iter().zip(store.hashes(&ids).await?) {
                    let sealed = fields.into_iter().filter(|(field, _)| {
                        field.ends_with("body") && !field.contains(':') || field.starts_with("a:")
                    });
                    values
                        .extend(sealed.map(|(field, value)| {
                            (Place { key: keys.record(id), field, name: id.to_string() }, value)
                        }));
                }
                next_cursor
            }
            2 => {
                let Page { data: ids, next_cursor } = store.page::<EndpointId>(&keys.endpoints(), &window).await?;
                for place in ids.iter().map(|id| Place::endpoint(keys, id)) {
                    values.extend(store.read(&place).await?.map(|value| (place, value)));
                }
                next_cursor
            }
            3 => {
                let schedules: HashMap<String, Vec<u8>> = store.scan("HSCAN", &keys.schedules()).await?;
                values.extend(schedules.into_iter().map(|(field, value)| (Place::schedule(keys, &field), value)));
                let secret = Place::processor_secret(keys);
                values.extend(store.read(&secret).await?.map(|value| (secret, value)));
                None
            }
            _ => return Ok(None),
        };
        Ok(Some((values, next)))
    }

    /// Says how many were under an old key.
    async fn reseal(&self, mut values: Vec<(Place, Vec<u8>)>) -> Result<usize> {
        let vault = &self.backend.vault;
        values.retain(|(_, sealed)| !vault.is_under_first_key(sealed));
        for values in values.chunks(20) {
            let reseal =
                |(place, old): &(Place, Vec<u8>)| Ok(vault.seal(&place.name, &vault.open(&place.name, old.clone())?));
            let resealed = values.iter().map(reseal).collect::<Result<Vec<_>>>()?;
            let swaps: Vec<_> =
                values.iter().zip(&resealed).map(|((place, old), new)| (place, &old[..], &new[..])).collect();
            self.backend.store.swap(&swaps).await?;
        }
        Ok(values.len())
    }
}

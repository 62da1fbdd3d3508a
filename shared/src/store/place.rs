//! Where a sealed value is kept, and how to replace one without losing a change that came in between.

use super::{Keys, Script, Store};
use crate::{error::Result, id::EndpointId};

static SWAP: Script = Script::new(&[], include_str!("lua/swap.lua"));

pub(crate) struct Place {
    pub key: String,
    /// Empty if the key is a string and not a hash.
    pub field: String,
    /// What the value is sealed under.
    pub name: String,
}

impl Place {
    pub fn endpoint(keys: &Keys, id: &EndpointId) -> Self {
        Self { key: keys.endpoint(id), field: String::new(), name: id.to_string() }
    }

    pub fn processor_secret(keys: &Keys) -> Self {
        Self { key: keys.processor_secret(), field: String::new(), name: "the processors' secret".into() }
    }

    pub fn schedule(keys: &Keys, field: &str) -> Self {
        Self { key: keys.schedules(), field: field.into(), name: format!("schedule {field}") }
    }
}

impl Store {
    pub async fn read(&self, place: &Place) -> Result<Option<Vec<u8>>> {
        self.query(&if place.field.is_empty() {
            redis::Cmd::get(&place.key)
        } else {
            redis::Cmd::hget(&place.key, &place.field)
        })
        .await
    }

    /// Writes each new value whose place still holds the old one, which is empty for nothing. Says how many it wrote.
    pub async fn swap(&self, swaps: &[(&Place, &[u8], &[u8])]) -> Result<usize> {
        let mut call = self.call(&SWAP);
        for (place, old, new) in swaps {
            call.arg((&place.key, &place.field, old, new));
        }
        call.run().await
    }
}

//! Bounds the memory that large payloads take. Small ones are bounded by the number of slots.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::id::Tenant;

/// Each may be 256 KiB.
const IN_ALL: usize = 96;

pub(super) struct LargeBodies {
    all: Arc<Semaphore>,
    by_tenant: Mutex<HashMap<Tenant, Weak<Semaphore>>>,
}

/// Leave to hold one large payload.
pub(super) struct Room {
    _permits: [OwnedSemaphorePermit; 2],
}

impl LargeBodies {
    pub fn new() -> Self {
        Self { all: Arc::new(Semaphore::new(IN_ALL)), by_tenant: Mutex::default() }
    }

    /// No tenant gets more than a third of the room.
    pub async fn room_for(&self, tenant: &Tenant) -> Room {
        let share = {
            let mut shares = self.by_tenant.lock();
            shares.get(tenant).and_then(Weak::upgrade).unwrap_or_else(|| {
                let share = Arc::new(Semaphore::new(IN_ALL / 3));
                shares.retain(|_, share| share.strong_count() > 0);
                shares.insert(tenant.clone(), Arc::downgrade(&share));
                share
            })
        };
        let acquire = async |semaphore: Arc<Semaphore>| semaphore.acquire_owned().await.expect("never closed");
        Room { _permits: [acquire(share).await, acquire(self.all.clone()).await] }
    }
}

impl Room {
    /// The room is free again once the bytes are written to the socket, however long the reply then takes.
    pub fn holding(self, body: Vec<u8>) -> Bytes {
        struct Held {
            body: Vec<u8>,
            _room: Room,
        }
        impl AsRef<[u8]> for Held {
            fn as_ref(&self) -> &[u8] {
                &self.body
            }
        }
        Bytes::from_owner(Held { body, _room: self })
    }
}

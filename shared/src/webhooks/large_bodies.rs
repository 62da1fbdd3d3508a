//! Bounds the memory that large payloads take. Small ones are bounded by the number of slots.

use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use crate::{
    id::{Lane, Tenant},
    shares::Shares,
    store::Header,
};

const POOL_BYTES: usize = 24 * 1024 * 1024;

/// An endpoint that cannot be reached holds its payloads until it times out. So each endpoint's first comes from a pool
/// that no endpoint has more of.
pub(super) struct LargeBodies {
    has_first: Shares<Lane>,
    firsts: Pool,
    others: Pool,
}

struct Pool {
    whole: Shares<()>,
    by_tenant: Shares<Tenant>,
}

/// Leave to hold one large payload.
pub(super) struct Room {
    _bytes: [OwnedSemaphorePermit; 2],
    _first: Option<OwnedSemaphorePermit>,
}

impl LargeBodies {
    pub fn new() -> Self {
        let pool = || Pool { whole: Shares::of(POOL_BYTES), by_tenant: Shares::of(POOL_BYTES / 3) };
        Self { has_first: Shares::of(1), firsts: pool(), others: pool() }
    }

    pub async fn room_for(&self, event: &Header, lane: &Lane) -> Room {
        let as_first =
            async { Room { _first: Some(self.has_first.take(lane, 1).await), _bytes: self.firsts.take(event).await } };
        tokio::select! {
            biased;
            room = as_first => room,
            bytes = self.others.take(event) => Room { _bytes: bytes, _first: None },
        }
    }
}

impl Pool {
    async fn take(&self, event: &Header) -> [OwnedSemaphorePermit; 2] {
        [self.by_tenant.take(&event.tenant, event.size).await, self.whole.take(&(), event.size).await]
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

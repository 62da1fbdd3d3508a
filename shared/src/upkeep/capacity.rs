//! Keeps Redis from filling up, so that the backlog can always drain. History goes first, then new work is refused.

use std::time::Duration;

use tokio::{sync::Mutex, time::Instant};

use super::Upkeep;
use crate::{
    error::{Error, Result},
    id::Tenant,
    intake::Accepted,
};

/// Shares of `maxmemory`.
const DROP_HISTORY_FROM: f64 = 0.65;
const REFUSE_LARGEST_FROM: f64 = 0.72;
const REFUSE_ALL_FROM: f64 = 0.82;
/// What one process may add between two looks.
const UNSEEN_SHARE: f64 = 0.005;
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How long a request may be kept waiting while history is dropped for it.
const RELIEF_IN_REQUEST: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) struct Capacity(Mutex<Option<Look>>);

struct Look {
    at: Instant,
    share: f64,
    /// Bytes that may be added before the next look.
    allowance: f64,
    /// The two tenants that hold the most, if Redis is running short.
    largest: Vec<Tenant>,
}

impl Upkeep {
    /// Refuses new work that Redis has no room for.
    pub async fn check_room(&self, requests: &[Accepted]) -> Result<()> {
        let mut last = self.capacity.0.lock().await;
        let look = match &mut *last {
            Some(look) if look.at.elapsed() < LOOK_EVERY && look.allowance > 0.0 => look,
            old => old.insert(Box::pin(self.look()).await?),
        };
        let largest =
            look.largest.first().filter(|&largest| requests.iter().any(|request| request.header.tenant == *largest));
        // A deployment with no tenants has nobody to be fair to. For it, Redis is simply full.
        let has_tenants = look.largest != [Tenant::default()];
        match largest {
            Some(largest) if has_tenants => Err(Error::OverQuota(largest.to_string())),
            _ if largest.is_some() || look.share >= REFUSE_ALL_FROM => Err(Error::Unavailable(format!(
                "Redis is {:.0}% full, so it takes no new work until the backlog drains or it is given more memory",
                look.share * 100.0
            ))),
            _ => {
                look.allowance -= requests.iter().map(|request| request.sealed_body.len() + 2048).sum::<usize>() as f64;
                Ok(())
            }
        }
    }

    async fn look(&self) -> Result<Look> {
        let store = &self.backend.store;
        let (share, limit) = self.relieve(Instant::now() + RELIEF_IN_REQUEST).await?;
        let largest = match share >= REFUSE_LARGEST_FROM {
            true => store.query(&redis::Cmd::zrevrange(store.keys.usage(), 0, 1)).await?,
            false => Vec::new(),
        };
        Ok(Look {
            at: Instant::now(),
            share,
            allowance: limit.map_or(f64::INFINITY, |limit| limit * UNSEEN_SHARE),
            largest,
        })
    }

    /// Drops history, the largest tenant's oldest first, while Redis is short. Says how full it is, and of what limit.
    pub(super) async fn relieve(&self, deadline: Instant) -> Result<(f64, Option<f64>)> {
        loop {
            let server = self.backend.store.server().await?;
            if server.memory_share() < DROP_HISTORY_FROM || Instant::now() > deadline || !self.trim(0).await? {
                return Ok((server.memory_share(), server.memory_limit()));
            }
        }
    }
}

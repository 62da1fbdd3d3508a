//! Asks the broker for a shift, unless one is on or called. A wake-up is only a hint: the drain covers any that is lost.

use std::{sync::Arc, time::Duration};

use serde::Serialize;

use super::Broker;
use crate::{
    error::Error,
    store::{Script, Store, script},
    time::{MINUTE, Timestamp},
};

/// A shift waits for work that is due within this, and sets a timer for anything later.
pub(crate) const SOON: Duration = Duration::from_secs(2);
/// Room for a cold start.
const EARLY: Duration = Duration::from_millis(500);
/// SQS delays no message for longer. The shift that it starts sets the next timer.
const LONGEST_TIMER: Duration = Duration::from_secs(15 * MINUTE.as_secs());

/// Whoever rings is kept waiting, and may be a shift that must give its next heartbeat within 3 s.
const PATIENCE: Duration = Duration::from_secs(2);

/// Takes the right to call a shift, unless enough are on. The shift clears it when it starts, and it runs out if none does.
#[derive(Serialize)]
struct Call {
    enough: u32,
}
script!(Call => bool, include_str!("call.lua"));

/// Takes the right to set a timer, unless one is set that rings in time.
#[derive(Serialize)]
struct Arm {
    /// The key ends before its timer rings, or the shift that it starts could take it for a timer still to come.
    lifetime_ms: u64,
    good_within_ms: u64,
}
script!(Arm => bool, include_str!("arm.lua"));

pub(crate) struct Waker {
    store: Arc<Store>,
    broker: Option<Arc<dyn Broker>>,
}

impl Waker {
    pub fn new(store: Arc<Store>, broker: Option<Arc<dyn Broker>>) -> Self {
        Self { store, broker }
    }

    /// Sees to it that a shift is on by then. Call it after storing the work.
    pub async fn wake_for(&self, due: Option<Timestamp>) {
        match due.map(|due| due.since(Timestamp::now())) {
            Some(wait) if wait <= SOON => self.call_up_to(1).await,
            Some(_) => self.set_timer(due).await,
            None => {}
        }
    }

    /// Calls one more shift, unless this many are on.
    pub async fn call_up_to(&self, shifts: u32) {
        self.ring(Call { enough: shifts }, self.store.keys.shift_called(), Duration::ZERO).await;
    }

    /// Never rings at once, so that a shift that can do nothing does not call itself in a tight loop.
    pub async fn set_timer(&self, due: Option<Timestamp>) {
        let Some(due) = due else { return };
        let at_latest = (due - EARLY).since(Timestamp::now());
        let after = Duration::from_secs(at_latest.min(LONGEST_TIMER).as_secs().max(1));
        let [lifetime_ms, good_within_ms] = [after, after.max(at_latest)].map(|wait| (wait - EARLY).as_millis() as u64);
        self.ring(Arm { lifetime_ms, good_within_ms }, self.store.keys.shift_timer(), after).await;
    }

    async fn ring(&self, claim: impl Script<Reply = bool>, lease: String, after: Duration) {
        let Some(broker) = &self.broker else { return };
        let wake = async || {
            let late = |_| Err(Error::Unavailable("the broker did not answer in time".into()));
            tokio::time::timeout(PATIENCE, broker.wake(after)).await.unwrap_or_else(late)
        };
        let ring = async {
            if self.store.run(&claim).await?
                && let Err(cause) = wake().await
            {
                self.store.query::<()>(&redis::Cmd::del(lease)).await?;
                return Err(cause);
            }
            Ok(())
        };
        if let Err(cause) = ring.await {
            tracing::warn!(%cause, "no wake-up was sent; the next drain will do the work");
        }
    }
}

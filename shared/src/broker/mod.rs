//! The cloud's message broker, which starts shifts.

mod waker;

use std::time::Duration;

use futures::future::BoxFuture;

pub(crate) use self::waker::{SOON, Waker};
use crate::error::Result;

pub(crate) trait Broker: Send + Sync {
    /// Has the deliver function invoked, after this many whole seconds.
    fn wake(&self, after: Duration) -> BoxFuture<'_, Result<()>>;
}

//! Tells a job that kills its worker from the jobs that merely die with it: suspects run one at a time.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use crate::{id::Target, shares::Shares};

/// The next suspect may enter once this is dropped, or its time has passed.
pub(crate) type Alone = AbortOnDropHandle<()>;

pub(crate) struct Quarantine {
    /// One suspect of each target waits at the door, so targets take turns.
    door: Shares<Target>,
    cell: Shares<()>,
}

impl Quarantine {
    /// A request that kills its worker does so at once, so one that hangs need not keep the others waiting.
    pub const FOR_A_REQUEST: Duration = Duration::from_millis(400);

    pub fn new() -> Self {
        Self { door: Shares::of(1), cell: Shares::of(1) }
    }

    pub async fn enter(&self, target: &Target, longest: Duration) -> Alone {
        hold([self.door.take(target).await, self.cell.take(&()).await], longest)
    }

    pub fn try_enter(&self, longest: Duration) -> Option<Alone> {
        self.cell.try_take(&()).map(|cell| hold(cell, longest))
    }
}

fn hold(permits: impl Send + 'static, longest: Duration) -> Alone {
    AbortOnDropHandle::new(tokio::spawn(async move {
        tokio::time::sleep(longest).await;
        drop(permits);
    }))
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn targets_take_turns_and_a_suspect_that_hangs_lets_the_next_in() {
        let (quarantine, order) = (Quarantine::new(), Mutex::new(String::new()));
        let enter = async |target: &str| {
            let alone = quarantine.enter(&target.parse().unwrap(), Duration::from_millis(1)).await;
            order.lock().push_str(target);
            // It hangs, and so keeps the answer.
            Some(alone)
        };
        join_all(["a", "a", "a", "b", "b"].map(enter)).await;
        assert_eq!(*order.lock(), "ababa");
    }
}

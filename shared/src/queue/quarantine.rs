//! Tells a job that kills its worker from the jobs that merely die with it: suspects run one at a time.

use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use crate::{id::Lane, shares::Shares};

pub(crate) struct Quarantine {
    /// One suspect of each lane waits at the door, so lanes take turns.
    door: Shares<Lane>,
    cell: Shares<()>,
}

impl Quarantine {
    /// A request that kills its worker does so at once, so one that hangs need not keep the others waiting.
    pub const FOR_A_REQUEST: Duration = Duration::from_millis(400);

    pub fn new() -> Self {
        Self { door: Shares::of(1), cell: Shares::of(1) }
    }

    /// The next suspect may enter once the answer is dropped, or `longest` has passed.
    pub async fn enter(&self, lane: &Lane, longest: Duration) -> AbortOnDropHandle<()> {
        let alone = [self.door.take(lane, 1).await, self.cell.take(&(), 1).await];
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(longest).await;
            drop(alone);
        }))
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use parking_lot::Mutex;

    use super::*;

    #[tokio::test]
    async fn lanes_take_turns_and_a_suspect_that_hangs_lets_the_next_in() {
        let (quarantine, order) = (Quarantine::new(), Mutex::new(String::new()));
        let enter = async |lane: &str| {
            let alone = quarantine.enter(&lane.parse().unwrap(), Duration::from_millis(1)).await;
            order.lock().push_str(lane);
            // It hangs, and so keeps the answer.
            Some(alone)
        };
        join_all(["a", "a", "a", "b", "b"].map(enter)).await;
        assert_eq!(*order.lock(), "ababa");
    }
}

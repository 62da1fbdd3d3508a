//! Tells a job that kills its worker from the jobs that merely die with it: suspects run one at a time.

use std::{sync::Arc, time::Duration};

use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

#[derive(Default)]
pub(crate) struct Quarantine(Arc<Mutex<()>>);

impl Quarantine {
    /// The next suspect may enter once the answer is dropped, or `longest` has passed.
    pub async fn enter(&self, longest: Duration) -> AbortOnDropHandle<()> {
        let alone = self.0.clone().lock_owned().await;
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(longest).await;
            drop(alone);
        }))
    }
}

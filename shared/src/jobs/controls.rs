//! Pausing a processor, and keeping its limits in force.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Jobs, ProcessorSettings, queue_of};
use crate::{
    error::{Error, Result},
    queue::Limits,
    time::Timestamp,
};

/// A processor's settings, and whether it runs.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProcessorStatus {
    /// As this process has them.
    #[serde(flatten)]
    pub settings: ProcessorSettings,
    /// Its jobs are accepted, and none starts.
    pub paused: bool,
}

impl ProcessorSettings {
    pub(super) fn limits(&self) -> Limits {
        Limits { concurrency: self.concurrency, rate: self.rate_limit }
    }
}

impl Jobs {
    pub async fn processor_statuses(&self) -> Result<BTreeMap<String, ProcessorStatus>> {
        let statuses = self.processors().map(|(name, settings)| async move {
            let paused = self.backend.queues.is_paused(&queue_of(&self.backend, &name)).await?;
            Ok((name.to_string(), ProcessorStatus { settings: settings.clone(), paused }))
        });
        try_join_all(statuses).await.map(BTreeMap::from_iter)
    }

    /// Jobs that have started go on.
    pub async fn set_paused(&self, name: &str, paused: bool) -> Result<ProcessorStatus> {
        let Some((name, settings)) = self.processors().find(|(known, _)| known.as_str() == name) else {
            return Err(Error::invalid("name", self.registry.unknown()));
        };
        let (queues, queue) = (&self.backend.queues, queue_of(&self.backend, &name));
        queues.set_paused(&queue, paused).await?;
        self.backend.waker.wake_for((!paused).then(Timestamp::now)).await;
        Ok(ProcessorStatus { settings: settings.clone(), paused })
    }

    /// Redis may have lost the limits, or hold those of an instance that has since stopped.
    pub async fn restore_limits(&self) -> Result<()> {
        let restored = self.processors().map(|(name, settings)| async move {
            self.backend.queues.set_limits(&queue_of(&self.backend, &name), settings.limits()).await
        });
        try_join_all(restored).await.map(drop)
    }
}

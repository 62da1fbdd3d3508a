//! One attempt at one of our jobs, as a processor may refer to it while it lasts.

use std::{fmt, sync::Arc};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    backend::Backend,
    error::{Error, Result},
    id::RunId,
    queue::Guarded,
    time::Timestamp,
};

const PREFIX: &str = "bhj_";
const SEALED_UNDER: &str = "a job's token";
const PROGRESS_LIMIT: usize = 16 * 1024;
/// The field of a job's record that holds it, sealed.
pub(super) const PROGRESS: &str = "progress";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct AttemptId {
    /// Its job's id in BullMQ.
    pub job: String,
    pub claim: u32,
    pub number: u32,
    pub began: Timestamp,
}

/// As text it is the attempt's id, sealed, so nothing is stored for it.
#[derive(Clone)]
pub(crate) struct JobToken {
    pub(super) backend: Arc<Backend>,
    pub(super) attempt: AttemptId,
    pub run: RunId,
}

impl JobToken {
    pub fn open(backend: &Arc<Backend>, text: &str) -> Option<Self> {
        let sealed = BASE64.decode(text.strip_prefix(PREFIX)?).ok()?;
        let attempt: AttemptId = backend.vault.open_json(SEALED_UNDER, sealed).ok()?;
        Some(Self { backend: backend.clone(), run: attempt.job.parse().ok()?, attempt })
    }

    pub(super) fn text(&self) -> String {
        [PREFIX, &BASE64.encode(self.backend.vault.seal_json(SEALED_UNDER, &self.attempt))].concat()
    }

    pub(super) fn record_key(&self) -> String {
        self.backend.store.keys.record(&self.run.delivery.record)
    }

    /// Writes that happen only while the attempt lasts, starting with its progress.
    pub(super) fn while_claimed(&self, progress: Option<&RawValue>) -> Result<Guarded> {
        let Backend { store, vault, .. } = &*self.backend;
        let writes = Guarded::on(("HGET", store.keys.job_claims(), &self.attempt.job), self.attempt.claim);
        match progress.map(RawValue::get) {
            None => Ok(writes),
            Some(json) if json.len() > PROGRESS_LIMIT => {
                Err(Error::TooLarge { field: PROGRESS.into(), limit: PROGRESS_LIMIT })
            }
            Some(json) => {
                let sealed = vault.seal(self.run.delivery.record.as_str(), json.as_bytes());
                Ok(writes.then(("HSET", self.record_key(), PROGRESS, sealed)))
            }
        }
    }

    pub(super) fn ended(&self) -> Error {
        Error::Conflict(format!("attempt {} at {} has ended", self.attempt.number, self.run.delivery.record))
    }
}

impl fmt::Debug for JobToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JobToken(..)")
    }
}

//! Requests that Redis could not take: onto the broker, and later from there into Redis.

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::try_join_all;

use super::App;
use crate::{
    broker::Broker,
    error::{Error, Result},
    intake::Accepted,
    time::Timestamp,
    vault::Vault,
};

const SEALED_UNDER: &str = "a broker message";
/// SQS's 1 MiB, less room for attributes.
const MESSAGE_BYTES: usize = 1023 * 1024;

impl App {
    /// Puts requests on the broker, sealed, and in one message if they fit.
    pub(super) async fn spill(&self, broker: &dyn Broker, requests: &[Accepted]) -> Result<()> {
        let accepted_at = Some(Timestamp::now());
        let requests: Vec<_> = requests.iter().map(|request| Accepted { accepted_at, ..request.clone() }).collect();
        let messages = seal(&self.backend.vault, &requests);
        let parts = messages.len();
        let sent = try_join_all(messages.into_iter().map(|message| broker.send(message))).await;
        sent.map(drop).map_err(|cause| match parts {
            1 => cause,
            _ => {
                Error::Unavailable(format!("{cause}; part of the batch may be stored, so retry with idempotency keys"))
            }
        })
    }

    pub(super) async fn store_spilled(&self, sealed: &str) -> Result<()> {
        let requests = open(&self.backend.vault, sealed)?.into();
        match self.store_in_redis(&requests).await {
            // Each was answered with 202, so one conflict must not take the others with it.
            Err(conflict @ Error::Conflict(_)) => {
                for request in requests.iter() {
                    match self.store_in_redis(&[request.clone()].into()).await {
                        Ok(()) | Err(Error::Conflict(_)) => {}
                        Err(fault) => return Err(fault),
                    }
                }
                Err(conflict)
            }
            stored => stored,
        }
    }
}

/// Sealing compresses, so only sealing tells whether they fit.
fn seal(vault: &Vault, requests: &[Accepted]) -> Vec<String> {
    let sealed = vault.seal(SEALED_UNDER, &rmp_serde::to_vec(requests).expect("plain values"));
    let message = format!(r#"{{"sealed":"{}"}}"#, STANDARD.encode(sealed));
    if message.len() <= MESSAGE_BYTES || requests.len() == 1 {
        return vec![message];
    }
    let parts = requests.chunks(requests.len().div_ceil(message.len().div_ceil(MESSAGE_BYTES)));
    drop(message);
    parts.flat_map(|part| seal(vault, part)).collect()
}

fn open(vault: &Vault, sealed: &str) -> Result<Vec<Accepted>> {
    let malformed = || Error::Unreadable(format!("{SEALED_UNDER} is malformed"));
    let packed = vault.open(SEALED_UNDER, STANDARD.decode(sealed).map_err(|_| malformed())?)?;
    rmp_serde::from_slice(&packed).map_err(|_| malformed())
}

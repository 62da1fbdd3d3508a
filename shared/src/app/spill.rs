//! Requests that Redis could not take: onto the broker, and later from there into Redis.

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::try_join_all;

use super::App;
use crate::{
    broker::Broker,
    error::{Error, Result},
    intake::Accepted,
    time::Timestamp,
};

const SEALED_UNDER: &str = "a broker message";
/// Under SQS's 1 MiB, after base64.
const MESSAGE_BYTES: usize = 700 * 1024;

impl App {
    /// Puts requests on the broker, sealed, in as few messages as will hold them.
    pub(super) async fn spill(&self, broker: &dyn Broker, requests: &[Accepted]) -> Result<()> {
        let accepted_at = Some(Timestamp::now());
        let (mut parts, mut room) = (Vec::<Vec<_>>::new(), 0);
        for request in requests {
            let size = request.sealed_body.len() + 1024;
            if size > room {
                parts.push(Vec::new());
                room = MESSAGE_BYTES;
            }
            room -= size;
            parts.last_mut().expect("there was no room at first").push(Accepted { accepted_at, ..request.clone() });
        }
        let seal = |part| {
            let sealed = self.backend.vault.seal(SEALED_UNDER, &rmp_serde::to_vec(part).expect("plain values"));
            format!(r#"{{"sealed":"{}"}}"#, STANDARD.encode(sealed))
        };
        let sent = try_join_all(parts.iter().map(|part| broker.send(seal(part)))).await;
        sent.map(drop).map_err(|cause| match parts.len() {
            1 => cause,
            _ => {
                Error::Unavailable(format!("{cause}; part of the batch may be stored, so retry with idempotency keys"))
            }
        })
    }

    pub(super) async fn store_spilled(&self, sealed: &str) -> Result<()> {
        let malformed = || Error::Unreadable(format!("{SEALED_UNDER} is malformed"));
        let packed = self.backend.vault.open(SEALED_UNDER, STANDARD.decode(sealed).map_err(|_| malformed())?)?;
        let requests = rmp_serde::from_slice::<Vec<Accepted>>(&packed).map_err(|_| malformed())?.into();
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

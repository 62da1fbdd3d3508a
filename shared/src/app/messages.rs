//! Requests by way of the broker: those that Redis could not take, and those that producers put there themselves.

use std::collections::HashSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::{join_all, try_join_all};
use serde::{Deserialize, de::IgnoredAny};
use tokio::time::Instant;

use super::App;
use crate::{
    broker::{Broker, Message},
    bulk::Replayed,
    error::{Error, Result},
    intake::Accepted,
    jobs::{Asker, NewJob},
    json,
    shift::Trigger,
    time::Timestamp,
    webhooks::NewEvent,
};

const SEALED_UNDER: &str = "a broker message";
/// Under SQS's 1 MiB, after base64.
const MESSAGE_BYTES: usize = 700 * 1024;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content<'a> {
    Wake(IgnoredAny),
    #[serde(borrow)]
    Event(NewEvent<'a>),
    Job(NewJob<'a>),
    /// Requests that were answered with 202.
    Sealed(String),
}

impl App {
    /// Stores the messages' requests and then works a shift. Says of each message whether the broker may forget it.
    pub(crate) async fn deliver(&self, messages: &[Message], deadline: Instant) -> Vec<bool> {
        let settled = join_all(messages.iter().map(|message| self.settle(message))).await;
        // A wake-up is a hint, so no fault of the shift's fails a message.
        if settled.contains(&true) || settled.is_empty() {
            let _ = self.shift(Trigger::WakeUp { deadline }).await;
        }
        settled
    }

    /// Puts requests on the broker, sealed, in as few messages as will hold them.
    pub(super) async fn spill(&self, broker: &dyn Broker, requests: &[Accepted]) -> Result<()> {
        let mut parts: Vec<(usize, Vec<Accepted>)> = Vec::new();
        for request in requests {
            let (size, request) =
                (request.sealed_body.len() + 1024, Accepted { accepted_at: Some(Timestamp::now()), ..request.clone() });
            match parts.last_mut().filter(|(used, _)| used + size <= MESSAGE_BYTES) {
                Some((used, part)) => {
                    *used += size;
                    part.push(request);
                }
                None => parts.push((size, vec![request])),
            }
        }
        let seal = |part| {
            let sealed = self.backend.vault.seal(SEALED_UNDER, &rmp_serde::to_vec(part).expect("plain values"));
            format!(r#"{{"sealed":"{}"}}"#, STANDARD.encode(sealed))
        };
        try_join_all(parts.iter().map(|(_, part)| broker.send(seal(part)))).await.map(drop)
    }

    /// Stores what it can of the broker's dead-letter queue, and leaves the rest there.
    pub(super) async fn redrive(&self, dry_run: bool, deadline: Instant) -> Result<Replayed> {
        let broker = self.backend.broker.as_ref().ok_or_else(|| Error::invalid("broker", "none is set"))?;
        let (mut done, mut seen, mut left) = (Replayed::default(), HashSet::new(), Vec::new());
        loop {
            if Instant::now() > deadline {
                // What is replayed leaves the queue, so any cursor goes on from there.
                done.next_cursor = (done.replayed > 0).then(Default::default);
                break;
            }
            let mut messages = broker.take_dead().await?;
            messages.retain(|message| seen.insert(message.id.clone()));
            if messages.is_empty() {
                break;
            }
            for message in messages {
                done.matched += 1;
                if !dry_run
                    && self.store_message(&message).await.inspect_err(|cause| log_refusal(&message, cause)).is_ok()
                {
                    broker.settle_dead(&message, true).await?;
                    done.replayed += 1;
                } else {
                    left.push(Message { body: Vec::new(), ..message });
                }
            }
        }
        for messages in left.chunks(20) {
            try_join_all(messages.iter().map(|message| broker.settle_dead(message, false))).await?;
        }
        Ok(done)
    }

    async fn settle(&self, message: &Message) -> bool {
        let Err(cause) = self.store_message(message).await else { return true };
        log_refusal(message, &cause);
        let Some(broker) = &self.backend.broker else { return false };
        let settle = async {
            let may_pass = matches!(cause, Error::Unavailable(_) | Error::OverQuota(_) | Error::Internal(_));
            if !may_pass && broker.bury(message).await? {
                return Ok(true);
            }
            broker.retry_soon(message).await.map(|()| false)
        };
        settle.await.unwrap_or_else(|cause| {
            tracing::warn!(%cause, "the broker will deliver a message again in its own time");
            false
        })
    }

    async fn store_message(&self, message: &Message) -> Result<()> {
        // With no key of its own, a message that is delivered twice is known by its id.
        let or_message_id =
            |key: Option<_>| key.or_else(|| format!("broker message {}", message.id.as_ref()?).parse().ok());
        if matches!(message.body.trim_ascii(), b"" | b"{}") {
            return Ok(());
        }
        let request = match json::parse(&message.body)? {
            Content::Wake(_) => return Ok(()),
            Content::Sealed(sealed) => return self.store_sealed(&sealed).await,
            Content::Event(event) => {
                NewEvent { idempotency_key: or_message_id(event.idempotency_key.clone()), ..event }
                    .accept(&self.backend, None)?
            }
            Content::Job(job) => self.jobs.accept(
                NewJob { idempotency_key: or_message_id(job.idempotency_key.clone()), ..job },
                Asker::Backend,
                None,
            )?,
        };
        self.store_in_redis(&[Accepted { accepted_at: message.sent, ..request }].into()).await
    }

    async fn store_sealed(&self, sealed: &str) -> Result<()> {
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

fn log_refusal(message: &Message, cause: &Error) {
    // The cause of a misfit may quote the message, which may be a payload.
    let cause = match cause {
        Error::Invalid { field, .. } => format!("{field} is not valid"),
        other => other.to_string(),
    };
    tracing::error!(message_id = message.id, cause, "broker message not stored");
}

//! The parts of a request, each refused with a problem document if it is wrong.

use std::{str::FromStr, sync::Arc, time::Duration};

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{HeaderMap, header::CONTENT_ENCODING, request::Parts},
};
use futures::StreamExt;
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};

use super::Api;
use crate::{
    error::{Error, Result},
    id::Label,
    json::{self, PAYLOAD_LIMIT, REQUEST_LIMIT, brief, field_at},
    telemetry::TraceParent,
};

const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// API Gateway gives up after 29 s.
const LONGEST_CALL: Duration = Duration::from_secs(20);
/// Settings and lists of ids take many times their size once they are parsed.
const SMALL_BODY: usize = 128 * 1024;
/// Room for any one payload. It is all that a caller with no key may send, so such callers never hold [`ROOM`].
pub(super) const ONE_PAYLOAD: usize = 2 * PAYLOAD_LIMIT;

/// Bytes of the bodies over [`ONE_PAYLOAD`] that a process holds at once. The rest wait in their sockets.
static ROOM: Semaphore = Semaphore::const_new(6 * REQUEST_LIMIT);

/// A request's body. Its content type is not looked at, so `curl -d` works.
pub(crate) struct Body<const LIMIT: usize = SMALL_BODY> {
    pub bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}
/// The body of a request that carries payloads, which stay bytes.
pub(crate) type LargeBody = Body<REQUEST_LIMIT>;

impl<const LIMIT: usize> Body<LIMIT> {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        json::parse(&self.bytes)
    }

    pub(super) fn into_large(self) -> LargeBody {
        Body { bytes: self.bytes, room: self.room }
    }

    /// For calls whose every field is optional.
    pub fn parse_or_empty<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        json::parse(if self.bytes.trim_ascii().is_empty() { b"{}" } else { &self.bytes })
    }
}

impl<S: Sync, const LIMIT: usize> FromRequest<S> for Body<LIMIT> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        if request.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Error::Malformed("Content-Encoding: send the body uncompressed".into()));
        }
        let most = http_body::Body::size_hint(request.body()).upper().map_or(LIMIT, |size| LIMIT.min(size as usize));
        let (mut chunks, mut body) = (request.into_body().into_data_stream(), Self { bytes: Vec::new(), room: None });
        let read = async {
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|cause| Error::Malformed(format!("body: {cause}")))?;
                let length = body.bytes.len() + chunk.len();
                if length > LIMIT {
                    // Most clients finish writing before they read, and would see only a broken pipe.
                    let _ =
                        timeout(Duration::from_millis(500), async { while let Some(Ok(_)) = chunks.next().await {} })
                            .await;
                    return Err(Error::TooLarge { field: "body".into(), limit: LIMIT });
                }
                if length > ONE_PAYLOAD && body.room.is_none() {
                    let busy = |_| Error::Unavailable("too many large requests are being read; send it again".into());
                    body.room = timeout(BODY_TIMEOUT / 2, ROOM.acquire_many(most as u32)).await.map_err(busy)?.ok();
                    body.bytes.reserve_exact(most.saturating_sub(body.bytes.len()));
                }
                body.bytes.extend_from_slice(&chunk);
            }
            Ok(())
        };
        timeout(BODY_TIMEOUT, read)
            .await
            .map_err(|_| Error::Malformed("body: it took over 30 s to arrive".into()))??;
        Ok(body)
    }
}

pub(super) struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        query.map(Self).map_err(|error| Error::invalid(field_at(error.path(), "query"), brief(error.inner())))
    }
}

/// The `{id}` of a path. One that could not exist does not.
pub(super) struct Id<T>(pub T);

impl<T: FromStr, S: Send + Sync> FromRequestParts<S> for Id<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let text = Path::<String>::from_request_parts(parts, state).await.map(|Path(text)| text).unwrap_or_default();
        text.parse().map(Self).map_err(|_| Error::NotFound(format!("\"{}\"", brief(text))))
    }
}

/// The headers that go with a new event or job.
pub(super) struct Envelope {
    pub idempotency_key: Option<Label>,
    pub trace: Option<TraceParent>,
}

impl Envelope {
    /// The request's key, from its header or its field.
    pub fn key_with(&self, field: Option<Label>) -> Result<Option<Label>> {
        match (&self.idempotency_key, field) {
            (Some(header), Some(field)) if *header != field => {
                Err(Error::invalid("idempotency_key", "it differs from the Idempotency-Key header"))
            }
            (header, field) => Ok(field.or_else(|| header.clone())),
        }
    }

    fn read(headers: &HeaderMap) -> Result<Self> {
        let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let idempotency_key = text("idempotency-key").map(|key| key.parse()).transpose();
        Ok(Self {
            idempotency_key: idempotency_key.map_err(|cause| Error::invalid("Idempotency-Key", cause))?,
            trace: text("traceparent").and_then(|header| TraceParent::parse(&header)),
        })
    }
}

impl<S: Sync> FromRequestParts<S> for Envelope {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::read(&parts.headers)
    }
}

/// When a long call must stop and answer. On Lambda, the platform adds the invocation's own to each request.
#[derive(Clone, Copy)]
pub(crate) struct Deadline(pub Instant);

impl Deadline {
    /// Leaves a fifth of the time for the page in hand and the answer.
    pub fn well_before(limit: Instant) -> Self {
        Self(limit - (limit - Instant::now()) / 5)
    }
}

impl FromRequestParts<Arc<Api>> for Deadline {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Result<Self> {
        let Self(ours) = Self::well_before(Instant::now() + LONGEST_CALL.min(api.app.backend.config.shift));
        Ok(Self(parts.extensions.get::<Self>().map_or(ours, |Self(platforms)| ours.min(*platforms))))
    }
}

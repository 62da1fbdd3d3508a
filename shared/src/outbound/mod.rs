//! Signed requests to receivers and HTTP processors.

mod failure;
mod guard;
mod identity;
mod pool;
mod signature;

use std::{
    convert::Infallible,
    pin::Pin,
    sync::{Arc, OnceLock},
    task::{Context, Poll},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use reqwest::{
    Client, RequestBuilder, Response, StatusCode, Url,
    header::{self, HeaderMap, HeaderName, HeaderValue},
};
use tokio::time::{Instant, timeout_at};

use self::pool::Pool;
pub use self::signature::SigningSecret;
pub(crate) use self::{failure::Failure, guard::Guard, identity::Verifier, signature::SigningSecrets};
use crate::{
    store::Attempt,
    telemetry::TraceParent,
    time::{HOUR, MINUTE, Timestamp},
};

/// Once the status is known, a slow body cannot change the outcome.
const BODY_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_AFTER_CAP: Duration = HOUR;
/// How much of a reply the log of attempts keeps.
pub(crate) const REPLY_KEPT: usize = 1024;

/// One signed POST.
pub(crate) struct Request<'a> {
    pub url: &'a Url,
    pub secrets: &'a SigningSecrets,
    pub id: &'a str,
    pub attempt: u32,
    pub trace: Option<&'a TraceParent>,
    /// Sent as well. Ours replace any of the same name.
    pub headers: HeaderMap,
    pub body: Bytes,
    pub timeout: Duration,
    /// The reply is read until it has this many bytes.
    pub read_limit: usize,
}

pub(crate) struct Reply {
    pub began: Timestamp,
    pub duration: Duration,
    /// How long the request waited for a connection.
    pub lag: Duration,
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Whether `body` is all of it.
    pub is_whole: bool,
    pub failure: Option<Failure>,
}

pub(crate) struct Sender {
    guard: Arc<Guard>,
    pool: Pool,
}

impl Sender {
    /// `ca` holds PEM certificates to trust besides the system's. `sockets` bounds the connections kept for reuse.
    pub fn new(guard: Arc<Guard>, ca: Option<Vec<u8>>, sockets: usize) -> Self {
        Self { pool: Pool::new(guard.clone(), ca, sockets), guard }
    }

    pub async fn send(&self, request: Request<'_>) -> Reply {
        let (started, written) = (Instant::now(), Arc::<OnceLock<Instant>>::default());
        let mut reply = Reply {
            began: Timestamp::now(),
            duration: Duration::ZERO,
            lag: Duration::ZERO,
            status: None,
            headers: HeaderMap::new(),
            body: Vec::new(),
            is_whole: false,
            failure: None,
        };
        reply.failure = self.exchange(request, &written, &mut reply).await.err();
        (reply.duration, reply.lag) = (started.elapsed(), written.get().map_or(Duration::ZERO, |&at| at - started));
        reply
    }

    /// A frozen function must hold no sockets.
    pub fn close_idle(&self) {
        self.pool.close_idle();
    }

    async fn exchange(
        &self,
        request: Request<'_>,
        written: &Arc<OnceLock<Instant>>,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        // The resolver guards names, but never sees an IP literal.
        self.guard.check_literal(request.url)?;
        let (timeout, read_limit, deadline) = (request.timeout, request.read_limit, Instant::now() + request.timeout);
        let client = self.pool.lease(request.url, timeout)?;
        let sent = timeout_at(deadline, request.signed(&client, reply.began, written.clone()).send()).await;
        let mut response =
            sent.map_err(|_| Failure::timeout(timeout))?.map_err(|error| Failure::of(&error, timeout))?;
        (reply.status, reply.headers) = (Some(response.status()), std::mem::take(response.headers_mut()));
        let patience = if read_limit > REPLY_KEPT { deadline } else { deadline.min(Instant::now() + BODY_PATIENCE) };
        reply.is_whole = timeout_at(patience, read(&mut response, &mut reply.body, read_limit)).await.unwrap_or(false);
        Failure::of_status(response.status(), &reply.headers).map_or(Ok(()), Err)
    }
}

/// A client for the cloud's own APIs and for identity providers.
pub(crate) fn platform_client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(5)).pool_idle_timeout(MINUTE).build()
}

/// Says whether the body ended within the limit.
async fn read(response: &mut Response, body: &mut Vec<u8>, limit: usize) -> bool {
    // Reading a little more than is kept lets most connections be used again.
    let mut left = limit.max(16 * 1024);
    loop {
        match response.chunk().await {
            Ok(Some(chunk)) => {
                body.extend(&chunk[..chunk.len().min(limit - body.len())]);
                let Some(rest) = left.checked_sub(chunk.len()) else { return false };
                left = rest;
            }
            end => return end.is_ok(),
        }
    }
}

impl Request<'_> {
    fn signed(self, client: &Client, now: Timestamp, written: Arc<OnceLock<Instant>>) -> RequestBuilder {
        let text = |text: &str| HeaderValue::from_str(text).unwrap_or(HeaderValue::from_static(""));
        let mut headers = self.headers;
        let mut set = |name, value| headers.insert(HeaderName::from_static(name), value);
        set("content-type", HeaderValue::from_static("application/json"));
        set("user-agent", HeaderValue::from_static(concat!("Bullhook/", env!("CARGO_PKG_VERSION"))));
        set("webhook-id", text(self.id));
        set("webhook-timestamp", (now.millis() / 1000).into());
        set("webhook-signature", text(&self.secrets.sign(self.id, now, &self.body)));
        set("webhook-attempt", self.attempt.into());
        if let Some(trace) = self.trace {
            set("traceparent", text(trace.as_str()));
        }
        // Only the builder turns a URL's user and password into an `Authorization` header.
        let body = reqwest::Body::wrap(TimedBody { bytes: Some(self.body), written });
        client.post(self.url.clone()).headers(headers).body(body)
    }
}

impl Reply {
    /// How long a 429 or 503 asks us to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        let asks = matches!(self.status?, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        retry_after(self.headers.get(header::RETRY_AFTER).filter(|_| asks)?.to_str().ok()?, SystemTime::now())
    }

    pub fn attempt(&self, number: u32) -> Attempt {
        let kept = &self.body[..self.body.len().min(REPLY_KEPT)];
        Attempt {
            number,
            at: self.began,
            status: self.status.map(Into::into),
            error: self.failure.as_ref().map(|failure| failure.reason.clone()),
            duration_ms: self.duration.as_millis() as u64,
            response: self.status.map(|_| String::from_utf8_lossy(kept).into_owned()),
        }
    }
}

fn retry_after(header: &str, now: SystemTime) -> Option<Duration> {
    let wait = if header.starts_with(|first: char| first.is_ascii_digit()) {
        Duration::from_secs_f64(header.parse::<f64>().ok()?.min(RETRY_AFTER_CAP.as_secs_f64()))
    } else {
        httpdate::parse_http_date(header).ok()?.duration_since(now).ok()?
    };
    Some(wait.min(RETRY_AFTER_CAP))
}

/// A body that notes when it is asked for, and lets go of its bytes then.
struct TimedBody {
    bytes: Option<Bytes>,
    written: Arc<OnceLock<Instant>>,
}

impl http_body::Body for TimedBody {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.written.get_or_init(Instant::now);
        Poll::Ready(self.bytes.take().map(|bytes| Ok(Frame::data(bytes))))
    }

    fn is_end_stream(&self) -> bool {
        self.bytes.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.bytes.as_ref().map_or(0, Bytes::len) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_capped() {
        let now = httpdate::parse_http_date("Sat, 02 Jan 2027 12:00:00 GMT").unwrap();
        let millis = |header| retry_after(header, now).map(|wait| wait.as_millis());
        assert_eq!(millis("120"), Some(120_000));
        assert_eq!(millis("1.5"), Some(1500));
        assert_eq!(millis("Sat, 02 Jan 2027 12:00:07 GMT"), Some(7000));
        for long in ["86400", "99999999999999999999999", "1e999", "Sun, 03 Jan 2027 12:00:00 GMT"] {
            assert_eq!(millis(long), Some(3_600_000), "{long}");
        }
        for junk in ["", "soon", "-5", "NaN", "inf", "5 minutes", "Fri, 01 Jan 2027 12:00:00 GMT"] {
            assert_eq!(millis(junk), None, "{junk}");
        }
    }
}

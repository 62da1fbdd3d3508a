//! Signed requests to receivers and HTTP processors.

mod client;
mod failure;
mod guard;
mod identity;
mod pool;
mod request;
mod signature;

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use http::{HeaderMap, StatusCode, Version, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};

pub use self::signature::SigningSecret;
use self::{client::Clients, pool::Pool};
pub(crate) use self::{
    failure::Failure,
    guard::Guard,
    identity::Verifier,
    request::{Keep, Lag, Request},
    signature::SigningSecrets,
};
use crate::{
    json::PAYLOAD_LIMIT,
    store::Attempt,
    time::{HOUR, MINUTE, Timestamp},
};

const EXCERPT_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_AFTER_CAP: Duration = HOUR;
const EXCERPT_BYTES: usize = 1024;

#[derive(Default)]
pub(crate) struct Reply {
    pub began: Timestamp,
    pub duration: Duration,
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// For [`Keep::Result`], whether `body` is all of it.
    pub is_whole: bool,
    /// The server said that it closes the connection.
    pub closes: bool,
    pub failure: Option<Failure>,
}

pub(crate) struct Sender {
    pool: Pool,
}

impl Sender {
    /// `ca` holds PEM certificates to trust besides the system's. `sockets` bounds the connections kept for reuse.
    pub fn new(guard: Arc<Guard>, ca: Option<Vec<u8>>, sockets: usize) -> Self {
        Self { pool: Pool::new(Clients::new(guard, ca), sockets) }
    }

    pub async fn send(&self, request: Request<'_>) -> Reply {
        let started = Instant::now();
        let mut reply = Reply { began: Timestamp::now(), ..Reply::default() };
        reply.failure = self.exchange(request, &mut reply).await.err();
        reply.duration = started.elapsed();
        reply
    }

    /// A frozen function must hold no sockets.
    pub fn close_idle(&self) {
        self.pool.close_idle();
    }

    async fn exchange(&self, request: Request<'_>, reply: &mut Reply) -> Result<(), Failure> {
        let Request { url, timeout, keep, .. } = request;
        let deadline = Instant::now() + timeout;
        let client = self.pool.lease(url, timeout)?;
        let request = request.signed(reply.began).map_err(|error| Failure::of(&error, timeout))?;
        let sent = timeout_at(deadline, client.request(request)).await.map_err(|_| Failure::timeout(timeout))?;
        let (head, body) = sent.map_err(|error| Failure::of(&error, timeout))?.into_parts();
        reply.closes = match head.headers.get(header::CONNECTION) {
            Some(wish) => wish.as_bytes().eq_ignore_ascii_case(b"close"),
            None => head.version == Version::HTTP_10,
        };
        (reply.status, reply.headers) = (Some(head.status), head.headers);
        let (limit, patience) = match keep {
            Keep::Excerpt => (EXCERPT_BYTES, deadline.min(Instant::now() + EXCERPT_PATIENCE)),
            Keep::Result => (PAYLOAD_LIMIT, deadline),
        };
        reply.is_whole = timeout_at(patience, read(body, &mut reply.body, limit)).await.unwrap_or(false);
        Failure::of_status(head.status, &reply.headers).map_or(Ok(()), Err)
    }
}

/// A client for the cloud's own APIs and for identity providers.
pub(crate) fn platform_client() -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(5)).pool_idle_timeout(MINUTE).build()
}

/// Says whether the body ended within the limit.
async fn read(mut body: Incoming, kept: &mut Vec<u8>, limit: usize) -> bool {
    // Reading a little more than is kept lets most connections be used again.
    let mut left = limit.max(16 * 1024);
    while let Some(frame) = body.frame().await {
        let Ok(frame) = frame else { return false };
        let chunk = frame.into_data().unwrap_or_default();
        kept.extend(&chunk[..chunk.len().min(limit - kept.len())]);
        let Some(rest) = left.checked_sub(chunk.len()) else { return false };
        left = rest;
    }
    true
}

impl Reply {
    /// How long a 429 or 503 asks us to stay away.
    pub fn retry_after(&self) -> Option<Duration> {
        let asks = matches!(self.status?, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        retry_after(self.headers.get(header::RETRY_AFTER).filter(|_| asks)?.to_str().ok()?, SystemTime::now())
    }

    pub fn attempt(&self, number: u32) -> Attempt {
        let kept = &self.body[..self.body.len().min(EXCERPT_BYTES)];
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

//! Signed requests to receivers and HTTP processors.

mod connector;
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

use http::{HeaderMap, StatusCode, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::{Instant, timeout_at};
use tower::BoxError;

pub use self::signature::SigningSecret;
use self::{
    connector::{Connection, Connector},
    pool::Pool,
};
pub(crate) use self::{
    failure::Failure, guard::Guard, identity::Verifier, request::Request, signature::SigningSecrets,
};
use crate::{
    store::Attempt,
    time::{HOUR, MINUTE, Timestamp},
};

/// Once the status is known, a slow body cannot change the outcome.
const BODY_PATIENCE: Duration = Duration::from_secs(1);
const RETRY_AFTER_CAP: Duration = HOUR;
/// How much of a reply the log of attempts keeps.
pub(crate) const REPLY_KEPT: usize = 1024;

#[derive(Default)]
pub(crate) struct Reply {
    pub began: Timestamp,
    pub duration: Duration,
    /// How long the request waited for a new connection.
    pub lag: Duration,
    pub status: Option<StatusCode>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Whether `body` is all of it.
    pub is_whole: bool,
    pub failure: Option<Failure>,
}

pub(crate) struct Sender {
    connector: Connector,
    pool: Pool,
}

impl Sender {
    /// `ca` holds PEM certificates to trust besides the system's. `sockets` bounds the connections kept for reuse.
    pub fn new(guard: Arc<Guard>, ca: Option<Vec<u8>>, sockets: usize) -> Self {
        Self { connector: Connector::new(guard, ca), pool: Pool::new(sockets) }
    }

    pub async fn send(&self, request: Request<'_>) -> Reply {
        let (started, mut reply) = (Instant::now(), Reply { began: Timestamp::now(), ..Reply::default() });
        reply.failure = self.exchange(request, started, &mut reply).await.err();
        reply.duration = started.elapsed();
        reply
    }

    /// A frozen function must hold no sockets.
    pub fn close_idle(&self) {
        self.pool.close_all();
    }

    async fn exchange(&self, request: Request<'_>, started: Instant, reply: &mut Reply) -> Result<(), Failure> {
        let (timeout, read_limit, deadline) = (request.timeout, request.read_limit, started + request.timeout);
        let sent = timeout_at(deadline, self.post(request, started, reply)).await;
        let (response, connection) =
            sent.map_err(|_| Failure::timeout(timeout))?.map_err(|error| Failure::of(&*error, timeout))?;
        let (head, body) = response.into_parts();
        (reply.status, reply.headers) = (Some(head.status), head.headers);
        let patience = if read_limit > REPLY_KEPT { deadline } else { deadline.min(Instant::now() + BODY_PATIENCE) };
        reply.is_whole = timeout_at(patience, read(body, &mut reply.body, read_limit)).await.unwrap_or(false);
        if reply.is_whole {
            self.pool.put(connection);
        }
        Failure::of_status(head.status, &reply.headers).map_or(Ok(()), Err)
    }

    async fn post(
        &self,
        request: Request<'_>,
        started: Instant,
        reply: &mut Reply,
    ) -> Result<(http::Response<Incoming>, Connection), BoxError> {
        let (url, timeout) = (request.url, request.timeout);
        let mut request = request.signed(reply.began)?;
        while let Some(mut kept) = self.pool.take(url) {
            match kept.requests.try_send_request(request).await {
                Ok(response) => return Ok((response, kept)),
                // A request comes back only if none of it was written, so it cannot arrive twice.
                Err(mut closed) => request = closed.take_message().ok_or_else(|| closed.into_error())?,
            }
        }
        let mut new = Box::pin(self.connector.open(url, timeout)).await?;
        reply.lag = started.elapsed();
        Ok((new.requests.send_request(request).await?, new))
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

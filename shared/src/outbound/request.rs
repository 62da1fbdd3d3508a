//! What a receiver is sent.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, header};
use http_body_util::Full;
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::{SigningSecrets, connector::host_and_port};
use crate::{telemetry::TraceParent, time::Timestamp};

const USER_AGENT: &str = concat!("Bullhook/", env!("CARGO_PKG_VERSION"));
const ID: HeaderName = HeaderName::from_static("webhook-id");
const TIMESTAMP: HeaderName = HeaderName::from_static("webhook-timestamp");
const SIGNATURE: HeaderName = HeaderName::from_static("webhook-signature");
const ATTEMPT: HeaderName = HeaderName::from_static("webhook-attempt");
const EVENT_TYPE: HeaderName = HeaderName::from_static("webhook-event-type");

/// One signed POST.
pub(crate) struct Request<'a> {
    pub url: &'a Url,
    pub secrets: &'a SigningSecrets,
    pub id: &'a str,
    pub attempt: u32,
    pub event_type: Option<&'a str>,
    pub trace: Option<&'a TraceParent>,
    /// Sent as well. They may replace `Accept` and `Authorization`, and no other of ours.
    pub headers: &'a HeaderMap,
    pub body: Bytes,
    pub timeout: Duration,
    /// The reply is read until it has this many bytes.
    pub read_limit: usize,
}

impl Request<'_> {
    pub(super) fn signed(self, now: Timestamp) -> http::Result<http::Request<Full<Bytes>>> {
        let mut headers = HeaderMap::with_capacity(12 + self.headers.len());
        headers.insert(header::HOST, host_and_port(self.url).try_into()?);
        headers.insert(header::ACCEPT, const { HeaderValue::from_static("*/*") });
        if let Some(login) = basic_login(self.url) {
            headers.insert(header::AUTHORIZATION, login.try_into()?);
        }
        for (name, value) in self.headers {
            headers.insert(name, value.clone());
        }
        headers.insert(header::CONTENT_TYPE, const { HeaderValue::from_static("application/json") });
        headers.insert(header::USER_AGENT, const { HeaderValue::from_static(USER_AGENT) });
        headers.insert(ID, self.id.try_into()?);
        headers.insert(TIMESTAMP, (now.millis() / 1000).into());
        headers.insert(SIGNATURE, self.secrets.sign(self.id, now, &self.body).try_into()?);
        headers.insert(ATTEMPT, self.attempt.into());
        if let Some(event_type) = self.event_type {
            headers.insert(EVENT_TYPE, event_type.try_into()?);
        }
        if let Some(trace) = self.trace {
            headers.insert("traceparent", trace.as_str().try_into()?);
        }
        let path = &self.url[Position::BeforePath..Position::AfterQuery];
        let mut request = http::Request::post(path).body(Full::new(self.body))?;
        *request.headers_mut() = headers;
        Ok(request)
    }
}

/// A URL's `user:password@`, as an `Authorization` header.
fn basic_login(url: &Url) -> Option<String> {
    let (user, password) = (url.username(), url.password());
    (!user.is_empty() || password.is_some()).then(|| {
        let login: Vec<u8> = percent_decode_str(&format!("{user}:{}", password.unwrap_or_default())).collect();
        format!("Basic {}", STANDARD.encode(login))
    })
}

//! Why a request failed, in words that the receiver's owner can act on.

use std::{borrow::Cow, error::Error, fmt, io, time::Duration};

use http::{HeaderMap, StatusCode, header::LOCATION};

use super::tls;
use crate::{error::causes, json::brief, time::Span};

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    /// Holds nothing of the user's, so it may go in logs and in BullMQ.
    pub code: Cow<'static, str>,
    /// For the encrypted log of attempts.
    pub reason: String,
}

impl Failure {
    pub fn new(code: &'static str, reason: impl Into<String>) -> Self {
        Self { code: code.into(), reason: reason.into() }
    }

    pub fn timeout(limit: Duration) -> Self {
        Self::new("timeout", format!("timeout: no reply within {}", Span(limit)))
    }

    pub(super) fn of_status(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        let reason = match headers.get(LOCATION) {
            _ if status.is_success() => return None,
            Some(target) if status.is_redirection() => {
                format!(
                    "HTTP {status}: a redirect to {}, which is not followed",
                    brief(String::from_utf8_lossy(target.as_bytes()))
                )
            }
            _ => format!("HTTP {status}"),
        };
        Some(Self { code: format!("http_{}", status.as_u16()).into(), reason })
    }

    pub(super) fn of(error: &(dyn Error + 'static), limit: Duration) -> Self {
        causes(error).find_map(|cause| Self::recognise(cause, limit)).unwrap_or_else(|| {
            let root = causes(error).last().unwrap_or(error);
            Self::new("connection", format!("connection failed: {root}"))
        })
    }

    fn recognise(cause: &(dyn Error + 'static), limit: Duration) -> Option<Self> {
        if let Some(failure) = cause.downcast_ref::<Self>() {
            return Some(failure.clone());
        }
        if let Some(error) = cause.downcast_ref::<rustls::Error>() {
            return Some(Self::new("tls", tls::explain(error, "BULLHOOK_CA_FILE")));
        }
        if cause.is::<tokio::time::error::Elapsed>() {
            return Some(Self::timeout(limit));
        }
        match cause.downcast_ref::<hyper::Error>() {
            Some(error) if error.is_parse() => {
                return Some(Self::new("connection", "connection failed: the reply is not HTTP/1.0 or HTTP/1.1"));
            }
            Some(error) if error.is_incomplete_message() => {
                return Some(Self::new("connection", "connection failed: the receiver closed it without a reply"));
            }
            _ => {}
        }
        let error = cause.downcast_ref::<io::Error>()?;
        match error.kind() {
            io::ErrorKind::TimedOut => Some(Self::timeout(limit)),
            io::ErrorKind::ConnectionRefused => Some(Self::new("connection_refused", "connection refused")),
            io::ErrorKind::ConnectionReset | io::ErrorKind::ConnectionAborted | io::ErrorKind::BrokenPipe => {
                Some(Self::new("connection_reset", "connection reset by the receiver"))
            }
            io::ErrorKind::UnexpectedEof => Some(Self::new("tls", "TLS handshake failed: the receiver hung up")),
            // `io::Error::source` skips the error that it wraps.
            _ => Self::recognise(error.get_ref()?, limit),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl Error for Failure {}

//! W3C Trace Context, carried from a request to its log lines and its receiver.

/// A well-formed `traceparent` header.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceParent(String);

impl TraceParent {
    /// Nothing if the header is malformed, which the standard says to ignore.
    pub fn parse(header: &str) -> Option<Self> {
        let hex = |part: &str, length| {
            part.len() == length && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        let id = |part: &str, length| hex(part, length) && part.bytes().any(|byte| byte != b'0');
        let mut parts = header.strip_prefix("00-")?.splitn(3, '-');
        (id(parts.next()?, 32) && id(parts.next()?, 16) && hex(parts.next()?, 2)).then(|| Self(header.into()))
    }

    /// The whole header.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn trace_id(&self) -> &str {
        &self.0[3..35]
    }
}

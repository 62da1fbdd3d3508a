//! An event as its producer posts it.

use serde::Deserialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{
    backend::Backend,
    error::{Error, Result},
    id::{ContentType, EventType, Kind, Label, Tenant},
    intake::{Accepted, Submission},
    json,
    telemetry::TraceParent,
    time::Span,
};

/// The most events in one request.
pub(crate) const BATCH_LIMIT: usize = 1000;

/// Something that happened, for every matching endpoint to hear of.
#[derive(Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEvent<'a> {
    /// What endpoints subscribe to.
    #[serde(rename = "type")]
    pub event_type: EventType,
    /// Any JSON, up to 256 KiB. Receivers get these very bytes.
    #[serde(borrow)]
    #[schema(value_type = Value)]
    pub payload: &'a RawValue,
    /// The body's type; `application/json` by default. Unless it is a JSON type, `payload` is a string, and its text is
    /// the body.
    pub content_type: Option<ContentType>,
    /// Whose endpoints get it; `default` if left out.
    pub tenant: Option<Tenant>,
    /// How long to wait before the first attempt.
    pub delay: Option<Span>,
    /// The same request under the same key gets the same id, and is sent once.
    pub idempotency_key: Option<Label>,
}

impl<'a> NewEvent<'a> {
    /// An event of the default tenant, to go at once.
    pub fn new(event_type: EventType, payload: &'a RawValue) -> Self {
        Self { event_type, payload, content_type: None, tenant: None, delay: None, idempotency_key: None }
    }

    /// Refuses what the API would.
    pub fn check(&self) -> Result<()> {
        if self.tenant == Some(Tenant::reserved()) {
            return Err(Error::invalid("tenant", "this one is reserved for Bullhook's own events"));
        }
        let is_text = self.content_type.as_ref().is_some_and(|content_type| !content_type.is_json());
        if is_text && serde_json::from_str::<String>(self.payload.get()).is_err() {
            return Err(Error::invalid("payload", "expected a string of Unicode text, as content_type is not JSON"));
        }
        json::check_size("payload", self.payload.get())
    }

    pub(crate) fn accept(self, backend: &Backend, trace: Option<TraceParent>) -> Result<Accepted> {
        self.check().map(|()| self.accept_as_ours(backend, trace))
    }

    pub(super) fn accept_as_ours(self, backend: &Backend, trace: Option<TraceParent>) -> Accepted {
        let mut accepted = backend.accept(Submission {
            kind: Kind::Event,
            tenant: self.tenant.unwrap_or_default(),
            type_name: self.event_type.as_str(),
            body: self.payload.get(),
            delay: self.delay.unwrap_or_default().0,
            key: self.idempotency_key.as_ref(),
            key_owner: "",
            options: self.content_type.as_ref().map_or("", ContentType::as_str),
            trace,
        });
        accepted.header.content_type = self.content_type;
        accepted
    }
}

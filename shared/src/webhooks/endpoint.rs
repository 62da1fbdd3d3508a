//! An endpoint as it is shown: its settings, and what the gate knows of it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{credentials, settings::Settings};
use crate::{
    error::{Error, Result},
    id::{EndpointId, Label, Tenant, TypePattern},
    outbound::SigningSecret,
    time::{Span, Timestamp},
};

/// Whether an endpoint gets events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndpointStatus {
    /// It is sent its events.
    Active,
    /// It collects events, and is sent none.
    Paused,
    /// It collects nothing, and its backlog has become dead letters.
    Disabled,
}

impl EndpointStatus {
    /// As JSON and scripts spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Paused => "paused",
            Self::Disabled => "disabled",
        }
    }
}

/// A URL that is sent its tenant's events.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[allow(missing_docs, reason = "EndpointChange describes the settings")]
pub struct Endpoint {
    pub id: EndpointId,
    pub tenant: Tenant,
    pub url: String,
    pub status: EndpointStatus,
    pub event_types: Vec<TypePattern>,
    #[serde(serialize_with = "crate::json::shortest")]
    pub rate_limit: f64,
    pub concurrency: u32,
    pub timeout: Span,
    pub retry_schedule: Option<Vec<Span>>,
    pub headers: BTreeMap<String, String>,
    pub external_id: Option<Label>,
    pub created_at: Timestamp,
    /// Deliveries that are waiting, delayed or active.
    pub backlog: u64,
    pub health: Health,
    /// Only in the answer to its creation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<SigningSecret>,
}

/// How an endpoint's latest requests went.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// In a word.
    pub state: HealthState,
    /// Failures since the last success.
    pub consecutive_failures: u64,
    /// When the first of those was.
    pub failing_since: Option<Timestamp>,
    /// The code of the latest, such as `timeout` or `http_503`.
    pub last_failure: Option<String>,
    /// Until when the breaker or a `Retry-After` holds its backlog.
    pub held_until: Option<Timestamp>,
    /// Requests that may be in flight now. Timeouts lower it, and successes restore it.
    pub slots: u32,
    /// Requests in flight.
    pub in_flight: u64,
}

/// An endpoint's health in a word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HealthState {
    /// The breaker is open: its backlog is held, and it is probed.
    Failing,
    /// Its last request failed.
    Degraded,
    /// Its last request succeeded, or it has had none.
    Healthy,
}

/// The fields of `Lane` in `lua/gate.lua` that are shown.
#[derive(Deserialize)]
pub(super) struct LaneState {
    status: EndpointStatus,
    created: i64,
    waiting: u64,
    out: u64,
    unstarted: u64,
    failures: u64,
    failing_since: Option<i64>,
    last_failure: Option<String>,
    retry_after: Option<i64>,
    probe_at: Option<i64>,
    reduced_slots: Option<u32>,
}

impl LaneState {
    fn health(self, concurrency: u32) -> Health {
        let is_broken = self.probe_at.is_some();
        Health {
            state: match self.failures {
                _ if is_broken => HealthState::Failing,
                0 => HealthState::Healthy,
                _ => HealthState::Degraded,
            },
            consecutive_failures: self.failures,
            failing_since: self.failing_since.map(Timestamp),
            last_failure: self.last_failure,
            held_until: self.retry_after.max(self.probe_at).map(Timestamp).filter(|&until| until > Timestamp::now()),
            slots: if is_broken { 1 } else { self.reduced_slots.unwrap_or(u32::MAX).min(concurrency) },
            in_flight: self.out - self.unstarted,
        }
    }
}

impl Endpoint {
    pub(super) fn new(id: EndpointId, settings: Settings, lane: LaneState) -> Self {
        Self {
            id,
            tenant: settings.tenant,
            url: credentials::masked_url(settings.url),
            status: lane.status,
            event_types: settings.event_types,
            rate_limit: settings.rate_limit,
            concurrency: settings.concurrency,
            timeout: settings.timeout,
            retry_schedule: settings.retry_schedule,
            headers: credentials::masked_headers(settings.headers),
            external_id: settings.external_id,
            created_at: Timestamp(lane.created),
            backlog: lane.waiting + lane.out,
            health: lane.health(settings.concurrency),
            secret: None,
        }
    }

    pub(crate) fn check_enabled(&self) -> Result<()> {
        if self.status == EndpointStatus::Disabled {
            return Err(Error::Conflict(format!("{} is disabled: resume it first", self.id)));
        }
        Ok(())
    }
}

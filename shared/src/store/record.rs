//! Reads the record of an event or a job. `lua/record.lua` writes it, and has the layout.

use std::collections::{BTreeMap, HashMap};

use redis::Value;
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Keys, Script, Store};
use crate::{
    error::{Error, Result},
    id::{DeliveryId, Kind, Lane, RecordId, Tenant},
    telemetry::TraceParent,
    time::Timestamp,
    vault::Vault,
};

/// Where a delivery or a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Due, and waiting for its turn.
    Waiting,
    /// Being tried.
    Active,
    /// Not due yet, because of a delay or a retry.
    Delayed,
    /// Succeeded.
    Completed,
    /// Out of attempts. It stays until it is replayed or deleted.
    Dead,
    /// Given up on request.
    Cancelled,
}

impl State {
    /// As JSON and scripts spell it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Active => "active",
            Self::Delayed => "delayed",
            Self::Completed => "completed",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }
}

/// One try at a delivery or a job.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// Counts from 1, and goes on counting through replays.
    pub number: u32,
    /// When it began.
    pub at: Timestamp,
    /// The HTTP status, if there was a reply.
    pub status: Option<u16>,
    /// Why it failed.
    pub error: Option<String>,
    /// How long it took.
    pub duration_ms: u64,
    /// The start of the reply's body.
    pub response: Option<String>,
}

/// Who and what a record is. `lua/record.lua` takes the fields in this order.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Header {
    pub tenant: Tenant,
    /// The event's type or the job's processor.
    pub type_name: String,
    /// Bytes of payload.
    pub size: usize,
    /// In microseconds.
    pub delay: i64,
    /// Empty without an idempotency key.
    pub fingerprint: String,
    pub trace: String,
    /// For an event, one of the codes in `webhooks::note`. For a job, its `Terms` as JSON.
    pub note: String,
}

pub(crate) struct Record {
    pub id: RecordId,
    pub created: Timestamp,
    pub header: Header,
    sealed_body: Vec<u8>,
    pub deliveries: BTreeMap<Lane, Delivery>,
}

pub(crate) struct Delivery {
    /// Never active: only a claim shows that.
    pub state: State,
    pub run: u32,
    pub attempts_made: u32,
    /// Attempts in this run.
    pub tries: u32,
    /// When it is due; for a dead one, when it died.
    pub place: Timestamp,
    /// Why it is dead, as a code.
    pub cause: String,
    sealed_attempts: Vec<Vec<u8>>,
}

/// What a worker needs of a record.
pub(crate) struct Snapshot {
    pub created: Timestamp,
    pub header: Header,
    pub trace: Option<TraceParent>,
    pub delivery: Delivery,
    /// Left out if it is large.
    pub sealed_body: Option<Vec<u8>>,
}

const LARGE_BODY: &str = "large_body";

static EXCERPTS: Script = Script::new(&[], include_str!("lua/excerpts.lua"));

impl Store {
    /// For each delivery, its record with no body, no other delivery and only the last attempt.
    pub async fn excerpts(&self, ids: &[DeliveryId]) -> Result<Vec<Record>> {
        let mut call = self.call(&EXCERPTS);
        for id in ids {
            call.arg((&id.record, &id.lane));
        }
        let excerpts: Vec<(RecordId, HashMap<String, Vec<u8>>)> = call.run().await?;
        excerpts.into_iter().map(|(id, fields)| Record::unpack(&id, fields)).collect()
    }

    /// The sealed body that a [`Snapshot`] left out.
    pub async fn large_body(&self, id: &RecordId) -> Result<Vec<u8>> {
        self.query(&redis::Cmd::hget(self.keys.record(id), LARGE_BODY)).await
    }

    pub async fn lanes(&self, id: &RecordId) -> Result<Vec<Lane>> {
        let fields: Vec<String> = self.query(&redis::Cmd::hkeys(self.keys.record(id))).await?;
        Ok(fields.iter().filter_map(|field| field.strip_prefix("d:")?.parse().ok()).collect())
    }

    /// Whole records, leaving out any that are gone.
    pub async fn records(&self, ids: &[RecordId]) -> Result<Vec<Record>> {
        let found = ids.iter().zip(self.hashes(ids).await?).filter(|(_, fields)| !fields.is_empty());
        found.map(|(id, fields)| Record::unpack(id, fields)).collect()
    }

    /// The fields of each record as they are stored; none for one that is gone.
    pub async fn hashes(&self, ids: &[RecordId]) -> Result<Vec<HashMap<String, Vec<u8>>>> {
        let mut reads = redis::pipe();
        for id in ids {
            reads.hgetall(self.keys.record(id));
        }
        if ids.is_empty() { Ok(Vec::new()) } else { self.pipeline(&reads).await }
    }

    /// A record, if it is there and `owner` (when given) is its tenant.
    pub async fn record(&self, id: &RecordId, kind: Kind, owner: Option<&Tenant>) -> Result<Record> {
        let record = self.records(std::slice::from_ref(id)).await?.pop().filter(|_| id.kind() == kind);
        record
            .filter(|record| owner.is_none_or(|owner| *owner == record.header.tenant))
            .ok_or(Error::NotFound(id.to_string()))
    }
}

impl Record {
    fn unpack(id: &RecordId, fields: HashMap<String, Vec<u8>>) -> Result<Self> {
        Self::try_unpack(id, fields).ok_or_else(|| Error::Unreadable(format!("the record of {id} is malformed")))
    }

    fn try_unpack(id: &RecordId, mut fields: HashMap<String, Vec<u8>>) -> Option<Self> {
        let (created, header) = unpack_header(fields.get("header")?)?;
        let mut deliveries: BTreeMap<Lane, Delivery> = BTreeMap::new();
        for (lane, packed) in fields.iter().filter_map(|(name, packed)| Some((name.strip_prefix("d:")?, packed))) {
            deliveries.insert(lane.parse().ok()?, Delivery::unpack(packed, created, &header)?);
        }
        for (lane, delivery) in &mut deliveries {
            let newest_first = (1..=delivery.attempts_made).rev();
            delivery.sealed_attempts =
                newest_first.map_while(|number| fields.remove(&format!("a:{lane}:{number}"))).collect();
        }
        let sealed_body = fields.remove("body").or_else(|| fields.remove(LARGE_BODY)).unwrap_or_default();
        Some(Self { id: id.clone(), created, header, sealed_body, deliveries })
    }

    /// The payload or the arguments, as they were sent.
    pub fn body(&mut self, vault: &Vault) -> Result<Box<RawValue>> {
        vault.open_json(self.id.as_str(), std::mem::take(&mut self.sealed_body))
    }
}

/// Whether a record's field holds a sealed value.
pub(crate) fn is_sealed_field(name: &str) -> bool {
    name == "body" || name == LARGE_BODY || name.starts_with("a:")
}

fn unpack_header(mut packed: &[u8]) -> Option<(Timestamp, Header)> {
    let created = rmp_serde::from_read(&mut packed).ok()?;
    Some((Timestamp(created), rmp_serde::from_slice(packed).ok()?))
}

impl Snapshot {
    pub(super) fn command(keys: &Keys, id: &DeliveryId) -> redis::Cmd {
        let mut read = redis::Cmd::with_capacity(5, 128);
        read.arg(("HMGET", keys.record(&id.record), "header", ["d:", id.lane.as_str()].concat(), "body"));
        read
    }

    pub(super) fn unpack(reply: Value) -> Option<Box<Self>> {
        let (header, delivery, sealed_body): (Vec<u8>, Vec<u8>, _) = redis::from_redis_value(reply).ok()?;
        let (created, header) = unpack_header(&header)?;
        let (delivery, trace) = (Delivery::unpack(&delivery, created, &header)?, TraceParent::parse(&header.trace));
        Some(Box::new(Self { created, header, trace, delivery, sealed_body }))
    }

    /// The number of the attempt to come.
    pub fn attempt(&self) -> u32 {
        self.delivery.attempts_made + 1
    }
}

impl Delivery {
    fn unpack(packed: &[u8], created: Timestamp, header: &Header) -> Option<Self> {
        let (state, run, attempts_made, tries, place, IgnoredAny, cause) = rmp_serde::from_slice(packed).ok()?;
        let place = Timestamp(if place > 0 { place } else { created.0 + header.delay });
        Some(Self { state, run, attempts_made, tries, place, cause, sealed_attempts: Vec::new() })
    }

    /// The attempts that are still kept, oldest first.
    pub fn attempts(&self, id: &RecordId, vault: &Vault) -> Result<Vec<Attempt>> {
        self.sealed_attempts.iter().rev().map(|sealed| vault.open_json(id.as_str(), sealed.clone())).collect()
    }
}

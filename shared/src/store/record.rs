//! Reads the record of an event or a job. `lua/record.lua` writes it, and has the layout.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Script, Store};
use crate::{
    error::{Error, Result},
    id::{DeliveryId, Kind, Lane, RecordId, Tenant},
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

pub(crate) struct Record {
    pub id: RecordId,
    pub tenant: Tenant,
    /// The event's type or the job's processor.
    pub type_name: String,
    pub created: Timestamp,
    pub note: String,
    sealed_body: Vec<u8>,
    pub deliveries: BTreeMap<Lane, Delivery>,
}

pub(crate) struct Delivery {
    pub state: State,
    pub run: u32,
    pub attempts_made: u32,
    /// When it is due; for a dead one, when it died.
    pub place: Timestamp,
    /// Why it is dead, as a code.
    pub cause: String,
    sealed_attempts: Vec<Vec<u8>>,
}

type PackedHeader = (Tenant, String, i64, IgnoredAny, IgnoredAny, IgnoredAny, String, IgnoredAny, IgnoredAny);
type PackedDelivery = (State, u32, u32, IgnoredAny, i64, IgnoredAny, IgnoredAny, IgnoredAny, String);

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

    pub async fn lanes(&self, id: &RecordId) -> Result<Vec<Lane>> {
        let fields: Vec<String> = self.query(&redis::Cmd::hkeys(self.keys.record(id))).await?;
        Ok(fields.iter().filter_map(|field| field.strip_prefix("d:")?.parse().ok()).collect())
    }

    /// Whole records, leaving out any that are gone.
    pub async fn records(&self, ids: &[RecordId]) -> Result<Vec<Record>> {
        let mut reads = redis::pipe();
        for id in ids {
            reads.hgetall(self.keys.record(id));
        }
        let hashes: Vec<HashMap<String, Vec<u8>>> =
            if ids.is_empty() { Vec::new() } else { self.pipeline(&reads).await? };
        let found = ids.iter().zip(hashes).filter(|(_, fields)| !fields.is_empty());
        found.map(|(id, fields)| Record::unpack(id, fields)).collect()
    }

    /// A record, if it is there and `owner` (when given) is its tenant.
    pub async fn record(&self, id: &RecordId, kind: Kind, owner: Option<&Tenant>) -> Result<Record> {
        let record = self.records(std::slice::from_ref(id)).await?.pop().filter(|_| id.kind() == kind);
        record.filter(|record| owner.is_none_or(|owner| *owner == record.tenant)).ok_or(Error::NotFound(id.to_string()))
    }
}

impl Record {
    fn unpack(id: &RecordId, fields: HashMap<String, Vec<u8>>) -> Result<Self> {
        Self::try_unpack(id, fields).ok_or_else(|| Error::Unreadable(format!("the record of {id} is malformed")))
    }

    fn try_unpack(id: &RecordId, mut fields: HashMap<String, Vec<u8>>) -> Option<Self> {
        let header: PackedHeader = rmp_serde::from_slice(fields.get("header")?).ok()?;
        let (tenant, type_name, created, _, _, _, note, ..) = header;
        let mut deliveries = BTreeMap::new();
        for (lane, packed) in fields.iter().filter_map(|(name, packed)| Some((name.strip_prefix("d:")?, packed))) {
            let (state, run, attempts_made, _, place, .., cause) =
                rmp_serde::from_slice::<PackedDelivery>(packed).ok()?;
            let place = Timestamp(place);
            let state = if state == State::Waiting && place > Timestamp::now() { State::Delayed } else { state };
            deliveries.insert(
                lane.parse().ok()?,
                Delivery { state, run, attempts_made, place, cause, sealed_attempts: vec![] },
            );
        }
        for (lane, delivery) in &mut deliveries {
            let newest_first = (1..=delivery.attempts_made).rev();
            delivery.sealed_attempts =
                newest_first.map_while(|number| fields.remove(&format!("a:{lane}:{number}"))).collect();
        }
        let sealed_body = fields.remove("body").unwrap_or_default();
        Some(Self { id: id.clone(), tenant, type_name, created: Timestamp(created), note, sealed_body, deliveries })
    }

    /// The payload or the arguments, as they were sent.
    pub fn body(&mut self, vault: &Vault) -> Result<Box<RawValue>> {
        vault.open_json(self.id.as_str(), std::mem::take(&mut self.sealed_body))
    }
}

impl Delivery {
    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting | State::Delayed)
    }

    /// The attempts that are still kept, oldest first.
    pub fn attempts(&self, id: &RecordId, vault: &Vault) -> Result<Vec<Attempt>> {
        self.sealed_attempts.iter().rev().map(|sealed| vault.open_json(id.as_str(), sealed.clone())).collect()
    }
}

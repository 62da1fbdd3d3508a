//! A worker's two words with the gate about each job: may I send it, and here is how it went.

use std::{sync::Arc, time::Duration};

use redis::{FromRedisValue, ParsingError, Value};
use tokio::time::Instant;

use super::pacing::LUA;
use crate::{
    backend::Backend,
    error::Result,
    id::Tenant,
    store::{Batcher, RedisClock, Row, Script, State, persist},
    telemetry::TraceParent,
    time::{Timestamp, micros},
};

/// Small enough that one batch is with Redis while this process works on another.
const BATCH: usize = 64;

static START: Script = Script::new(LUA, include_str!("lua/start.lua"));
static SETTLE: Script = Script::new(LUA, include_str!("lua/settle.lua"));

/// One start of one job, and what its worker has done so far.
#[derive(Clone)]
pub(super) struct Ticket {
    pub job_id: Arc<str>,
    pub holder: u32,
    pub booked: Option<Timestamp>,
    pub has_body: bool,
    pub is_alone: bool,
}

/// `lua/start.lua` says what each means.
pub(super) enum Answer {
    Finished,
    Dead {
        cause: String,
    },
    Superseded,
    Park,
    Suspect,
    Fetch(About),
    Wait(Timestamp),
    Send(Turn),
    /// Cancelled if there is no cause, and otherwise dead.
    Ended {
        about: About,
        cause: String,
    },
}

pub(super) struct About {
    pub tenant: Tenant,
    pub event_type: String,
    pub created: Timestamp,
    pub trace: Option<TraceParent>,
    pub attempt: u32,
    /// Attempts already made in this run.
    pub tries: usize,
}

pub(super) struct Turn {
    pub about: About,
    pub slot: Timestamp,
    /// How long after its slot the request may still leave; `None` for any time.
    pub tolerance: Option<Duration>,
    /// The breaker is open, so a failure spends no attempt.
    pub is_probe: bool,
    pub revision: u64,
    pub sealed_body: Option<Vec<u8>>,
}

#[derive(Clone)]
pub(super) struct Report {
    /// Waiting, completed or dead.
    pub state: State,
    /// Empty if no attempt is spent.
    pub sealed_attempt: Vec<u8>,
    /// Empty unless the receiver failed.
    pub code: String,
    pub retry_in: Duration,
    pub retry_after: Duration,
    /// How long the request waited for its connection.
    pub lag: Duration,
    pub is_probe: bool,
}

impl Report {
    /// One that spends no attempt and says nothing of the receiver.
    pub fn plain(state: State) -> Self {
        Self {
            state,
            sealed_attempt: Vec::new(),
            code: String::new(),
            retry_in: Duration::ZERO,
            retry_after: Duration::ZERO,
            lag: Duration::ZERO,
            is_probe: false,
        }
    }
}

pub(super) struct Booth {
    pub clock: Arc<RedisClock>,
    starts: Batcher<Ticket, Answer>,
    reports: Batcher<(Ticket, Arc<Report>), String>,
}

impl Booth {
    pub fn new(backend: &Arc<Backend>) -> Self {
        let clock = Arc::new(RedisClock::new());
        let (for_starts, for_reports) = ((backend.clone(), clock.clone()), backend.clone());
        Self {
            clock,
            starts: Batcher::new(BATCH, move |tickets| start_all(for_starts.clone(), tickets)),
            reports: Batcher::new(BATCH, move |reports| settle_all(for_reports.clone(), reports)),
        }
    }

    pub async fn ask(&self, ticket: &Ticket) -> Result<Answer> {
        persist(|| self.starts.submit(ticket.clone(), 1)).await
    }

    /// False if the report came too late to count.
    pub async fn report(&self, ticket: &Ticket, report: &Arc<Report>) -> Result<bool> {
        Ok(persist(|| self.reports.submit((ticket.clone(), report.clone()), 1)).await? != "stale")
    }
}

async fn start_all((backend, clock): (Arc<Backend>, Arc<RedisClock>), tickets: Vec<Ticket>) -> Result<Vec<Answer>> {
    let mut call = backend.store.call(&START);
    for ticket in &tickets {
        call.arg((
            &*ticket.job_id,
            ticket.holder,
            ticket.booked.unwrap_or_default().0,
            ticket.has_body,
            ticket.is_alone,
        ));
    }
    let asked = Instant::now();
    let (now, answers) = call.run().await?;
    clock.observe(asked, Timestamp(now));
    Ok(answers)
}

async fn settle_all(backend: Arc<Backend>, reports: Vec<(Ticket, Arc<Report>)>) -> Result<Vec<String>> {
    let mut call = backend.store.call(&SETTLE);
    call.arg((backend.config.breaker_failures, micros(backend.config.disable_after)));
    for (ticket, report) in &reports {
        call.arg((&*ticket.job_id, ticket.holder, report.state.as_str(), &report.sealed_attempt, &report.code));
        call.arg((micros(report.retry_in), micros(report.retry_after), micros(report.lag), report.is_probe));
    }
    call.run().await
}

impl FromRedisValue for Answer {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let mut row = Row::of(value)?;
        Ok(match row.take::<String>()?.as_str() {
            "finished" => Self::Finished,
            "dead" => Self::Dead { cause: row.take()? },
            "superseded" => Self::Superseded,
            "park" => Self::Park,
            "suspect" => Self::Suspect,
            "fetch" => Self::Fetch(row.take()?),
            "wait" => Self::Wait(Timestamp(row.take()?)),
            "ended" => Self::Ended { about: row.take()?, cause: row.take()? },
            "send" => Self::Send(Turn {
                about: row.take()?,
                slot: Timestamp(row.take()?),
                tolerance: row.take::<Option<u64>>()?.map(Duration::from_micros),
                is_probe: row.take()?,
                revision: row.take()?,
                sealed_body: row.take()?,
            }),
            _ => return Err("an unknown verdict".into()),
        })
    }
}

impl FromRedisValue for About {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let mut row = Row::of(value)?;
        Ok(Self {
            tenant: row.take()?,
            event_type: row.take()?,
            created: Timestamp(row.take()?),
            trace: TraceParent::parse(&row.take::<String>()?),
            attempt: row.take()?,
            tries: row.take()?,
        })
    }
}

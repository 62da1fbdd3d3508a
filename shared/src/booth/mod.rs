//! A worker's two words with Redis about each job: may I start it, and here is how it went. Both share one script.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::{
    backend::Backend,
    error::{Error, Result},
    id::{RunId, Tenant},
    queue::ActiveJob,
    store::{Batcher, Packed, RedisClock, Script, Snapshot, State, pack_fields, persist},
    time::{Timestamp, micros},
};

const BATCH: usize = 128;

/// The main script. Webhooks and jobs each give it their own modules.
pub(crate) const LUA: &str = include_str!("booth.lua");

/// One start of one job. `start.lua` takes the fields in this order.
#[derive(Clone, Serialize)]
pub(crate) struct Ticket {
    #[serde(skip)]
    pub job_id: Arc<str>,
    pub holder: u32,
    /// The slot that it has and has not used, or 0.
    pub booked: i64,
    pub is_alone: bool,
    /// If above 0, it asks nothing: it has used that slot, and left this late.
    pub lag: i64,
}

/// `webhooks/lua/start.lua` says what each means.
pub(crate) enum Answer {
    Send(Turn),
    Wait(Timestamp),
    Noted,
    Park,
    Suspect,
    Superseded,
    Buried,
    Cancelled,
    Dead,
    Finished,
}

pub(crate) struct Turn {
    pub slot: Timestamp,
    /// When it is too late to use the slot, if ever.
    pub expires: Option<Timestamp>,
    /// The breaker is open, so a failure spends no attempt.
    pub is_probe: bool,
    pub revision: u64,
}

/// How an attempt ended. `settle.lua` takes the fields in this order; times are in microseconds.
#[derive(Serialize)]
pub(crate) struct Report {
    #[serde(skip)]
    job_id: Arc<str>,
    holder: u32,
    /// Waiting, completed or dead.
    pub state: State,
    number: u32,
    tenant: Tenant,
    size: usize,
    due: i64,
    /// Empty unless the receiver failed.
    pub code: String,
    pub retry_in: i64,
    pub retry_after: i64,
    pub is_probe: bool,
    /// Of the settings that it was sent by.
    pub revision: u64,
    /// The one that it used, or 0.
    pub slot: i64,
    /// How long the request waited for its connection.
    pub lag: i64,
    /// The receiver closes a connection after one request.
    pub closes: bool,
    /// Empty if no attempt is spent.
    #[serde(skip)]
    pub sealed_attempt: Vec<u8>,
}

impl Ticket {
    pub fn for_job(job: &ActiveJob) -> Self {
        Self { job_id: job.id().into(), holder: job.start_number(), booked: 0, is_alone: false, lag: 0 }
    }
}

impl Report {
    /// One that spends no attempt and says nothing of the receiver.
    pub fn plain(ticket: &Ticket, of: &Snapshot, state: State) -> Self {
        Self {
            job_id: ticket.job_id.clone(),
            holder: ticket.holder,
            state,
            number: of.attempt(),
            tenant: of.header.tenant.clone(),
            size: of.header.size,
            due: of.delivery.place.0,
            code: String::new(),
            retry_in: 0,
            retry_after: 0,
            is_probe: false,
            revision: 0,
            slot: 0,
            lag: 0,
            closes: false,
            sealed_attempt: Vec::new(),
        }
    }

    pub fn retry_wait(&self) -> Duration {
        Duration::from_micros(self.retry_in as u64)
    }

    pub fn after(self, wait: Duration) -> Self {
        Self { retry_in: micros(wait), ..self }
    }
}

enum Word {
    /// With the run whose record to read as well, if the worker has not yet.
    Ask(Ticket, Option<RunId>),
    Tell(Arc<Report>),
}

enum Reply {
    Answer(Answer, Option<Box<Snapshot>>),
    Counted(bool),
}

pub(crate) struct Booth {
    pub clock: Arc<RedisClock>,
    words: Batcher<Word, Reply>,
}

impl Booth {
    /// `policy` goes to the script's `settle`.
    pub fn new(backend: Arc<Backend>, script: &'static Script, policy: serde_json::Value) -> Self {
        let clock = Arc::new(RedisClock::new());
        let channel = Arc::new(Channel { backend, script, policy, clock: clock.clone() });
        Self { clock, words: Batcher::new(BATCH, move |words| exchange(channel.clone(), words)) }
    }

    /// With `read`, the record comes too, as it is just after the answer.
    pub async fn ask(&self, ticket: &Ticket, read: Option<&RunId>) -> Result<(Answer, Option<Box<Snapshot>>)> {
        match persist(|| self.words.submit(Word::Ask(ticket.clone(), read.cloned()), 1)).await? {
            Reply::Answer(answer, snapshot) => Ok((answer, snapshot)),
            Reply::Counted(_) => unreachable!("a question gets an answer"),
        }
    }

    /// False if the report came too late to count.
    pub async fn tell(&self, report: &Arc<Report>) -> Result<bool> {
        Ok(matches!(persist(|| self.words.submit(Word::Tell(report.clone()), 1)).await?, Reply::Counted(true)))
    }
}

struct Channel {
    backend: Arc<Backend>,
    script: &'static Script,
    policy: serde_json::Value,
    clock: Arc<RedisClock>,
}

async fn exchange(channel: Arc<Channel>, words: Vec<Word>) -> Result<Vec<Reply>> {
    let Channel { backend, script, policy, clock } = &*channel;
    let (mut reports, mut tickets, mut reads) = (Vec::new(), Vec::new(), Vec::new());
    for word in &words {
        match word {
            Word::Tell(report) => reports.push(report),
            Word::Ask(ticket, read) => {
                tickets.push(ticket);
                reads.extend(read.as_ref().map(|run| &run.delivery));
            }
        }
    }
    let mut call = backend.store.call(script);
    call.arg((Packed(policy), reports.len(), tickets.len()));
    for job_id in reports.iter().map(|report| &report.job_id).chain(tickets.iter().map(|ticket| &ticket.job_id)) {
        call.arg(&**job_id);
    }
    for report in reports {
        call.arg((&report.sealed_attempt, pack_fields(report)));
    }
    for ticket in tickets {
        call.arg(pack_fields(ticket));
    }
    let asked = Instant::now();
    let (Packed::<(_, Vec<_>, Vec<Ruling>)>((now, counted, rulings)), snapshots) = call.run_then_read(&reads).await?;
    clock.observe(asked, Timestamp(now));

    let (mut counted, mut rulings, mut snapshots) = (counted.into_iter(), rulings.into_iter(), snapshots.into_iter());
    let reply = |word: &Word| match word {
        Word::Tell(_) => counted.next().map(Reply::Counted),
        Word::Ask(_, read) => {
            Some(Reply::Answer(rulings.next()?.answer()?, read.as_ref().and_then(|_| snapshots.next()?)))
        }
    };
    words
        .iter()
        .map(reply)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::Internal("the gate's reply is malformed".into()))
}

/// What `start.lua` returns. All but the verdict may be left out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Ruling {
    verdict: String,
    slot: i64,
    /// How late the slot may be used, or 0 for any time.
    tolerance: i64,
    is_probe: bool,
    revision: u64,
}

impl Ruling {
    fn answer(self) -> Option<Answer> {
        let Self { verdict, slot, tolerance, is_probe, revision } = self;
        let expires = (tolerance > 0).then_some(Timestamp(slot + tolerance));
        Some(match verdict.as_str() {
            "send" => Answer::Send(Turn { slot: Timestamp(slot), expires, is_probe, revision }),
            "wait" => Answer::Wait(Timestamp(slot)),
            "noted" => Answer::Noted,
            "park" => Answer::Park,
            "suspect" => Answer::Suspect,
            "superseded" => Answer::Superseded,
            "buried" => Answer::Buried,
            "cancelled" => Answer::Cancelled,
            "dead" => Answer::Dead,
            "finished" => Answer::Finished,
            _ => return None,
        })
    }
}

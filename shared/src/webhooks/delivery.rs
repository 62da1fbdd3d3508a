//! What a worker does with one job of the webhook queue: wait for its turn, send it, and say how it went.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use bytes::Bytes;
use http::StatusCode;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    fan_out::fan_out,
    large_bodies::LargeBodies,
    pacing::{LUA, Pacer, job_log},
    registry::Registry,
    routes::Routes,
    settings::{Destination, LONGEST_TIMEOUT},
};
use crate::{
    backend::Backend,
    booth::{self, Answer, Booth, Report, Ticket, Turn},
    error::Result,
    id::{RecordId, RunId},
    outbound::{Guard, Keep, Lag, Reply, Request, Sender},
    queue::{ActiveJob, Quarantine, Verdict, WorkerPlan},
    store::{Script, Snapshot, State},
    telemetry::JobLog,
    time::{Span, micros},
};

/// The gate hands out 500 for each shift. The rest are for tenants that hold none, which it never refuses.
const SLOTS: usize = 540;
/// With the slots, this stays under Lambda's 1,024 descriptors.
const KEPT_SOCKETS: usize = 320;
/// How long before its slot a waiting job asks again.
const LAST_ASK: Duration = Duration::from_millis(30);
/// On a machine too busy ever to be punctual, late is better than never.
const REBOOKINGS: usize = 8;
/// The gate must hear of a request's lag before it books the slots of a second later.
const REPORT_LAG_AFTER: Duration = Duration::from_millis(500);
/// The gate's margin absorbs less than this.
const NOTICEABLE_LAG: Duration = Duration::from_millis(15);
/// A slot may lie a little before the delivery's due time, when a backlog catches up.
const EARLY: Duration = Duration::from_millis(100);
const UNREADABLE_RETRY: Duration = Duration::from_secs(5);
/// How long a tenant's fan-outs wait when Redis is short of room.
const FULL_RETRY: Duration = Duration::from_secs(5);

static BOOTH: Script = Script::new(LUA, booth::LUA);

pub(crate) struct Courier {
    backend: Arc<Backend>,
    pacer: Arc<Pacer>,
    registry: Arc<Registry>,
    routes: Arc<Routes>,
    booth: Booth,
    large_bodies: LargeBodies,
    sender: Sender,
}

/// One job in a worker's hands.
struct Errand<'a> {
    courier: &'a Courier,
    job: &'a ActiveJob,
    run: RunId,
    ticket: Ticket,
    destination: Option<Arc<Destination>>,
    body: Option<Result<Bytes>>,
    rebookings: usize,
}

/// What is to follow a turn.
enum Step {
    Done(Verdict),
    /// Ask the gate again, and read the record afresh.
    StartOver,
    /// Give the slot back, and ask the gate for another.
    Rebook,
}

impl Courier {
    pub(super) fn new(
        backend: Arc<Backend>,
        pacer: Arc<Pacer>,
        registry: Arc<Registry>,
        routes: Arc<Routes>,
        guard: Arc<Guard>,
    ) -> Self {
        let policy = serde_json::json!({ "breaker_failures": backend.config.breaker_failures, "disable_after": micros(backend.config.disable_after) });
        let sender = Sender::new(guard, backend.config.receiver_ca.clone(), KEPT_SOCKETS);
        Self {
            booth: Booth::new(backend.clone(), &BOOTH, policy),
            large_bodies: LargeBodies::new(),
            sender,
            backend,
            pacer,
            registry,
            routes,
        }
    }

    pub fn plan(self: &Arc<Self>) -> WorkerPlan {
        let courier = self.clone();
        WorkerPlan::new(self.pacer.queue.clone(), SLOTS, LONGEST_TIMEOUT, move |job| courier.clone().handle(job))
    }

    pub fn close_idle(&self) {
        self.sender.close_idle();
    }

    async fn handle(self: Arc<Self>, job: ActiveJob) -> Result<Verdict> {
        let Ok(run) = job.id().parse::<RunId>() else { return Ok(Verdict::Fail("not_a_delivery".into())) };
        let ticket = Ticket::for_job(&job);
        Errand { courier: &self, job: &job, run, ticket, destination: None, body: None, rebookings: 0 }.run().await
    }
}

impl Errand<'_> {
    async fn run(mut self) -> Result<Verdict> {
        let Courier { backend, booth, .. } = self.courier;
        let (mut known, mut _quarantine) = (None, None);
        // Before any slot is booked, so that reading it cannot make the request late.
        self.load_destination(0).await?;
        loop {
            let (answer, read) = booth.ask(&self.ticket, known.is_none().then_some(&self.run)).await?;
            let Some(mut record) = known.take().or(read) else { return Ok(Verdict::Complete) };
            match answer {
                Answer::Send(turn) => match self.take_turn(&turn, &mut record).await? {
                    Step::Done(verdict) => return Ok(verdict),
                    Step::StartOver => {}
                    Step::Rebook => (self.ticket.booked, known) = (turn.slot.0, Some(record)),
                },
                Answer::Wait(slot) => {
                    (self.ticket.booked, known) = (slot.0, Some(record));
                    sleep_until(booth.clock.instant(slot - LAST_ASK - booth.clock.round_trip())).await;
                }
                Answer::Suspect => {
                    let entry = backend.quarantine.enter(&self.run.delivery.lane, Quarantine::FOR_A_REQUEST);
                    let Some(alone) = self.job.in_time(entry).await else {
                        return Ok(Verdict::HandBack);
                    };
                    (_quarantine, self.ticket.is_alone) = (Some(alone), true);
                }
                Answer::Park => return self.park().await,
                Answer::Noted => unreachable!("this ticket has no lag"),
                Answer::Superseded => return Ok(Verdict::Leave),
                Answer::Finished => return Ok(Verdict::Complete),
                Answer::Dead => return Ok(Verdict::Fail(record.delivery.cause)),
                Answer::Cancelled => {
                    self.log(&record).cancelled();
                    return Ok(Verdict::Complete);
                }
                Answer::Buried => {
                    // A record that was read before the gate said so has no cause yet.
                    let cause = Some(record.delivery.cause.as_str())
                        .filter(|cause| !cause.is_empty())
                        .unwrap_or("endpoint_disabled");
                    self.log(&record).dead(cause);
                    return Ok(Verdict::Fail(cause.into()));
                }
            }
        }
    }

    async fn take_turn(&mut self, turn: &Turn, record: &mut Snapshot) -> Result<Step> {
        let booth = &self.courier.booth;
        self.ticket.booked = 0;
        if !self.run.delivery.lane.is_endpoint() {
            return Box::pin(self.fan_out(record)).await;
        }
        self.load_destination(turn.revision).await?;
        let Some(destination) = self.destination.clone() else { return Ok(Step::StartOver) };
        let hand_back = Report::plain(&self.ticket, record, State::Waiting);
        // A disabled endpoint's deliveries are granted whenever they are due, and it may have been resumed since.
        if record.delivery.place > turn.slot + EARLY {
            return self.settle(record, hand_back, Duration::ZERO).await;
        }
        if self.body.is_none() {
            self.body = self.job.in_time(self.open_body(record)).await;
        }

        if turn.slot > booth.clock.now() {
            sleep_until(booth.clock.instant(turn.slot)).await;
        }
        if turn.expires.is_some_and(|expires| booth.clock.now() > expires) && self.rebookings < REBOOKINGS {
            self.rebookings += 1;
            return Ok(Step::Rebook);
        }
        let (report, duration) = match self.body.take() {
            Some(Ok(body)) => {
                self.log(record).started();
                let sent = self.job.in_time(self.attempt(turn, record, &destination, body)).await;
                sent.unwrap_or((hand_back, Duration::ZERO))
            }
            Some(Err(cause)) => {
                tracing::error!(job_id = self.job.id(), %cause, "payload not readable; no attempt is spent");
                (hand_back.after(UNREADABLE_RETRY), Duration::ZERO)
            }
            None => (hand_back, Duration::ZERO),
        };
        self.settle(record, report, duration).await
    }

    async fn fan_out(&self, record: &Snapshot) -> Result<Step> {
        let (Courier { backend, pacer, routes, .. }, began) = (self.courier, Instant::now());
        self.log(record).started();
        let mut report = Report::plain(&self.ticket, record, State::Completed);
        if !fan_out(backend, pacer, routes, self.event(), record).await? {
            // Holding the whole lane keeps its events in order.
            (report.state, report.retry_after) = (State::Waiting, micros(FULL_RETRY));
        }
        self.settle(record, report, began.elapsed()).await
    }

    async fn open_body(&self, record: &mut Snapshot) -> Result<Bytes> {
        let (Backend { store, vault, .. }, event) = (&*self.courier.backend, self.event());
        if let Some(sealed) = record.sealed_body.take() {
            return vault.open(event.as_str(), sealed).map(Bytes::from);
        }
        let room = self.courier.large_bodies.room_for(&record.header, &self.run.delivery.lane).await;
        vault.open(event.as_str(), Box::pin(store.large_body(event)).await?).map(|body| room.holding(body))
    }

    async fn attempt(
        &self,
        turn: &Turn,
        record: &Snapshot,
        destination: &Destination,
        body: Bytes,
    ) -> (Report, Duration) {
        let lag = Lag::from_now();
        let request = Request {
            url: &destination.url,
            secrets: &destination.secrets,
            id: self.event().as_str(),
            attempt: record.attempt(),
            trace: record.trace.as_ref(),
            event_type: Some(&record.header.type_name),
            headers: &destination.headers,
            body,
            // The shift may have been shortened since. A request that it cuts off would never count as failed.
            timeout: destination.timeout.min(self.courier.backend.config.shift / 2),
            keep: Keep::Excerpt,
            lag: lag.clone(),
            fresh_connection: false,
        };
        let reply = tokio::select! {
            biased;
            reply = self.courier.sender.send(request) => reply,
            never = self.report_lag(turn, &lag), if turn.expires.is_some() => match never {},
        };
        let mut report = self.judge(&reply, turn, record, destination);
        (report.slot, report.lag, report.closes) = (turn.slot.0, micros(lag.get()), reply.closes);
        (report, reply.duration)
    }

    /// For when the reply is slow. Otherwise the report of the attempt says it in time.
    async fn report_lag(&self, turn: &Turn, lag: &Lag) -> Infallible {
        sleep(REPORT_LAG_AFTER).await;
        if lag.get() > NOTICEABLE_LAG {
            let ticket = Ticket { booked: turn.slot.0, lag: micros(lag.get()), ..self.ticket.clone() };
            let _ = Box::pin(self.courier.booth.ask(&ticket, None)).await;
        }
        pending().await
    }

    fn judge(&self, reply: &Reply, turn: &Turn, record: &Snapshot, destination: &Destination) -> Report {
        let Backend { config, vault, .. } = &*self.courier.backend;
        let schedule = destination.retry_schedule.as_ref().unwrap_or(&config.retry_schedule);
        let plain = |state| Report::plain(&self.ticket, record, state);
        let mut report = match retry_wait(schedule, record.delivery.tries as usize, rand::random()) {
            _ if reply.failure.is_none() => plain(State::Completed),
            _ if reply.status == Some(StatusCode::GONE) => plain(State::Dead),
            _ if turn.is_probe => plain(State::Waiting),
            Some(wait) => plain(State::Waiting).after(wait),
            None => plain(State::Dead),
        };
        if !turn.is_probe || report.state != State::Waiting {
            report.sealed_attempt = vault.seal_json(self.event().as_str(), &reply.attempt(record.attempt()));
        }
        report.code = reply.failure.as_ref().map(|failure| failure.code.to_string()).unwrap_or_default();
        report.retry_after = reply.retry_after().map_or(0, micros);
        (report.is_probe, report.revision) = (turn.is_probe, destination.revision);
        report
    }

    async fn settle(&self, record: &Snapshot, report: Report, duration: Duration) -> Result<Step> {
        let (log, report) = (self.log(record), Arc::new(report));
        if !report.code.is_empty() {
            log.failed(&report.code, duration);
        }
        if !self.courier.booth.tell(&report).await? {
            return Ok(Step::StartOver);
        }
        Ok(Step::Done(match report.state {
            State::Completed => {
                log.completed(duration);
                Verdict::Complete
            }
            State::Dead => {
                log.dead(&report.code);
                Verdict::Fail(report.code.clone())
            }
            _ => {
                if !report.sealed_attempt.is_empty() {
                    log.retrying(report.retry_wait());
                }
                self.park().await?
            }
        }))
    }

    async fn park(&self) -> Result<Verdict> {
        Box::pin(self.courier.pacer.park(self.job)).await.map(|()| Verdict::Leave)
    }

    async fn load_destination(&mut self, revision: u64) -> Result<()> {
        let is_current = self.destination.as_ref().is_some_and(|known| known.revision >= revision);
        if !is_current && let Some(endpoint) = self.run.delivery.lane.endpoint() {
            self.destination = self.courier.registry.destination(&endpoint, revision).await?;
        }
        Ok(())
    }

    fn event(&self) -> &RecordId {
        &self.run.delivery.record
    }

    fn log<'a>(&'a self, record: &'a Snapshot) -> JobLog<'a> {
        job_log(self.job.id(), &self.run, record.attempt(), &record.header.tenant, record.trace.as_ref())
    }
}

/// The wait after a run's failed attempt, if the schedule has one left. Jitter, from 0 to 1, adds up to a tenth.
fn retry_wait(schedule: &[Span], earlier_tries: usize, jitter: f64) -> Option<Duration> {
    schedule.get(earlier_tries).map(|Span(wait)| *wait + wait.mul_f64(jitter / 10.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jitter_adds_up_to_a_tenth_and_never_subtracts() {
        let schedule = ["30s", "2m", "10m"].map(|wait| wait.parse().unwrap());
        let waits = |jitter| {
            (0..4).map(|tries| retry_wait(&schedule, tries, jitter).map(|wait| wait.as_secs())).collect::<Vec<_>>()
        };
        assert_eq!(waits(0.0), [Some(30), Some(120), Some(600), None]);
        assert_eq!(waits(1.0), [Some(33), Some(132), Some(660), None]);
    }
}

//! What a worker does with one job of the webhook queue: wait for its turn, send it, and say how it went.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use reqwest::{StatusCode, header::HeaderValue};
use tokio::time::{Instant, sleep_until};

use super::{
    endpoint::{Destination, LONGEST_TIMEOUT},
    fan_out::fan_out,
    large_bodies::LargeBodies,
    pacing::{Pacer, job_log},
    registry::Registry,
    routes::Routes,
    ticket::{About, Answer, Booth, Report, Ticket, Turn},
};
use crate::{
    backend::Backend,
    error::{Error, Result},
    id::{RecordId, RunId},
    outbound::{Guard, REPLY_KEPT, Reply, Request, Sender},
    queue::{ActiveJob, Verdict, WorkerPlan},
    store::State,
    telemetry::JobLog,
    time::Span,
};

/// The gate hands out 500 for each shift. The rest are for tenants that hold none, which it never refuses.
const SLOTS: usize = 540;
/// With the slots, this stays under Lambda's 1,024 descriptors.
const KEPT_SOCKETS: usize = 320;
/// How long before its slot a waiting job asks again.
const LAST_ASK: Duration = Duration::from_millis(30);
/// On a machine too busy ever to be punctual, late is better than never.
const REBOOKINGS: usize = 8;
const UNREADABLE_RETRY: Duration = Duration::from_secs(5);
/// A delivery that kills its worker does so at once, so a slow suspect need not keep the others waiting.
const QUARANTINE: Duration = Duration::from_secs(3);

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

impl Courier {
    pub(super) fn new(
        backend: Arc<Backend>,
        pacer: Arc<Pacer>,
        registry: Arc<Registry>,
        routes: Arc<Routes>,
        guard: Arc<Guard>,
    ) -> Self {
        let sender = Sender::new(guard, backend.config.receiver_ca.clone(), KEPT_SOCKETS);
        Self { booth: Booth::new(&backend), large_bodies: LargeBodies::new(), sender, backend, pacer, registry, routes }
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
        let has_body = !run.delivery.lane.is_endpoint();
        let ticket =
            Ticket { job_id: job.id().into(), holder: job.start_number(), booked: None, has_body, is_alone: false };
        Errand { courier: &self, job: &job, run, ticket, destination: None, body: None, rebookings: 0 }.run().await
    }
}

impl Errand<'_> {
    async fn run(mut self) -> Result<Verdict> {
        let Courier { backend, booth, .. } = self.courier;
        let mut _quarantine = None;
        // Before any slot is booked, so that reading it cannot make the request late.
        self.load_destination(0).await?;
        loop {
            match booth.ask(&self.ticket).await? {
                Answer::Send(turn) => {
                    if let Some(verdict) = self.take_turn(turn).await? {
                        return Ok(verdict);
                    }
                }
                Answer::Wait(slot) => {
                    self.ticket.booked = Some(slot);
                    sleep_until(booth.clock.instant(slot - LAST_ASK - booth.clock.round_trip())).await;
                }
                Answer::Fetch(about) => {
                    let Some(fetched) = self.job.in_time(self.fetch_large_body(&about)).await else {
                        return Ok(Verdict::HandBack);
                    };
                    fetched?;
                }
                Answer::Suspect => {
                    let Some(alone) = self.job.in_time(backend.quarantine.enter(QUARANTINE)).await else {
                        return Ok(Verdict::HandBack);
                    };
                    (_quarantine, self.ticket.is_alone) = (Some(alone), true);
                }
                Answer::Park => return self.park().await,
                Answer::Superseded => return Ok(Verdict::Leave),
                Answer::Finished => return Ok(Verdict::Complete),
                Answer::Dead { cause } => return Ok(Verdict::Fail(cause)),
                Answer::Ended { about, cause } if cause.is_empty() => {
                    self.log(&about).cancelled();
                    return Ok(Verdict::Complete);
                }
                Answer::Ended { about, cause } => {
                    self.log(&about).dead(&cause);
                    return Ok(Verdict::Fail(cause));
                }
            }
        }
    }

    /// `None` if the gate must be asked again.
    async fn take_turn(&mut self, mut turn: Turn) -> Result<Option<Verdict>> {
        let Courier { backend, booth, pacer, routes, .. } = self.courier;
        self.ticket.booked = None;
        if !self.run.delivery.lane.is_endpoint() {
            let (log, began) = (self.log(&turn.about), Instant::now());
            log.started();
            fan_out(backend, pacer, routes, self.event(), &turn.about).await?;
            return self.settle(&log, Report::plain(State::Completed), began.elapsed()).await;
        }
        if let Some(sealed) = turn.sealed_body.take() {
            self.keep_body(backend.vault.open(self.event().as_str(), sealed).map(Bytes::from));
        }
        self.load_destination(turn.revision).await?;
        let Some(destination) = self.destination.clone() else { return Ok(None) };

        if turn.slot > booth.clock.now() {
            sleep_until(booth.clock.instant(turn.slot)).await;
        }
        let is_late = turn.tolerance.is_some_and(|tolerance| booth.clock.now() > turn.slot + tolerance);
        if is_late && self.rebookings < REBOOKINGS {
            self.rebookings += 1;
            return Ok(None);
        }

        self.ticket.has_body = false;
        let body = self.body.take().unwrap_or_else(|| Err(Error::NotFound(self.event().to_string())));
        let log = self.log(&turn.about);
        let (report, duration) = match body {
            Ok(body) => {
                log.started();
                let reply = self.job.in_time(self.send(&destination, &turn.about, body)).await;
                reply.map_or((Report::plain(State::Waiting), Duration::ZERO), |reply| {
                    (self.judge(&reply, &turn, &destination), reply.duration)
                })
            }
            Err(cause) => {
                tracing::error!(job_id = log.id, %cause, "payload not readable; no attempt is spent");
                (Report { retry_in: UNREADABLE_RETRY, ..Report::plain(State::Waiting) }, Duration::ZERO)
            }
        };
        self.settle(&log, report, duration).await
    }

    async fn send(&self, destination: &Destination, about: &About, body: Bytes) -> Reply {
        let mut headers = destination.headers.clone();
        headers.extend(HeaderValue::from_str(&about.event_type).map(|value| (EVENT_TYPE, value)));
        let request = Request {
            url: &destination.url,
            secrets: &destination.secrets,
            id: self.event().as_str(),
            attempt: about.attempt,
            trace: about.trace.as_ref(),
            headers,
            body,
            timeout: destination.timeout,
            read_limit: REPLY_KEPT,
        };
        self.courier.sender.send(request).await
    }

    fn judge(&self, reply: &Reply, turn: &Turn, destination: &Destination) -> Report {
        let Backend { config, vault, .. } = &*self.courier.backend;
        let schedule = destination.retry_schedule.as_ref().unwrap_or(&config.retry_schedule);
        let (state, retry_in) = match retry_wait(schedule, turn.about.tries, rand::random()) {
            _ if reply.failure.is_none() => (State::Completed, Duration::ZERO),
            _ if reply.status == Some(StatusCode::GONE) => (State::Dead, Duration::ZERO),
            _ if turn.is_probe => (State::Waiting, Duration::ZERO),
            Some(wait) => (State::Waiting, wait),
            None => (State::Dead, Duration::ZERO),
        };
        let is_spent = !turn.is_probe || state != State::Waiting;
        let seal = || vault.seal_json(self.event().as_str(), &reply.attempt(turn.about.attempt));
        Report {
            state,
            sealed_attempt: is_spent.then(seal).unwrap_or_default(),
            code: reply.failure.as_ref().map(|failure| failure.code.to_string()).unwrap_or_default(),
            retry_in,
            retry_after: reply.retry_after().unwrap_or_default(),
            lag: reply.lag,
            is_probe: turn.is_probe,
        }
    }

    async fn settle(&self, log: &JobLog<'_>, report: Report, duration: Duration) -> Result<Option<Verdict>> {
        let report = Arc::new(report);
        if !report.code.is_empty() {
            log.failed(&report.code, duration);
        }
        if !self.courier.booth.report(&self.ticket, &report).await? {
            return Ok(None);
        }
        Ok(Some(match report.state {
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
                    log.retrying(report.retry_in);
                }
                self.park().await?
            }
        }))
    }

    async fn park(&self) -> Result<Verdict> {
        self.courier.pacer.park(self.job).await.map(|()| Verdict::Leave)
    }

    async fn load_destination(&mut self, revision: u64) -> Result<()> {
        let is_current = self.destination.as_ref().is_some_and(|known| known.revision >= revision);
        if !is_current && let Some(endpoint) = self.run.delivery.lane.endpoint() {
            self.destination = self.courier.registry.destination(&endpoint, revision).await?;
        }
        Ok(())
    }

    async fn fetch_large_body(&mut self, about: &About) -> Result<()> {
        let Backend { store, vault, .. } = &*self.courier.backend;
        let room = self.courier.large_bodies.room_for(&about.tenant).await;
        let sealed = store.query(&redis::Cmd::hget(store.keys.record(self.event()), "body")).await?;
        self.keep_body(vault.open(self.event().as_str(), sealed).map(|body| room.holding(body)));
        Ok(())
    }

    fn keep_body(&mut self, body: Result<Bytes>) {
        (self.body, self.ticket.has_body) = (Some(body), true);
    }

    fn event(&self) -> &RecordId {
        &self.run.delivery.record
    }

    fn log<'a>(&'a self, about: &'a About) -> JobLog<'a> {
        job_log(self.job.id(), &self.run, about.attempt, &about.tenant, about.trace.as_ref())
    }
}

const EVENT_TYPE: reqwest::header::HeaderName = reqwest::header::HeaderName::from_static("webhook-event-type");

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

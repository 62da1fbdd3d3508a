//! One endpoint as its owner sees it, and what it should do next.

use std::time::Duration;

use super::{BreakerPolicy, Failed, Notice, pace::Pace, slots};
use crate::{
    broker::SOON,
    id::Tenant,
    store::{EndpointState, Health, Status},
    time::Timestamp,
};

/// A busy endpoint is kept this long with nothing to send, so that a steady flow needs no new job.
const LINGER: Duration = Duration::from_millis(200);
/// How often an endpoint that is slow to answer is lent more slots.
const BORROW_EVERY: Duration = Duration::from_millis(10);

/// How a granted request ended.
#[derive(Debug)]
pub(crate) struct Finish {
    /// When it got its connection, unless the scheduler has been told.
    pub connected: Option<Timestamp>,
    pub took: Duration,
    /// How long it waited for a connection, if the receiver closes each after one request.
    pub lead: Duration,
    pub report: Report,
}

#[derive(Debug)]
pub(crate) enum Report {
    Succeeded,
    Failed(Failed),
    /// Nothing was learned of the receiver, though the endpoint may have to wait.
    Inconclusive {
        hold_for: Option<Duration>,
    },
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Send,
    WaitUntil(Timestamp),
    /// For a request to connect or to end.
    Wait,
    Release,
}

/// Which of its tenant's queues an endpoint is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Queued {
    No,
    ForTurn,
    ForSlot,
}

#[derive(Debug)]
pub(crate) struct Endpoint {
    pub tenant: Option<Tenant>,
    pub status: Status,
    pub health: Health,
    pub took: Duration,
    /// A released endpoint is kept until its requests have ended.
    pub is_released: bool,
    /// Requests that have been granted and have not ended.
    pub in_flight: u32,
    pub(super) concurrency: u32,
    pub(super) pace: Pace,
    /// Requests that an earlier owner still has in flight.
    pub(super) elsewhere: u32,
    /// When the head of its backlog is due.
    pub(super) next_due: Option<Timestamp>,
    /// Its turn under a tenant's limit that is too slow to wait for.
    pub(super) turn: Option<Timestamp>,
    pub(super) queued: Queued,
    pub(super) timer: Option<Timestamp>,
    lead: Duration,
    /// When a request last ended, or the first of those in flight began.
    last_progress: Timestamp,
    linger_until: Timestamp,
}

impl Endpoint {
    pub(super) fn new(state: &EndpointState) -> Self {
        Self {
            tenant: state.tenant.clone(),
            status: state.status,
            health: Health::default(),
            took: Duration::from_micros(state.took as u64),
            is_released: true,
            in_flight: 0,
            concurrency: 0,
            pace: Pace::new(state.rate_limit(), state.last_send),
            elsewhere: 0,
            next_due: None,
            turn: None,
            queued: Queued::No,
            timer: None,
            lead: Duration::ZERO,
            last_progress: Timestamp::default(),
            linger_until: Timestamp::default(),
        }
    }

    pub(super) fn update(&mut self, state: &EndpointState) {
        (self.status, self.concurrency, self.turn) = (state.status, state.concurrency(), None);
        self.health.clone_from(&state.health);
        self.pace.update(state.rate_limit(), state.last_send);
    }

    pub fn last_send(&self) -> Timestamp {
        self.pace.last()
    }

    /// Whether a request that was granted a moment ago may still start.
    pub fn may_start(&self, is_probe: bool, now: Timestamp) -> bool {
        self.status == Status::Active
            && self.health.held_until().is_none_or(|until| until <= now)
            && (is_probe || self.health.breaker.is_none())
    }

    pub(super) fn next_step(&self, now: Timestamp) -> Step {
        let Some(due) = self.next_due.filter(|_| self.status == Status::Active) else { return self.rest(now) };
        let Some(paced) = self.pace.next(self.lead) else { return Step::Wait };
        match due.max(paced).max(self.held_until()) {
            later if later > now + SOON && self.in_flight > 0 => Step::WaitUntil(now + SOON),
            later if later > now + SOON => self.rest(now),
            soon if soon > now => Step::WaitUntil(soon),
            _ if self.free_slots() == 0 => Step::Wait,
            _ if self.useful_slots(now) == 0 => Step::WaitUntil(now + BORROW_EVERY),
            _ => Step::Send,
        }
    }

    /// What its own limits allow now.
    pub(super) fn allowance(&self, now: Timestamp) -> u32 {
        self.free_slots().min(self.useful_slots(now)).min(self.pace.allowance(now, self.lead))
    }

    pub(super) fn reserve(&mut self, requests: u32, now: Timestamp) {
        if self.pace.last() + LINGER > now {
            self.linger_until = now + LINGER;
        }
        if self.in_flight == 0 {
            self.last_progress = now;
        }
        self.in_flight += requests;
        self.pace.reserve(requests, now);
    }

    pub(super) fn finished(&mut self, finish: &Finish, policy: BreakerPolicy, now: Timestamp) -> Option<Notice> {
        (self.took, self.lead, self.last_progress) = (finish.took, finish.lead, now);
        let notice = match &finish.report {
            _ if matches!(self.status, Status::Disabled | Status::Deleted) => None,
            Report::Succeeded => self.health.succeeded(self.concurrency),
            Report::Failed(failed) => self.health.failed(failed, self.concurrency, policy, now),
            Report::Inconclusive { hold_for } => {
                self.health.hold_for(*hold_for, now);
                None
            }
        };
        if notice == Some(Notice::Disabled) {
            self.status = Status::Disabled;
        }
        notice
    }

    /// By its health, or by its turn under its tenant's limit.
    pub(super) fn held_until(&self) -> Timestamp {
        self.health.held_until().max(self.turn).unwrap_or_default()
    }

    fn rest(&self, now: Timestamp) -> Step {
        match self.in_flight {
            0 if now < self.linger_until => Step::WaitUntil(self.linger_until),
            0 => Step::Release,
            _ => Step::Wait,
        }
    }

    fn free_slots(&self) -> u32 {
        self.health.slots(self.concurrency).saturating_sub(self.in_flight + self.elsewhere)
    }

    fn useful_slots(&self, now: Timestamp) -> u32 {
        slots::useful(self.took.max(now.since(self.last_progress))).saturating_sub(self.in_flight)
    }
}

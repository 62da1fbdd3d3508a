//! The shift: work the queues until idle or until the deadline is near, close cleanly, and say when work is next due.

mod crew;
mod roster;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tokio_util::sync::CancellationToken;

use self::{
    crew::{Crew, Station},
    roster::{Company, Roster},
};
use crate::{
    backend::Backend,
    broker::SOON,
    error::Result,
    queue::WorkerPlan,
    time::{Timestamp, YEAR, earliest},
    webhooks::{Swept, Webhooks},
};

/// The gate grants 300 ms ahead, so looking this often loses no slot.
const LONGEST_TICK: Duration = Duration::from_millis(200);
const SHORTEST_TICK: Duration = Duration::from_millis(10);
const IDLE_AFTER: Duration = Duration::from_secs(1);
/// How long a shift is behind before it calls another, and could be spared before it leaves the work to a successor.
const PATIENCE: Duration = Duration::from_secs(1);
const GIVE_UP_ON_REDIS: Duration = Duration::from_secs(5);
/// Cloud Run kills a container ten seconds after SIGTERM.
pub(crate) const GRACE_ON_STOP: Duration = Duration::from_secs(8);
/// Kept back for handing jobs over and answering.
const CLOSING_TIME: Duration = Duration::from_millis(1500);

/// What started a shift.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trigger {
    Drain {
        deadline: Instant,
    },
    WakeUp {
        deadline: Instant,
    },
    /// It is never idle, and ends only when the process is told to stop.
    Resident,
}

/// What a shift did.
#[derive(Debug, Default, Serialize)]
pub struct ShiftReport {
    /// Jobs that it took, whatever became of them.
    pub jobs: u64,
    /// When a worker is needed next.
    pub next_due: Option<Timestamp>,
}

/// Why a shift stops taking work.
#[derive(PartialEq)]
enum Ending {
    Idle,
    /// Other shifts have it covered.
    Relieved,
    OutOfTime,
}

/// What a shift needs of the process that it runs in.
pub(crate) struct Workplace<'a> {
    pub backend: &'a Arc<Backend>,
    pub webhooks: &'a Webhooks,
    pub stopping: &'a CancellationToken,
}

struct Shift<'a> {
    workplace: &'a Workplace<'a>,
    trigger: Trigger,
    roster: Roster<'a>,
    crew: Crew,
    /// When the gate next needs a sweep.
    gate_due: Option<Timestamp>,
    jobs_seen: u64,
    last_busy: Option<Instant>,
    last_needed: Instant,
    last_keeping_up: Instant,
}

pub(crate) async fn work(workplace: &Workplace<'_>, plans: Vec<WorkerPlan>, trigger: Trigger) -> Result<ShiftReport> {
    let now = Instant::now();
    let deadline = match trigger {
        Trigger::Drain { deadline } | Trigger::WakeUp { deadline } => deadline,
        Trigger::Resident => now + 30 * YEAR,
    };
    let crew = Crew::new(workplace.backend.clone(), plans);
    let length = deadline - now;
    let closing_time = CLOSING_TIME.min(length / 5);
    let longest_job = crew.stations.iter().map(|station| station.plan.longest_job).max().unwrap_or_default();
    let last_call = deadline - closing_time - longest_job.min(length / 2);
    let roster = Roster::new(&workplace.backend.store, trigger == Trigger::Resident);
    let mut shift = Shift {
        workplace,
        trigger,
        roster,
        crew,
        gate_due: None,
        jobs_seen: 0,
        last_busy: None,
        last_needed: now,
        last_keeping_up: now,
    };

    let ending = Box::pin(shift.take_work(last_call)).await;
    shift.crew.stop_taking_work();
    let handed_over = match ending {
        Ok(Ending::OutOfTime) => Box::pin(shift.hand_over()).await,
        _ => ending.map(drop),
    };
    shift.finish_jobs(deadline, closing_time).await;
    handed_over?;
    // Jobs that ended after the last look may have scheduled more.
    if shift.jobs_taken() > 0 {
        Box::pin(shift.hand_over()).await?;
    }
    Ok(ShiftReport { jobs: shift.jobs_taken(), next_due: shift.next_due() })
}

impl Shift<'_> {
    async fn take_work(&mut self, last_call: Instant) -> Result<Ending> {
        let mut failing_since = None;
        loop {
            match self.tick().await {
                Ok(Some(ending)) => return Ok(ending),
                Ok(None) => failing_since = None,
                Err(cause) => {
                    if failing_since.is_none() {
                        tracing::error!(%cause, "shift interrupted");
                    }
                    let since = *failing_since.get_or_insert_with(Instant::now);
                    if self.trigger != Trigger::Resident
                        && (!self.crew.has_workers() || since.elapsed() > GIVE_UP_ON_REDIS)
                    {
                        return Err(cause);
                    }
                }
            }
            let until_due = self.gate_due.filter(|_| failing_since.is_none()).map(|due| due.since(Timestamp::now()));
            tokio::select! {
                biased;
                () = self.workplace.stopping.cancelled() => return Ok(Ending::OutOfTime),
                () = sleep_until(last_call) => return Ok(Ending::OutOfTime),
                () = sleep(until_due.unwrap_or(LONGEST_TICK).clamp(SHORTEST_TICK, LONGEST_TICK)) => {}
            }
        }
    }

    async fn tick(&mut self) -> Result<Option<Ending>> {
        let max_shifts = self.workplace.backend.config.max_shifts;
        let is_new_wake_up = matches!(self.trigger, Trigger::WakeUp { .. }) && self.last_busy.is_none();
        let Some(Company { shifts, has_successor }) = self.roster.sign(is_new_wake_up.then_some(max_shifts)).await?
        else {
            return Ok(Some(Ending::Relieved));
        };

        let swept = self.look().await?;
        let (stations, now) = (&self.crew.stations, Instant::now());
        let is_behind = swept.is_crowded || stations.iter().any(Station::needs_help);
        let is_needed = is_behind || swept.needs_every_shift || stations.iter().any(|station| station.needs(shifts));
        if is_needed && shifts <= max_shifts {
            self.last_needed = now;
        }
        if !is_behind || shifts > max_shifts {
            self.last_keeping_up = now;
        }
        let jobs_taken = self.jobs_taken();
        if jobs_taken > self.jobs_seen || self.has_work() {
            self.last_busy = Some(now);
        }
        self.jobs_seen = jobs_taken;
        if self.trigger != Trigger::Resident {
            if has_successor && now - self.last_needed > 2 * PATIENCE {
                return self.hand_over().await.map(|()| Some(Ending::Relieved));
            }
            if self.last_busy.is_none_or(|busy| now - busy >= IDLE_AFTER) {
                return self.leave_unless_needed().await;
            }
        }
        if now - self.last_keeping_up > PATIENCE {
            self.last_keeping_up = now;
            self.workplace.backend.waker.call_up_to(max_shifts).await;
        }

        let (is_resident, gate_due, webhooks) =
            (self.trigger == Trigger::Resident, self.gate_due, &self.workplace.webhooks.pacer.queue);
        let is_wanted = |station: &Station| {
            let gate_needs_it = station.plan.queue == *webhooks && is_soon(gate_due);
            is_resident || gate_needs_it || is_soon(station.outlook.next_due) || station.outlook.active > 0
        };
        self.crew.staff(is_wanted).await.map(|()| None)
    }

    async fn look(&mut self) -> Result<Swept> {
        let webhooks = &self.workplace.webhooks;
        let swept = webhooks.pacer.sweep().await?;
        self.gate_due = swept.next_due;
        if swept.has_notices {
            webhooks.publish_notices().await?;
            // There may be more than one look publishes.
            self.gate_due = Some(Timestamp::now());
        }
        self.crew.look().await.map(|()| swept)
    }

    /// Whoever stores work checks the roster afterwards, and a shift looks for work after it leaves the roster. So one of
    /// them always sees the other.
    async fn leave_unless_needed(&mut self) -> Result<Option<Ending>> {
        self.roster.leave().await?;
        self.look().await?;
        if is_soon(self.next_due()) {
            self.last_busy = Some(Instant::now());
            return Ok(None);
        }
        self.workplace.backend.waker.set_timer(self.next_due()).await;
        Ok(Some(Ending::Idle))
    }

    async fn hand_over(&mut self) -> Result<()> {
        self.roster.leave().await?;
        self.look().await?;
        let waker = &self.workplace.backend.waker;
        if self.jobs_taken() > 0 {
            waker.wake_for(self.next_due()).await
        } else {
            waker.set_timer(self.next_due()).await
        }
        Ok(())
    }

    async fn finish_jobs(&mut self, deadline: Instant, closing_time: Duration) {
        let (stopping, floor) = (&self.workplace.stopping, self.crew.floor.clone());
        let stopped = async {
            stopping.cancelled().await;
            sleep(GRACE_ON_STOP - closing_time).await;
        };
        tokio::select! {
            () = self.crew.gone() => return,
            () = sleep_until(deadline - closing_time * 2 / 3) => {}
            () = stopped => {}
        }
        floor.out_of_time.cancel();
        if timeout_at(Instant::now() + closing_time / 3, self.crew.gone()).await.is_err() {
            tracing::warn!("some jobs were not handed back in time; they start again when their locks run out");
        }
    }

    /// Jobs that others hold count too: if their worker has died, this shift is there when their locks run out.
    fn has_work(&self) -> bool {
        // A foreign queue's own workers may be busy for ever, so it gets one stall check and no more.
        let is_first_look = self.last_busy.is_none();
        let has_active = |station: &Station| {
            station.running() > 0 || (station.outlook.active > 0 && (is_first_look || !station.plan.is_foreign))
        };
        is_soon(self.next_due()) || self.crew.stations.iter().any(has_active)
    }

    fn jobs_taken(&self) -> u64 {
        self.crew.floor.jobs_taken.load(Relaxed)
    }

    fn next_due(&self) -> Option<Timestamp> {
        earliest(self.crew.stations.iter().map(|station| station.outlook.next_due).chain([self.gate_due]))
    }
}

fn is_soon(due: Option<Timestamp>) -> bool {
    due.is_some_and(|due| due <= Timestamp::now() + SOON)
}

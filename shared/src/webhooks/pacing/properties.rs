//! The scheduler against simulated receivers, through seeded histories of load, handshakes, failures and handovers.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use proptest::{prelude::*, test_runner::RngSeed};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{BreakerPolicy, CONNECTED_WITHIN, Failed, Finish, Grant, Report, SOCKETS, Scheduler};
use crate::{
    id::Target,
    store::{EndpointState, TenantLimit, TenantPace},
    time::Timestamp,
};

const POLICY: BreakerPolicy = BreakerPolicy { failures: 5, disable_after: Duration::MAX };
const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
struct Receiver {
    tenant: usize,
    rate: f64,
    concurrency: u32,
    backlog: u32,
    /// The longest that each takes, in milliseconds.
    handshake: u64,
    reply: u64,
    /// One in this many requests fails, if any does.
    fails: Option<u32>,
}

/// An endpoint as Redis and its receiver know it.
struct Simulated {
    receiver: Receiver,
    target: Target,
    state: EndpointState,
    not_before: Timestamp,
    is_owned: bool,
    in_flight: u32,
    held_until: Timestamp,
    arrivals: Vec<Timestamp>,
}

enum Event {
    Connected(usize, Timestamp),
    Finished(usize, Finish),
}

struct World {
    scheduler: Scheduler,
    endpoints: Vec<Simulated>,
    limits: Vec<Option<TenantLimit>>,
    events: BTreeMap<(Timestamp, u32), Event>,
    /// Whether endpoints are now and then released, as when a shift ends.
    has_handovers: bool,
    random: StdRng,
    now: Timestamp,
}

impl World {
    fn new(receivers: Vec<Receiver>, tenant_rates: &[Option<f64>], seed: u64) -> Self {
        let endpoint = |(index, receiver): (usize, Receiver)| Simulated {
            target: format!("ep_{index}").parse().unwrap(),
            state: EndpointState {
                tenant: receiver.tenant.to_string().parse().ok(),
                rate_limit: Some(receiver.rate),
                concurrency: Some(receiver.concurrency),
                ..EndpointState::default()
            },
            receiver,
            not_before: Timestamp::default(),
            is_owned: false,
            in_flight: 0,
            held_until: Timestamp::default(),
            arrivals: Vec::new(),
        };
        Self {
            scheduler: Scheduler::new(POLICY),
            endpoints: receivers.into_iter().enumerate().map(endpoint).collect(),
            limits: tenant_rates
                .iter()
                .map(|rate| rate.map(|rate| TenantLimit { rate, pace: TenantPace::default() }))
                .collect(),
            events: BTreeMap::new(),
            has_handovers: false,
            random: StdRng::seed_from_u64(seed),
            now: Timestamp(1_000_000_000_000),
        }
    }

    /// Until every backlog is empty.
    fn run(&mut self) {
        for _ in 0..1_000_000 {
            self.claim_due();
            while let Some(entry) = self.events.first_entry().filter(|entry| entry.key().0 <= self.now) {
                let event = entry.remove();
                self.happen(event);
            }
            let grants = self.scheduler.grant(256, self.now);
            // The reply to a call is followed by another look.
            let reply = (!grants.is_empty()).then_some(self.now);
            grants.into_iter().for_each(|grant| self.start(grant));
            let unlucky = &self.endpoints[self.random.random_range(0..self.endpoints.len())];
            let handed_over = (self.has_handovers && unlucky.in_flight == 0 && self.random.random_ratio(1, 30))
                .then(|| unlucky.target.clone());
            for target in self.scheduler.take_idle(usize::MAX, self.now).into_iter().chain(handed_over) {
                self.release(&target);
            }
            let waiting = self.endpoints.iter().filter(|endpoint| !endpoint.is_owned && endpoint.receiver.backlog > 0);
            let next =
                waiting.map(|endpoint| endpoint.not_before).chain(self.scheduler.next_wake(self.now)).chain(reply);
            let Some(next) = next.chain(self.events.keys().map(|(at, _)| *at).take(1)).min() else { return };
            self.now = next.max(self.now + Duration::from_micros(200));
        }
        panic!("it never came to rest");
    }

    fn claim_due(&mut self) {
        for endpoint in &mut self.endpoints {
            if !endpoint.is_owned && endpoint.receiver.backlog > 0 && endpoint.not_before <= self.now {
                endpoint.is_owned = true;
                self.scheduler.adopt(&endpoint.target, &endpoint.state, self.limits[endpoint.receiver.tenant]);
                self.scheduler.set_next_due(&endpoint.target, Some(self.now), self.now);
            }
        }
    }

    fn release(&mut self, target: &Target) {
        let index = self.index_of(target);
        let endpoint = &mut self.endpoints[index];
        let Some(release) = self.scheduler.release(target, self.now) else { return };
        endpoint.state.health = self.scheduler.endpoint(target).unwrap().health.clone();
        (endpoint.state.last_send, endpoint.not_before, endpoint.is_owned) =
            (release.last_send, release.not_before, false);
        if let Some((limit, pace)) = self.limits[endpoint.receiver.tenant].as_mut().zip(release.tenant_pace) {
            limit.pace = pace;
        }
        self.scheduler.forget(target);
    }

    fn start(&mut self, Grant { target, requests }: Grant) {
        let index = self.index_of(&target);
        let (endpoint, now, random) = (&mut self.endpoints[index], self.now, &mut self.random);
        let taken = requests.min(endpoint.receiver.backlog);
        endpoint.receiver.backlog -= taken;
        endpoint.in_flight += taken;
        assert!(endpoint.in_flight <= endpoint.receiver.concurrency, "more in flight than allowed");
        assert!(now >= endpoint.held_until, "sent before its Retry-After");
        let is_probe = self.scheduler.endpoint(&target).unwrap().health.breaker.is_some();
        for _ in 0..taken {
            let mut up_to = |millis| Duration::from_millis(random.random_range(0..=millis));
            let (lag, reply) = (up_to(endpoint.receiver.handshake), up_to(endpoint.receiver.reply));
            let (is_slow, fails) = (
                lag + reply > CONNECTED_WITHIN,
                endpoint.receiver.fails.is_some_and(|one_in| random.random_ratio(1, one_in)),
            );
            let retry_after = random.random_ratio(1, 4).then_some(3 * SECOND);
            let report = if fails {
                Report::Failed(Failed { code: "timeout".into(), retry_after, is_probe })
            } else {
                Report::Succeeded
            };
            let finish =
                Finish { connected: (!is_slow).then_some(now + lag), took: lag + reply, lead: Duration::ZERO, report };
            endpoint.arrivals.push(now + lag);
            self.events.insert((now + lag + reply, random.random()), Event::Finished(index, finish));
            if is_slow {
                self.events.insert((now + CONNECTED_WITHIN, random.random()), Event::Connected(index, now + lag));
            }
        }
        self.scheduler.set_next_due(&target, (endpoint.receiver.backlog > 0).then_some(now), now);
        self.scheduler.refund(&target, requests - taken, now);
        assert!(self.endpoints.iter().map(|endpoint| endpoint.in_flight as usize).sum::<usize>() <= SOCKETS);
    }

    fn happen(&mut self, event: Event) {
        match event {
            Event::Connected(index, at) => self.scheduler.connected(&self.endpoints[index].target, at, self.now),
            Event::Finished(index, finish) => {
                let endpoint = &mut self.endpoints[index];
                endpoint.in_flight -= 1;
                if let Report::Failed(Failed { retry_after: Some(wait), .. }) = finish.report {
                    endpoint.held_until = self.now + wait;
                }
                self.scheduler.finished(&endpoint.target, &finish, self.now);
            }
        }
    }

    fn index_of(&self, target: &Target) -> usize {
        target.as_str()[3..].parse().unwrap()
    }
}

/// The most arrivals within any second, or for a rate below 1 within its interval.
fn busiest(rate: f64, arrivals: impl IntoIterator<Item = Timestamp>) -> f64 {
    let (mut arrivals, window) = (arrivals.into_iter().collect::<Vec<_>>(), SECOND.div_f64(rate.min(1.0)));
    arrivals.sort();
    let within = |first: usize| arrivals[first..].partition_point(|&at| at < arrivals[first] + window);
    (0..arrivals.len()).map(within).max().unwrap_or_default() as f64
}

fn rate() -> impl Strategy<Value = f64> {
    prop::sample::select(vec![0.1, 0.5, 1.0, 2.5, 10.0, 40.0, 1000.0, 1e6])
}

fn receiver() -> impl Strategy<Value = Receiver> {
    let choice = |values: &[u64]| prop::sample::select(values.to_vec());
    (
        0..3usize,
        rate(),
        choice(&[1, 3, 10, 1000]),
        1..60u32,
        choice(&[0, 30, 490]),
        choice(&[1, 80, 3000]),
        prop::option::weighted(0.3, 2..6u32),
    )
        .prop_map(|(tenant, rate, concurrency, backlog, handshake, reply, fails)| Receiver {
            tenant,
            rate,
            concurrency: concurrency as u32,
            backlog,
            handshake,
            reply,
            fails,
        })
}

fn steady(tenant: usize, rate: f64, backlog: u32, reply: u64) -> Receiver {
    Receiver { tenant, rate, concurrency: 1000, backlog, handshake: 0, reply, fails: None }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_second_is_over_a_limit_and_nothing_is_starved(
        receivers in prop::collection::vec(receiver(), 1..8),
        tenant_rates in prop::collection::vec(prop::option::of(rate()), 3),
        seed: u64,
    ) {
        let mut world = World { has_handovers: true, ..World::new(receivers, &tenant_rates, seed) };
        world.run();
        let mut by_tenant: HashMap<_, Vec<_>> = HashMap::new();
        for Simulated { receiver, arrivals, is_owned, .. } in world.endpoints {
            prop_assert_eq!((receiver.backlog, is_owned), (0, false));
            prop_assert!(busiest(receiver.rate, arrivals.clone()) <= receiver.rate.ceil(), "{:?}", receiver);
            by_tenant.entry(receiver.tenant).or_default().extend(arrivals);
        }
        for (tenant, arrivals) in by_tenant {
            prop_assert!(tenant_rates[tenant].is_none_or(|rate| busiest(rate, arrivals) <= rate.ceil()), "tenant {}", tenant);
        }
    }
}

#[test]
fn a_backlog_moves_at_96_percent_of_its_limit() {
    for rate in [1.0, 10.0, 1000.0] {
        let mut world = World::new(vec![steady(0, rate, 20 * rate as u32 + 1, 5)], &[None], 1);
        world.run();
        let arrivals = &world.endpoints[0].arrivals;
        let share = 20.0 / arrivals.last().unwrap().since(arrivals[0]).as_secs_f64();
        assert!((0.96..0.97).contains(&share), "{rate} a second: {share}");
    }
}

#[test]
fn a_tenants_endpoints_take_turns_however_slow_its_limit() {
    for rate in [0.01, 50.0] {
        let mut world = World::new(vec![steady(0, 1e6, 40, 5); 3], &[Some(rate)], 1);
        world.run();
        let first_done = world.endpoints.iter().map(|endpoint| endpoint.arrivals[39]).min().unwrap();
        let sent_by_then =
            world.endpoints.iter().map(|endpoint| endpoint.arrivals.partition_point(|&at| at <= first_done));
        assert!(sent_by_then.min() >= Some(35), "{rate} a second");
    }
}

#[test]
fn hung_endpoints_that_hold_every_slot_they_may_delay_no_healthy_one() {
    let hung = (0..40).map(|index| steady(index % 2, 1e6, 200, 30_000));
    let mut world = World::new(hung.chain([steady(0, 1e6, 1, 1), steady(2, 1e6, 1, 1)]).collect(), &[None; 3], 1);
    let posted = world.now + SECOND / 10;
    world.endpoints[40..].iter_mut().for_each(|healthy| healthy.not_before = posted);
    world.run();
    assert!(world.endpoints[40..].iter().all(|healthy| healthy.arrivals[0].since(posted) < SECOND / 1000));
}

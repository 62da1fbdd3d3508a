//! What a delivery costs Redis, which is the ceiling on throughput.

use std::time::Instant;

use rig::millis;
use serde_json::json;

use crate::{
    Options,
    contender::Side,
    median,
    pacing::make_dead,
    throughput::{SINGLE, Scenario, run},
};

const BACKLOG: Scenario = Scenario { per_request: 100, workers: 0, ..SINGLE };

pub async fn measure(options: &Options) {
    if options.wants("redis-workers") {
        for workers in [1, 2, 4, 8] {
            let mut runs = Vec::new();
            for _ in 0..options.runs {
                runs.push(run(Side::Bullhook, &Scenario { workers, ..SINGLE }).await.redis_cpu);
            }
            println!("redis-workers    {workers}: {:.1} µs a delivery", median(runs));
        }
    }
    if options.wants("ceiling") {
        ceiling("one endpoint", Scenario { events: 100_000, ..BACKLOG }, None).await;
        ceiling(
            "a limited tenant's 10 endpoints",
            Scenario { events: 10_000, endpoints_each: 10, ..BACKLOG },
            Some(1e6),
        )
        .await;
        ceiling(
            "one endpoint that takes 200 ms",
            Scenario { events: 20_000, receiver_takes: millis(200), ..BACKLOG },
            None,
        )
        .await;
    }
    if options.wants("redis-backlog") {
        for pending in [1000, 100_000, 1_000_000] {
            backlog(Scenario { events: pending, ..BACKLOG }, 1, 30_000).await;
        }
        for workers in [2, 4, 8] {
            backlog(Scenario { events: 100_000, ..BACKLOG }, workers, 30_000).await;
        }
        backlog(
            Scenario { events: 4000, workers: 0, payloads: || crate::payloads::orders(256 * 1024), ..SINGLE },
            1,
            4000,
        )
        .await;
    }
    if options.wants("redis-memory") {
        for endpoints_each in [1, 10] {
            let scenario = Scenario { events: 20_000, endpoints_each, workers: 0, ..SINGLE };
            let (ours, theirs) =
                (pending_bytes(Side::Bullhook, &scenario).await, pending_bytes(Side::Node, &scenario).await);
            println!("redis-memory     a pending 1 KB event for {endpoints_each}: {ours} vs {theirs} B");
        }
    }
    if options.wants("replay") {
        replay().await;
    }
}

/// What one owner can do: a stored backlog, with two workers at hand and nothing else going on.
async fn ceiling(what: &str, scenario: Scenario, tenant_limit: Option<f64>) {
    let (mut contender, receiver) = scenario.set_up(Side::Bullhook).await;
    let (receiver, deliveries) = (receiver.only_counting(), scenario.events * scenario.endpoints_each);
    contender.api.put("/v1/tenants/t0", json!({ "rate_limit": tenant_limit })).await.expect(200);
    scenario.post(&contender, &scenario.requests()).await;
    let began = Instant::now();
    for _ in 0..2 {
        contender.add_worker().await;
    }
    while receiver.count() < deliveries {
        tokio::time::sleep(millis(2)).await;
    }
    println!("ceiling          {what}: {:.0}/s", deliveries as f64 / began.elapsed().as_secs_f64());
}

/// Works off the head of a backlog, with no enqueueing going on.
async fn backlog(scenario: Scenario, workers: usize, most: usize) {
    let (mut contender, receiver) = scenario.set_up(Side::Bullhook).await;
    let receiver = receiver.only_counting();
    scenario.post(&contender, &scenario.requests()).await;
    let before = contender.deployment.redis.cpu();
    for _ in 0..workers {
        contender.add_worker().await;
    }
    while receiver.count() < most.min(scenario.events) {
        tokio::time::sleep(millis(2)).await;
    }
    let each = (contender.deployment.redis.cpu() - before).as_secs_f64() * 1e6 / receiver.count() as f64;
    let [api, worker] = [0, 1].map(|process| contender.processes[process].peak_memory_mib());
    let size = (scenario.payloads)()[0].len();
    println!(
        "redis-backlog    {} pending of {size} B, {workers} workers: {each:.1} µs to deliver one; peak memory: API {api:.0} MiB, worker {worker:.0} MiB",
        scenario.events
    );
}

async fn pending_bytes(side: Side, scenario: &Scenario) -> usize {
    let (contender, _) = scenario.set_up(side).await;
    let used = async || contender.deployment.redis.info::<usize>("used_memory").await;
    let before = used().await;
    scenario.post(&contender, &scenario.requests()).await;
    (used().await - before) / scenario.events
}

async fn replay() {
    const DEAD: usize = 100_000;
    let (deployment, receiver) = (rig::Deployment::new().await, rig::Receiver::ok());
    let (api, _worker) = (deployment.function("enqueue").await, deployment.worker().await);
    make_dead(&api, &api.endpoint(&receiver.url, json!({})).await, DEAD).await;
    let (replay, began) = (deployment.function("replay").await, Instant::now());
    assert_eq!(replay.invoke(json!({ "all": true })).await["replayed"], DEAD);
    println!(
        "replay           {DEAD} dead letters: {:.0}/s back to pending",
        DEAD as f64 / began.elapsed().as_secs_f64()
    );
}

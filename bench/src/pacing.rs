//! Limits as the receiver sees them, and how long a healthy endpoint waits behind others' trouble.

use std::time::{Duration, Instant};

use futures::future::join_all;
use rig::{Api, Deployment, Receiver, Reply, busiest, millis};
use serde_json::json;

use crate::Options;

const SECOND: Duration = Duration::from_secs(1);
const BACKLOG: usize = 100_000;

pub async fn measure(options: &Options) {
    if options.wants("pacing-rate") {
        for (rate, endpoints, workers) in [(10, 1, 1), (10, 1, 3), (10, 50, 2), (100, 1, 3), (1000, 1, 1), (1000, 1, 3)]
        {
            rate_at_receiver(rate, endpoints, workers, false).await;
        }
        rate_at_receiver(20, 8, 2, true).await;
        rate_at_receiver(500, 40, 2, true).await;
        mixed_paces().await;
    }
    if options.wants("pacing-isolation") {
        for trouble in ["waiting", "delayed to one instant", "replayed at once", "200 hung endpoints"] {
            isolation(trouble).await;
        }
    }
    if options.wants("pacing-changes") {
        changes().await;
    }
}

async fn rate_at_receiver(rate: usize, endpoints: usize, workers: usize, is_tenants: bool) {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let api = deployment.function("enqueue").await;
    if is_tenants {
        api.put("/v1/tenants/default", json!({ "rate_limit": rate })).await.expect(200);
    }
    for number in 0..endpoints {
        api.endpoint(&receiver.at(number), json!({ "rate_limit": if is_tenants { 1000 } else { rate } })).await;
    }
    let events = if is_tenants { 10 * rate / endpoints } else { 10 * rate };
    api.send_many(events, json!({})).await;
    let _workers = join_all((0..workers).map(|_| deployment.worker())).await;

    let received = receiver.got(events * endpoints).await;
    let groups = if is_tenants { 1 } else { endpoints };
    let (mut most, mut slowest) = (0, f64::MAX);
    for group in 0..groups {
        let own: Vec<_> =
            received.iter().filter(|request| is_tenants || request.path == format!("/{group}")).cloned().collect();
        most = most.max(busiest(SECOND, &own));
        slowest = slowest.min((own.len() - 1) as f64 / (own[own.len() - 1].at - own[0].at).as_secs_f64());
    }
    println!(
        "pacing-rate      {rate}/s for {} {endpoints} endpoints, {workers} workers: busiest second {most}, backlog at {:.1}%",
        if is_tenants { "a tenant of" } else { "each of" },
        100.0 * slowest / rate as f64
    );
}

/// A fast endpoint beside a slow one, under a tenant's limit that both fit within.
async fn mixed_paces() {
    let (deployment, fast, slow) = (Deployment::new().await, Receiver::ok(), Receiver::ok());
    let api = deployment.function("enqueue").await;
    api.put("/v1/tenants/default", json!({ "rate_limit": 200 })).await.expect(200);
    api.endpoint(&fast.url, json!({ "rate_limit": 100 })).await;
    api.endpoint(&slow.url, json!({})).await;
    api.send_many(1000, json!({})).await;
    let _worker = deployment.worker().await;
    let received = fast.got(1000).await;
    println!(
        "pacing-rate      100/s beside 10/s for a tenant of 200/s: busiest second {}, backlog at {:.1}%",
        busiest(SECOND, &received),
        999.0 / (received[999].at - received[0].at).as_secs_f64()
    );
}

/// A fresh event every 100 ms, for as long as the trouble takes to arise and five seconds more.
async fn isolation(trouble: &str) {
    let deployment = Deployment::new().await;
    let (api, _worker) = (deployment.function("enqueue").await, deployment.worker().await);
    let (hung, backed_up, healthy) =
        (Receiver::with(|_| Reply::never()), Receiver::ok().only_counting(), Receiver::ok());
    let hang =
        async |tenant: &str, endpoints| {
            join_all((0..endpoints).map(|_| {
                api.endpoint(&hung.url, json!({ "tenant": tenant, "event_types": ["hang"], "timeout": "30s" }))
            }))
            .await;
            api.send_many(30, json!({ "tenant": tenant, "type": "hang" })).await;
        };
    let endpoint = api.endpoint(&backed_up.url, json!({ "event_types": ["order.paid"] })).await;
    api.fast_endpoint(&healthy.url, json!({ "event_types": ["fresh"] })).await;
    if trouble == "replayed at once" {
        make_dead(&api, &endpoint, BACKLOG).await;
    }
    hang("default", 20).await;
    hung.got(200).await;

    let arise = async {
        match trouble {
            "replayed at once" => drop(api.post("/v1/dead-letters/replay", json!({ "all": true })).await.expect(200)),
            "delayed to one instant" => {
                let instant = Instant::now() + 12 * SECOND;
                for _ in 0..BACKLOG / 1000 {
                    api.send_many(1000, json!({ "delay": (instant - Instant::now()).as_millis() as u64 })).await;
                }
                tokio::time::sleep_until(instant.into()).await;
            }
            "200 hung endpoints" => drop(tokio::join!(hang("noisy", 200), api.send_many(BACKLOG, json!({})))),
            _ => drop(api.send_many(BACKLOG, json!({})).await),
        }
        tokio::time::sleep(5 * SECOND).await;
    };
    let mut slowest = Duration::ZERO;
    let probe = async {
        for count in 1..10_000 {
            let posted = Instant::now();
            api.send(json!({ "type": "fresh" })).await;
            slowest = slowest.max(healthy.got(count).await[count - 1].at - posted);
            tokio::time::sleep(millis(100)).await;
        }
    };
    tokio::select! { () = arise => {}, () = probe => {} }
    let backlog = &api.read_endpoint(&endpoint).await["backlog"];
    println!(
        "pacing-isolation {trouble}: backlog {backlog}, {} hung, slowest of {} fresh events {} ms",
        hung.in_flight(),
        healthy.count(),
        slowest.as_millis()
    );
}

/// Leaves the endpoint active, with this many dead letters.
pub async fn make_dead(api: &Api, endpoint: &str, count: usize) {
    let set =
        async |status| api.patch(&format!("/v1/endpoints/{endpoint}"), json!({ "status": status })).await.expect(200);
    set("paused").await;
    api.send_many(count, json!({})).await;
    set("disabled").await;
    api.emptied(endpoint).await;
    set("active").await;
}

async fn changes() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let (api, _worker) = (deployment.function("enqueue").await, deployment.worker().await);
    let path = format!("/v1/endpoints/{}", api.endpoint(&receiver.url, json!({})).await);
    api.send_many(BACKLOG, json!({})).await;
    for change in [
        json!({ "rate_limit": 200 }),
        json!({ "status": "paused" }),
        json!({ "status": "active" }),
        json!({ "rate_limit": 5 }),
    ] {
        api.patch(&path, &change).await.expect(200);
        let changed = Instant::now();
        tokio::time::sleep(3 * SECOND).await;
        let in_second = |second: u64| {
            receiver
                .received()
                .iter()
                .filter(|request| request.at > changed && (request.at - changed).as_secs() == second)
                .count()
        };
        println!("pacing-changes   {change}: requests in the next three seconds {:?}", [0, 1, 2].map(in_second));
    }
}

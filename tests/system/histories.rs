//! Seeded random histories of adding, finishing, crashing, pausing and changing limits.

use std::{collections::HashSet, time::Instant};

use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rig::{Deployment, Receiver, Reply, busiest, millis, until};
use serde_json::json;

const ENDPOINTS: usize = 3;
/// A change reaches requests that are already on their way within this.
const SETTLING: std::time::Duration = millis(2000);

async fn history(deployment: &Deployment, seed: u64) {
    let (mut random, settings) = (StdRng::seed_from_u64(seed), deployment.with("BULLHOOK_NAMESPACE", seed));
    let (api, mut workers) =
        (settings.function("enqueue").await, vec![settings.worker().await, settings.worker().await]);
    let answer = |request: &rig::Received| {
        let number = request.json().as_u64().unwrap();
        Reply::status(if number % 5 == 4 && request.attempt() == 1 { 500 } else { 200 })
            .after(millis(number * 37 % 150))
    };
    let receivers: Vec<_> = (0..ENDPOINTS).map(|_| Receiver::with(answer)).collect();
    let (mut paths, mut limits, mut sent) = (Vec::new(), Vec::new(), vec![HashSet::new(); ENDPOINTS]);
    for (index, receiver) in receivers.iter().enumerate() {
        let id =
            api.endpoint(&receiver.url, json!({ "event_types": [index.to_string()], "retry_schedule": [30] })).await;
        paths.push(format!("/v1/endpoints/{id}"));
        limits.push(vec![(Instant::now(), 10, 10)]);
    }

    for _ in 0..80 {
        let index = random.random_range(0..ENDPOINTS);
        match random.random_range(0..20) {
            0 => workers[index % 2] = settings.worker().await,
            1 | 2 => drop(
                api.patch(&paths[index], json!({ "status": if random.random() { "paused" } else { "active" } }))
                    .await
                    .expect(200),
            ),
            3 | 4 => {
                let (rate, concurrency) = ([5, 20, 60][random.random_range(0..3)], random.random_range(1..6));
                limits[index].push((Instant::now(), rate, concurrency));
                api.patch(&paths[index], json!({ "rate_limit": rate, "concurrency": concurrency })).await.expect(200);
            }
            5 => drop(
                api.put("/v1/tenants/default", json!({ "rate_limit": random.random::<bool>().then_some(25) }))
                    .await
                    .expect(200),
            ),
            6..12 => sent[index].extend(
                api.send_many(
                    random.random_range(1..12),
                    json!({ "type": index.to_string(), "delay": random.random_range(0..2) * 200 }),
                )
                .await,
            ),
            _ => tokio::time::sleep(millis(random.random_range(0..300))).await,
        }
    }

    api.put("/v1/tenants/default", "{}").await.expect(200);
    for (index, path) in paths.iter().enumerate() {
        limits[index].push((Instant::now(), 100, 8));
        api.patch(path, json!({ "status": "active", "rate_limit": 100, "concurrency": 8 })).await.expect(200);
    }
    let is_settled = async || crate::pending_keys(&deployment.redis, &seed.to_string()).await.is_empty();
    until("nothing to be pending", is_settled).await;

    for (index, receiver) in receivers.iter().enumerate() {
        let received = receiver.received();
        assert_eq!(
            received.iter().map(|request| request.id().to_owned()).collect::<HashSet<_>>(),
            sent[index],
            "seed {seed}"
        );
        for (position, request) in received.iter().enumerate() {
            let ends = limits[index].iter().skip(1).map(|limit| Some(limit.0)).chain([None]);
            let in_force = limits[index]
                .iter()
                .zip(ends)
                .filter(|(limit, end)| limit.0 <= request.at && end.is_none_or(|end| end + SETTLING > request.at));
            let (rate, concurrency) =
                in_force.fold((0, 0), |most, (limit, _)| (most.0.max(limit.1), most.1.max(limit.2)));
            let recent: Vec<_> = received[..=position]
                .iter()
                .filter(|earlier| request.at.saturating_duration_since(earlier.at) < millis(800))
                .cloned()
                .collect();
            assert!(busiest(millis(800), &recent) <= rate && request.in_flight <= concurrency, "seed {seed}");
        }
    }
    assert_eq!(api.list("/v1/dead-letters?").await.len(), 0, "seed {seed}");
}

#[tokio::test]
async fn limits_hold_and_nothing_is_stranded() {
    let deployment = Deployment::new().await;
    join_all((1..=8).map(|seed| history(&deployment, seed))).await;
}

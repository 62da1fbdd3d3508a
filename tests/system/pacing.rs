//! Limits hold at the receiver, and no endpoint waits for another. How fast a backlog moves is measured in `bench/`.

use std::time::{Duration, Instant};

use futures::future::join_all;
use rig::{Deployment, Received, Receiver, Reply, busiest, millis, until};
use serde_json::json;

use crate::{now, seconds_between, serving};

/// A busy test machine can hold a request up between the two processes. `bench/` checks whole seconds.
const WINDOW: Duration = millis(800);

fn to<'a>(path: &'a str, received: &'a [Received]) -> impl Iterator<Item = &'a Received> {
    received.iter().filter(move |request| request.path[1..] == *path)
}

#[tokio::test]
async fn the_default_rate_holds_across_workers_and_short_shifts_and_keeps_the_order() {
    let deployment = Deployment::new().await.set("BULLHOOK_SHIFT", "2s");
    let (api, _worker, drain) = tokio::join!(deployment.serve(), deployment.worker(), deployment.function("drain"));
    let receiver = Receiver::ok();
    api.endpoint(&receiver.url, json!({})).await;
    let ids = api.send_many(45, json!({})).await;
    until("the backlog", async || drain.invoke("{}").await["next_due"].is_null() && receiver.count() >= 45).await;

    let received = receiver.received();
    assert!(busiest(WINDOW, &received) <= 10);
    assert!(received[44].at - received[0].at > millis(4200));
    assert_eq!(received.iter().map(Received::id).collect::<Vec<_>>(), ids);
    assert!(received.iter().all(|request| request.attempt() == 1));
}

#[tokio::test]
async fn a_rate_may_be_below_one() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    api.endpoint(&receiver.url, json!({ "rate_limit": 0.5 })).await;
    api.send_many(3, json!({})).await;
    assert_eq!(busiest(millis(1800), &receiver.got(3).await), 1);
}

#[tokio::test]
async fn concurrency_holds_across_workers_and_is_used_in_full() {
    let ((deployment, api), receiver) = (serving().await, Receiver::with(|_| Reply::status(200).after(millis(300))));
    let _others = tokio::join!(deployment.worker(), deployment.worker());
    api.fast_endpoint(&receiver.url, json!({})).await;
    api.send_many(80, json!({})).await;
    assert_eq!(receiver.got(80).await.iter().map(|request| request.in_flight).max(), Some(10));
}

#[tokio::test]
async fn one_at_a_time_keeps_the_order_of_single_posts_and_batches() {
    let ((deployment, api), receiver) = (serving().await, Receiver::ok());
    let _other = deployment.worker().await;
    api.fast_endpoint(&receiver.url, json!({ "concurrency": 1 })).await;
    let mut ids = Vec::new();
    for round in 0..200 {
        ids.extend(api.send_many(1 + round % 4, json!({})).await);
    }
    assert_eq!(receiver.got(ids.len()).await.iter().map(Received::id).collect::<Vec<_>>(), ids);
}

#[tokio::test]
async fn a_tenants_endpoints_share_its_limit_fairly() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let api = deployment.function("enqueue").await;
    assert_eq!(
        api.put("/v1/tenants/a", json!({ "rate_limit": 40 })).await.expect(200),
        api.get("/v1/tenants/a").await.expect(200)
    );
    let mut last = String::new();
    for (name, backlog) in [("big", 2000), ("small", 100), ("tiny", 100)] {
        api.fast_endpoint(&receiver.at(name), json!({ "tenant": "a", "event_types": [name] })).await;
        last = api.send_many(backlog, json!({ "tenant": "a", "type": name })).await.pop().unwrap();
    }
    let _workers = tokio::join!(deployment.worker(), deployment.worker());

    let received = receiver.got(150).await;
    assert!(busiest(WINDOW, &received) <= 40);
    for name in ["big", "small", "tiny"] {
        assert!((35..=45).contains(&to(name, &received[30..150]).count()), "{name}");
    }
    assert_eq!(api.delivery(&last).await["waiting_for"], "tenant_limit");
    api.put("/v1/tenants/a", "{}").await.expect(200);
    let lifted = Instant::now();
    receiver.got(2200).await;
    assert!(lifted.elapsed() < Duration::from_secs(40), "at the old limit it takes 50 s");
}

#[tokio::test]
async fn backlogs_and_hung_endpoints_hold_up_no_healthy_endpoint() {
    let (deployment, api) = serving().await;
    let (hung, slow, healthy) = (Receiver::with(|_| Reply::never()), Receiver::ok(), Receiver::ok());
    let hang = async |tenant: &str, endpoints: usize| {
        let settings = json!({ "tenant": tenant, "event_types": ["hang"], "timeout": "30s" });
        join_all((0..endpoints).map(|_| api.fast_endpoint(&hung.url, settings.clone()))).await;
        api.send_many(12, json!({ "tenant": tenant, "type": "hang" })).await;
    };
    api.endpoint(&slow.url, json!({ "event_types": ["slow"] })).await;
    api.send_many(5000, json!({ "type": "slow" })).await;
    api.send_many(5000, json!({ "type": "slow", "delay": "1s" })).await;
    hang("default", 20).await;
    hung.got(200).await;
    hang("noisy", 200).await;
    hung.got(300).await;

    for tenant in ["default", "quiet"] {
        api.endpoint(&healthy.url, json!({ "tenant": tenant, "event_types": ["fresh"] })).await;
        api.delivery_in("completed", &api.send(json!({ "tenant": tenant, "type": "fresh" })).await).await;
    }
    assert_eq!(hung.in_flight(), hung.count(), "none has timed out yet to make room");
    assert!(hung.count() <= 200 + 250, "the noisy tenant took over half of the slots: {}", hung.count());
    assert!(deployment.redis.query::<u32>(("LLEN", "{bullhook}:webhooks:wait")).await < 10);
}

#[tokio::test]
async fn a_changed_limit_a_pause_a_resume_and_a_deletion_apply_to_the_backlog() {
    let ((deployment, api), receiver) = (serving().await, Receiver::ok());
    let endpoint = api.endpoint(&receiver.url, json!({ "rate_limit": 0.001 })).await;
    let path = format!("/v1/endpoints/{endpoint}");
    let ids = api.send_many(3000, json!({})).await;
    api.delivery_in("completed", &ids[0]).await;
    let third = api.delivery(&ids[2]).await;
    assert_eq!((&third["state"], &third["waiting_for"]), (&json!("waiting"), &json!("rate_limit")));
    assert!((1950.0..2100.0).contains(&seconds_between(&now(), &third["next_attempt_at"])), "{third}");

    api.patch(&path, json!({ "rate_limit": 50 })).await.expect(200);
    receiver.got(30).await;
    api.post(&format!("{path}/pause"), "").await.expect(200);
    let collected = api.send(json!({})).await;
    until("the pause", async || deployment.redis.query::<u32>(("EXISTS", "{bullhook}:gate:claims")).await == 0).await;
    let (paused_at, waiting) = (receiver.count(), api.delivery(&collected).await);
    assert_eq!((&waiting["waiting_for"], &waiting["next_attempt_at"]), (&json!("pause"), &json!(null)));
    assert_eq!(api.read_endpoint(&endpoint).await["backlog"], 3001 - paused_at);
    assert_eq!(deployment.function("drain").await.invoke("{}").await, json!({ "jobs": 0, "next_due": null }));

    api.patch(&path, json!({ "status": "active", "rate_limit": 10 })).await.expect(200);
    let resumed = receiver.got(paused_at + 15).await;
    assert!(busiest(WINDOW, &resumed[paused_at..]) <= 10);
    assert_eq!(resumed[paused_at..][..15].iter().map(Received::id).collect::<Vec<_>>(), ids[paused_at..][..15]);

    api.delete(&path).await.expect(204);
    assert_eq!(api.delivery(&collected).await["state"], "cancelled");
    until("the lane to go", async || deployment.redis.keys().await.iter().all(|key| !key.contains(&endpoint))).await;
    assert_eq!(api.list("/v1/events?state=cancelled&limit=1000").await.len() + receiver.count(), 3001);
    assert!(receiver.count() < 1000);
}

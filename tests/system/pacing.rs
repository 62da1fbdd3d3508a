//! Limits hold at the receiver, and no endpoint waits for another. How fast a backlog moves is measured in `bench/`.

use std::time::{Duration, Instant};

use futures::future::join_all;
use rig::{Action, Deployment, Proxy, Received, Receiver, Reply, busiest, millis, until};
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
async fn under_a_tenants_limit_a_fast_endpoint_fills_the_time_before_a_slow_ones_slot() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    api.put("/v1/tenants/default", json!({ "rate_limit": 100 })).await.expect(200);
    api.endpoint(&receiver.at("slow"), json!({ "rate_limit": 2 })).await;
    api.endpoint(&receiver.at("fast"), json!({ "rate_limit": 40, "concurrency": 2 })).await;
    api.send_many(1000, json!({})).await;
    until("ten slow ones", async || to("slow", &receiver.received()).count() >= 10).await;

    let received = receiver.received();
    let follows_a_fast_one =
        |slow: &&Received| to("fast", &received).any(|fast| fast.at < slow.at && slow.at - fast.at < millis(150));
    assert!(to("slow", &received).filter(follows_a_fast_one).count() >= 5);
    assert!(busiest(WINDOW, &to("fast", &received).cloned().collect::<Vec<_>>()) <= 40);
}

#[tokio::test]
async fn a_slot_that_a_large_payload_misses_is_not_lost() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let far = Proxy::to(deployment.redis.port);
    far.now_with(|_, is_reply| if is_reply { Action::Delay(millis(60)) } else { Action::Pass });
    let api = deployment.with("REDIS_URL", far.redis_url()).serve().await;
    api.endpoint(&receiver.url, json!({ "rate_limit": 0.001 })).await;
    api.delivery_in("completed", &api.send(json!({ "payload": "x".repeat(40_000) })).await).await;
}

#[tokio::test]
async fn unreachable_endpoints_hold_up_no_other_endpoints_large_payload() {
    // A listener whose queue is full drops connections silently, as a dead machine does.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let (address, _silent) = (socket.local_addr().unwrap(), socket.listen(0).unwrap());
    let _queued = tokio::net::TcpStream::connect(address).await.unwrap();

    let ((_deployment, api), healthy, payload) = (serving().await, Receiver::ok(), "x".repeat(250_000));
    for tenant in ["a", "b", "c"] {
        for _ in 0..4 {
            let settings = json!({ "tenant": tenant, "event_types": ["lost"], "timeout": "30s" });
            api.fast_endpoint(&format!("http://{address}/"), settings).await;
        }
        api.send_many(10, json!({ "tenant": tenant, "type": "lost", "payload": payload })).await;
    }
    // Each tenant's four first payloads, and its third of the pool for the rest.
    until("all to start", async || api.get("/v1/stats").await.expect(200)["queue"]["active"] == 3 * (4 + 32)).await;
    for tenant in ["a", "other"] {
        api.endpoint(&healthy.url, json!({ "tenant": tenant, "event_types": ["fresh"] })).await;
        let event = api.send(json!({ "tenant": tenant, "type": "fresh", "payload": payload })).await;
        api.delivery_in("completed", &event).await;
    }
    assert_eq!(api.get("/v1/stats").await.expect(200)["totals"]["failed"], 0, "none has timed out yet to make room");
}

#[tokio::test]
async fn a_deleted_endpoints_backlog_is_cancelled_in_reads_lists_and_counts_before_any_worker_runs() {
    let deployment = Deployment::new().await;
    let api = deployment.function("enqueue").await;
    let endpoint = api.endpoint("http://127.0.0.1:9", json!({})).await;
    let ids = [api.send_many(30, json!({})).await, api.send_many(30, json!({ "delay": "1h" })).await].concat();
    api.delete(&format!("/v1/endpoints/{endpoint}")).await.expect(204);
    let drain = deployment.function("drain").await;
    for _ in ["before the drain", "after it"] {
        assert_eq!(api.delivery(&ids[59]).await["state"], "cancelled");
        for (state, count) in [("cancelled", 60), ("waiting", 0), ("delayed", 0)] {
            assert_eq!(api.list(&format!("/v1/events?state={state}")).await.len(), count, "{state}");
        }
        assert_eq!(api.get("/v1/stats").await.expect(200)["queue"], json!({ "waiting": 0, "active": 0, "delayed": 0 }));
        drain.invoke("{}").await;
    }
    assert!(deployment.redis.keys().await.iter().all(|key| !key.contains(&endpoint)));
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
    assert!(hung.count() <= 800, "the noisy tenant left too few slots: {}", hung.count());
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
    until("the pause", async || deployment.redis.keys().await.iter().all(|key| !key.contains(":owner:"))).await;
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
    until("its keys to go", async || deployment.redis.keys().await.iter().all(|key| !key.contains(&endpoint))).await;
    assert_eq!(api.list("/v1/events?state=cancelled&limit=1000").await.len() + receiver.count(), 3001);
    assert!(receiver.count() < 1000);
}

#[tokio::test]
async fn a_deleted_endpoints_backlog_takes_none_of_its_tenants_rate() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let api = deployment.function("enqueue").await;
    api.put("/v1/tenants/default", json!({ "rate_limit": 20 })).await.expect(200);
    let deleted = api.endpoint(&receiver.url, json!({ "status": "paused" })).await;
    api.send_many(300, json!({})).await;
    api.delete(&format!("/v1/endpoints/{deleted}")).await.expect(204);
    api.endpoint(&receiver.url, json!({})).await;
    assert_eq!(api.delivery(&api.send(json!({})).await).await["waiting_for"], "worker");
}

#[tokio::test]
async fn an_estimate_counts_slow_replies_and_those_ahead_of_a_retry() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::with(|_| Reply::status(500).after(millis(1000))));
    api.fast_endpoint(&receiver.url, json!({ "concurrency": 1, "retry_schedule": ["30s"] })).await;
    let ids = api.send_many(100, json!({})).await;
    let retry = api.delivery_in("delayed", &ids[0]).await;
    for (delivery, reason) in [(api.delivery(&ids[99]).await, "slots"), (retry, "retry")] {
        assert_eq!(delivery["waiting_for"], reason);
        assert!(seconds_between(&now(), &delivery["next_attempt_at"]) > 80.0, "{delivery}");
    }
}

#[tokio::test]
async fn with_no_worker_a_backlog_waits_for_one() {
    let deployment = Deployment::new().await;
    let api = deployment.function("enqueue").await;
    api.endpoint("http://127.0.0.1:9", json!({})).await;
    assert_eq!(api.delivery(&api.send_many(10, json!({})).await[9]).await["waiting_for"], "worker");
}

//! What a receiver gets, and when.

use std::time::Instant;

use reqwest::Method;
use rig::{Answer, Deployment, Receiver, Reply, eventually, millis};
use serde_json::json;

use crate::{seconds_between, serving, text};

#[tokio::test]
async fn a_request_carries_the_standard_headers_the_endpoints_own_and_the_trace() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    api.endpoint(
        &receiver.at("hook?from=us").replace("//", "//shop:p%40ss@"),
        json!({ "headers": { "X-Shop": "17" } }),
    )
    .await;
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let post = api
        .request(Method::POST, "/v1/events")
        .header("traceparent", trace)
        .body(r#"{"type":"order.paid","payload":null}"#);
    let event = Answer::to(post).await.expect(202);

    let request = &receiver.got(1).await[0];
    assert_eq!(
        (request.path.as_str(), request.id(), &request.body[..]),
        ("/hook?from=us", text(&event["id"]), &b"null"[..])
    );
    for (name, value) in [
        ("content-type", "application/json"),
        ("content-length", "4"),
        ("x-shop", "17"),
        ("traceparent", trace),
        ("authorization", "Basic c2hvcDpwQHNz"),
    ] {
        assert_eq!(request.header(name), value);
    }
    let completed = async || api.process.logs().into_iter().find(|line| line["message"] == "job completed");
    assert_eq!(eventually("the log", completed).await["trace_id"], "0af7651916cd43dd8448eb211c80319c");
}

#[tokio::test]
async fn the_largest_payload_arrives_whole() {
    let ((_deployment, api), receiver) =
        (serving().await, Receiver::with(|request| Reply::status(if request.attempt() == 1 { 500 } else { 200 })));
    api.fast_endpoint(&receiver.url, json!({ "retry_schedule": [0] })).await;
    let payload: String = (0..256 * 1024 - 2).map(|_| rand::random_range('a'..='z')).collect();
    api.send(json!({ "payload": payload })).await;
    assert!(receiver.got(2).await.iter().all(|request| request.json() == payload));
}

#[tokio::test]
async fn both_secrets_sign_during_a_rotation_and_only_the_new_one_after() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    let endpoint = api.post("/v1/endpoints", json!({ "url": receiver.url })).await.expect(201);
    let rotate = format!("/v1/endpoints/{}/rotate-secret", text(&endpoint["id"]));
    let second = api.post(&rotate, "").await.expect(200);
    api.send(json!({})).await;
    let during = receiver.got(1).await.remove(0);
    assert!(during.is_signed_by(&endpoint["secret"]) && during.is_signed_by(&second["secret"]));
    assert_eq!(during.header("webhook-signature").split(' ').count(), 2);

    let third = api.post(&rotate, json!({ "grace": 0 })).await.expect(200);
    api.send(json!({})).await;
    let after = receiver.got(2).await.remove(1);
    assert!(
        after.is_signed_by(&third["secret"])
            && !after.is_signed_by(&second["secret"])
            && !after.is_signed_by(&endpoint["secret"])
    );
}

#[tokio::test]
async fn the_first_retry_is_30_seconds_later_by_default() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::answering(500));
    api.endpoint(&receiver.url, json!({})).await;
    let delivery = api.delivery_in("delayed", &api.send(json!({})).await).await;
    assert_eq!(delivery["waiting_for"], "retry");
    let wait = seconds_between(&delivery["attempts"][0]["at"], &delivery["next_attempt_at"]);
    assert!((30.0..40.0).contains(&wait), "{wait}");
}

#[tokio::test]
async fn an_endpoints_own_schedule_is_kept_and_no_retry_comes_early() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::answering(500));
    api.fast_endpoint(&receiver.url, json!({ "retry_schedule": ["300ms", 600] })).await;
    api.delivery_in("dead", &api.send(json!({})).await).await;
    let [first, second, third] = &receiver.received()[..] else { panic!("expected three attempts") };
    assert!(second.at - first.at >= millis(300) && third.at - second.at >= millis(600));
}

#[tokio::test]
async fn a_delayed_event_waits_and_lets_later_ones_pass() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    api.endpoint(&receiver.url, json!({})).await;
    let (far, posted) = (api.send(json!({ "delay": "1h" })).await, Instant::now());
    let (near, at_once) = (api.send(json!({ "delay": 2500 })).await, api.send(json!({})).await);

    let received = receiver.got(2).await;
    assert_eq!([received[0].id(), received[1].id()], [&at_once, &near]);
    assert!(received[1].at - posted >= millis(2500));
    let event = api.event(&far).await;
    let delivery = &event["deliveries"][0];
    assert_eq!((&delivery["state"], &delivery["waiting_for"]), (&json!("delayed"), &json!("delay")));
    assert!((seconds_between(&event["created_at"], &delivery["next_attempt_at"]) - 3600.0).abs() < 5.0);
}

#[tokio::test]
async fn neither_redis_nor_the_log_holds_anything_of_the_users_in_the_clear() {
    let deployment = Deployment::new().await.set("BULLHOOK_LOG", "trace");
    let (api, receiver) = (
        deployment.serve().await,
        Receiver::with(|_| Reply::status(302).header("location", "/private-target").body("private-reply")),
    );
    let settings =
        json!({ "url": receiver.at("private-path"), "headers": { "x-token": "private-header" }, "retry_schedule": [] });
    let endpoint = api.post("/v1/endpoints", settings).await.expect(201);
    let event = api.send(json!({ "payload": "private-payload", "idempotency_key": "private-key" })).await;
    assert_eq!(api.delivery_in("dead", &event).await["attempts"][0]["response"], "private-reply");
    rig::until("the log", async || api.process.output().contains("job dead-lettered")).await;

    let dump = deployment.redis.dump().await;
    assert!(dump.contains(&event));
    for place in [dump, api.process.output()] {
        for secret in ["private-", &text(&endpoint["secret"])[6..], rig::API_KEY, rig::ENCRYPTION_KEY] {
            assert!(!place.contains(secret), "{secret} is in the clear");
        }
    }
}

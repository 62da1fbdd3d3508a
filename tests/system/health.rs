//! No retry storms: Retry-After, fewer slots, the breaker and disabling.

use rig::{Api, Deployment, Receiver, Reply, busiest, millis, until};
use serde_json::{Value, json};

use crate::{now, seconds_between, serving};

/// The operator's own endpoint for `endpoint.*` events.
async fn watch(api: &Api) -> Receiver {
    let operator = Receiver::ok();
    api.endpoint(&operator.url, json!({ "tenant": "_bullhook", "event_types": ["endpoint.failing", "endpoint.recovered", "endpoint.disabled"] })).await;
    operator
}

async fn notices(operator: &Receiver, count: usize) -> Vec<Value> {
    operator
        .got(count)
        .await
        .iter()
        .map(|request| json!([request.json()["type"], request.json()["endpoint_id"]]))
        .collect()
}

#[tokio::test]
async fn retry_after_holds_the_whole_endpoint() {
    let (_deployment, api) = serving().await;
    let receiver = Receiver::with(|request| match request.json().as_u64() {
        Some(0) => Reply::status(500).header("retry-after", "600"),
        Some(1) => Reply::status(429).header("retry-after", "whenever"),
        Some(2) => Reply::status(503).header("retry-after", "2"),
        Some(3) => Reply::status(429).header("retry-after", "Fri, 01 Jan 2100 00:00:00 GMT"),
        _ => Reply::status(200),
    });
    let endpoint = api.endpoint(&receiver.url, json!({ "concurrency": 1, "retry_schedule": [] })).await;
    let ids = api.send_many(5, json!({})).await;
    let received = receiver.got(4).await;
    assert!(received[3].at - received[2].at >= millis(2000));

    api.delivery_in("dead", &ids[3]).await;
    let held = api.delivery(&ids[4]).await;
    assert_eq!((&held["waiting_for"], &held["attempts"]), (&json!("retry_after"), &json!([])));
    assert!((3500.0..3601.0).contains(&seconds_between(&now(), &held["next_attempt_at"])), "capped at an hour");
    api.post(&format!("/v1/endpoints/{endpoint}/resume"), "").await.expect(200);
    api.delivery_in("completed", &ids[4]).await;
}

#[tokio::test]
async fn an_endpoint_that_times_out_gets_fewer_slots_until_it_recovers() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::with(|_| Reply::never()));
    let endpoint = api.fast_endpoint(&receiver.url, json!({ "timeout": "2s", "retry_schedule": [] })).await;
    let ids = api.send_many(100, json!({})).await;
    until("fewer slots", async || api.read_endpoint(&endpoint).await["health"]["slots"] == 1).await;
    assert_eq!(api.delivery(&ids[99]).await["waiting_for"], "slots");
    assert_eq!(api.read_endpoint(&endpoint).await["health"]["last_failure"], "timeout");

    receiver.now_answer(200);
    api.emptied(&endpoint).await;
    let health = &api.read_endpoint(&endpoint).await["health"];
    assert_eq!((&health["slots"], &health["state"]), (&json!(10), &json!("healthy")));
}

#[tokio::test]
async fn the_breaker_holds_the_backlog_whole_and_resumes_at_the_endpoints_pace() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::answering(500));
    let operator = watch(&api).await;
    let endpoint =
        api.endpoint(&receiver.url, json!({ "rate_limit": 20, "concurrency": 1, "retry_schedule": [] })).await;
    let ids = api.send_many(60, json!({})).await;

    let probed = receiver.got(22).await;
    assert!(probed[20].at - probed[19].at >= millis(2000) && probed[21].at - probed[20].at >= millis(4000));
    let state = api.read_endpoint(&endpoint).await;
    assert_eq!((&state["backlog"], &state["health"]["state"]), (&json!(40), &json!("failing")));
    assert_eq!(api.delivery(&ids[30]).await["waiting_for"], "breaker");
    receiver.now_answer(200);

    api.emptied(&endpoint).await;
    let resumed = &receiver.received()[receiver.count() - 40..];
    assert_eq!(
        resumed.iter().map(|request| (request.id(), request.attempt())).collect::<Vec<_>>(),
        ids[20..].iter().map(|id| (id.as_str(), 1)).collect::<Vec<_>>()
    );
    assert!(busiest(millis(800), resumed) <= 20);
    assert_eq!(api.list("/v1/dead-letters?").await.len(), 20);
    assert_eq!(
        notices(&operator, 2).await,
        [json!(["endpoint.failing", endpoint]), json!(["endpoint.recovered", endpoint])]
    );
}

#[tokio::test]
async fn a_410_disables_the_endpoint_and_replay_and_resend_bring_it_up_to_date() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::answering(410));
    let operator = watch(&api).await;
    let endpoint = api.fast_endpoint(&receiver.url, json!({ "concurrency": 1 })).await;
    let backlog = api.send_many(300, json!({})).await;
    api.emptied(&endpoint).await;
    assert_eq!((api.read_endpoint(&endpoint).await["status"].as_str(), receiver.count()), (Some("disabled"), 1));
    let dead = api.list("/v1/dead-letters?limit=1000").await;
    assert_eq!(
        (dead.len(), dead[0]["reason"].as_str(), dead[299]["reason"].as_str()),
        (300, Some("endpoint_disabled"), Some("http_410"))
    );
    assert_eq!(notices(&operator, 1).await, [json!(["endpoint.disabled", endpoint])]);

    let (since, missed) = (now(), api.send(json!({})).await);
    assert_eq!(api.event(&missed).await["deliveries"], json!([]));
    let replay = async || {
        api.post("/v1/dead-letters/replay", json!({ "endpoint_id": endpoint })).await.expect(200)["replayed"].clone()
    };
    assert_eq!(replay().await, 0);

    receiver.now_answer(200);
    api.post(&format!("/v1/endpoints/{endpoint}/resume"), "").await.expect(200);
    assert_eq!(replay().await, 300);
    api.post(&format!("/v1/endpoints/{endpoint}/resend"), json!({ "since": since })).await.expect(200);
    api.emptied(&endpoint).await;
    assert_eq!(api.list("/v1/events?tenant=default&state=completed&limit=1000").await.len(), 301);
    let sent: Vec<_> = receiver.received()[1..].iter().map(|request| request.id().to_owned()).collect();
    assert_eq!(sent, [backlog, vec![missed]].concat());
    assert_eq!(notices(&operator, 2).await[1], json!(["endpoint.recovered", endpoint]));
}

#[tokio::test]
async fn unbroken_failure_disables_an_endpoint_and_notices_never_trigger_notices() {
    let deployment = Deployment::new().await.set("BULLHOOK_DISABLE_AFTER", "1s").set("BULLHOOK_BREAKER_FAILURES", 2);
    let (api, receiver) = (deployment.serve().await, Receiver::answering(500));
    let retrying = |tenant| json!({ "tenant": tenant, "retry_schedule": [0, 0, 0] });
    let endpoints = [
        api.endpoint(&receiver.url, retrying("default")).await,
        api.endpoint(&receiver.url, retrying("_bullhook")).await,
    ];
    api.send(json!({})).await;
    for endpoint in &endpoints {
        until("disabling", async || api.read_endpoint(endpoint).await["status"] == "disabled").await;
        api.emptied(endpoint).await;
    }
    let about_customer = [json!(["endpoint.disabled", endpoints[0]]), json!(["endpoint.failing", endpoints[0]])];
    until("the notices", async || deployment.redis.query::<u32>(("LLEN", "{bullhook}:notices")).await == 0).await;
    let mut events = api.list("/v1/events?tenant=_bullhook").await;
    events.retain(|event| event["type"] != "endpoint.exhausted" || event["payload"]["endpoint_id"] != endpoints[0]);
    assert_eq!(
        events.iter().map(|event| json!([event["type"], event["payload"]["endpoint_id"]])).collect::<Vec<_>>(),
        about_customer
    );
}

#[tokio::test]
async fn a_run_of_refused_payloads_does_not_hold_up_a_good_one() {
    let receiver = Receiver::with(|request| Reply::status(if request.json() == "good" { 200 } else { 400 }));
    let (_deployment, api) = serving().await;
    let endpoint = api.fast_endpoint(&receiver.url, json!({ "concurrency": 1 })).await;
    api.send_many(30, json!({})).await;
    api.delivery_in("completed", &api.send(json!({ "payload": "good" })).await).await;
    assert_eq!(receiver.received()[21].json(), "good", "the second probe");
    assert_eq!(api.read_endpoint(&endpoint).await["backlog"], 30);
}

#[tokio::test]
async fn an_old_failure_does_not_count_towards_disabling() {
    let deployment = Deployment::new().await.set("BULLHOOK_DISABLE_AFTER", "5s").set("BULLHOOK_BREAKER_FAILURES", 2);
    let (api, receiver) = (deployment.serve().await, Receiver::answering(500));
    api.endpoint(&receiver.url, json!({ "retry_schedule": ["5s", 0] })).await;
    let event = api.send(json!({})).await;
    receiver.got(3).await;
    receiver.now_answer(200);
    api.delivery_in("completed", &event).await;
}

#[tokio::test]
async fn what_a_former_url_answers_is_not_held_against_the_new_one() {
    let (former, new) = (Receiver::with(|_| Reply::status(410).after(millis(2000))), Receiver::ok());
    let (_deployment, api) = serving().await;
    let (endpoint, event) = (api.endpoint(&former.url, json!({})).await, api.send(json!({})).await);
    former.got(1).await;
    api.patch(&format!("/v1/endpoints/{endpoint}"), json!({ "url": new.url })).await.expect(200);
    api.delivery_in("completed", &event).await;
    assert_eq!((api.read_endpoint(&endpoint).await["status"].as_str(), new.count()), (Some("active"), 1));
}

#[tokio::test]
async fn a_delay_outlasts_disabling_and_replay() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::answering(410));
    let endpoint = api.endpoint(&receiver.url, json!({})).await;
    let delayed = api.send(json!({ "delay": "30d" })).await;
    api.send(json!({})).await;
    api.delivery_in("dead", &delayed).await;
    api.post(&format!("/v1/endpoints/{endpoint}/resume"), "").await.expect(200);
    assert_eq!(api.post("/v1/dead-letters/replay", json!({ "ids": [delayed] })).await.expect(200)["replayed"], 1);
    let delivery = api.delivery(&delayed).await;
    assert_eq!(delivery["waiting_for"], "delay");
    assert!(seconds_between(&now(), &delivery["next_attempt_at"]) > 29.0 * 86_400.0);
}

#[tokio::test]
async fn a_delay_outlasts_a_disabling_that_is_undone_before_a_worker_acts_on_it() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let (api, drain) = tokio::join!(deployment.function("enqueue"), deployment.function("drain"));
    let endpoint = api.fast_endpoint(&receiver.url, json!({})).await;
    let delayed = api.send(json!({ "delay": "1h" })).await;
    for status in ["disabled", "active"] {
        api.patch(&format!("/v1/endpoints/{endpoint}"), json!({ "status": status })).await.expect(200);
    }
    drain.invoke("{}").await;
    assert_eq!((receiver.count(), &api.delivery(&delayed).await["waiting_for"]), (0, &json!("delay")));
}

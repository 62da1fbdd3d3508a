//! Events: repeats, batches, lists, and how long they are kept.

use futures::future::join_all;
use reqwest::Method;
use rig::{Answer, Deployment, Receiver, Reply, until};
use serde_json::{Value, json};

use crate::{column, now, serving, text};

#[tokio::test]
async fn concurrent_repeats_through_two_processes_are_sent_once() {
    let ((deployment, api), receiver) = (serving().await, Receiver::ok());
    let other = deployment.function("enqueue").await;
    let endpoint = api.fast_endpoint(&receiver.url, json!({})).await;
    let event = json!({ "type": "a", "payload": 1, "idempotency_key": "order 7" });
    let ids = join_all([&api, &other].into_iter().cycle().take(40).map(|api| api.send(event.clone()))).await;
    assert!(ids.iter().all(|id| *id == ids[0]));
    api.emptied(&endpoint).await;

    let by_header = api
        .request(Method::POST, "/v1/events")
        .header("idempotency-key", "order 7")
        .body(r#"{"payload":1, "type":"a"}"#);
    assert_eq!(Answer::to(by_header).await.expect(202)["id"], ids[0]);
    for (field, value) in [("payload", json!(2)), ("type", json!("b")), ("delay", json!(5))] {
        let mut different = event.clone();
        different[field] = value;
        api.post("/v1/events", different).await.expect_problem(409, "idempotency_key");
    }
    api.emptied(&endpoint).await;
    assert_eq!(receiver.count(), 1);
    assert_ne!(api.send(json!({ "tenant": "other", "idempotency_key": "order 7" })).await, ids[0]);
}

#[tokio::test]
async fn a_batch_is_stored_whole_or_not_at_all() {
    let (_deployment, api) = serving().await;
    let keyed = |key: &str, payload: u8| json!({ "type": "a", "payload": payload, "idempotency_key": key });
    let post = |events: Value| api.post("/v1/events/batch", json!({ "events": events }));
    let stored = post(json!([keyed("x", 1), keyed("y", 2), keyed("x", 1)])).await.expect(202);
    assert!(stored["ids"][0] == stored["ids"][2] && stored["ids"][0] != stored["ids"][1]);

    post(json!([keyed("new", 1), keyed("y", 3)])).await.expect_problem(409, text(&stored["ids"][1]));
    post(json!([keyed("new", 1), keyed("new", 2)])).await.expect(409);
    post(json!([keyed("new", 1), { "type": "a b", "payload": 1 }])).await.expect_problem(422, "events[1].type");
    post(json!([keyed("new", 1), { "type": "a", "payload": "x".repeat(256 * 1024) }]))
        .await
        .expect_problem(413, "events[1].payload");
    post(json!(vec![keyed("new", 1); 1001])).await.expect_problem(422, "events: a batch may have at most 1000");
    assert_eq!(api.list("/v1/events?").await.len(), 2);
}

#[tokio::test]
async fn lists_filter_and_page_newest_first() {
    let (_deployment, api) = serving().await;
    let receiver = Receiver::with(|request| Reply::status(if request.path == "/bad" { 500 } else { 200 }));
    let good = api.fast_endpoint(&receiver.at("good"), json!({})).await;
    let bad = api.fast_endpoint(&receiver.at("bad"), json!({ "event_types": ["rare"], "retry_schedule": [] })).await;
    let rare = api.send(json!({ "type": "rare" })).await;
    let between = now();
    let mut many = api.send_many(2500, json!({})).await;
    let foreign = api.send(json!({ "tenant": "a:b {c}", "idempotency_key": "k" })).await;
    tokio::join!(api.emptied(&good), api.emptied(&bad));

    let ids = async |query: &str| column(&api.list(&format!("/v1/events?{query}")).await.into(), "id");
    many.reverse();
    assert_eq!(ids(&format!("tenant=default&since={}&limit=700", text(&between))).await, json!(many));
    for query in ["type=rare", "state=dead", &format!("endpoint_id={bad}"), &format!("until={}", text(&between))] {
        assert_eq!(ids(query).await, json!([rare]), "{query}");
    }
    for query in ["tenant=a:b%20{c}", "idempotency_key=k", "idempotency_key=k&tenant=a:b+{c}"] {
        assert_eq!(ids(query).await, json!([foreign]), "{query}");
    }
    for query in
        [&format!("endpoint_id={good}&state=dead"), "idempotency_key=k&tenant=default", "idempotency_key=k&type=rare"]
    {
        assert_eq!(ids(query).await, json!([]), "{query}");
    }
}

#[tokio::test]
async fn history_expires_but_pending_work_dead_letters_and_keys_do_not() {
    let deployment = Deployment::new().await.set("BULLHOOK_RETENTION", "1s");
    let (api, receiver) =
        (deployment.serve().await, Receiver::with(|request| Reply::status(request.json().as_u64().unwrap() as u16)));
    let endpoint = api.endpoint(&receiver.url, json!({ "retry_schedule": [] })).await;
    let (dead, pending) = (api.send(json!({ "payload": 500 })).await, api.send(json!({ "delay": "1h" })).await);
    let keyed = json!({ "payload": 200, "idempotency_key": "k" });
    let finished = api.send(keyed.clone()).await;
    until("history to expire", async || api.get(&format!("/v1/events/{finished}")).await.status == 404).await;

    assert_eq!(api.send(keyed).await, finished);
    assert_eq!(column(&api.list("/v1/events?").await.into(), "id"), json!([pending, dead]));
    assert_eq!((api.read_endpoint(&endpoint).await["backlog"].as_u64(), receiver.count()), (Some(1), 2));
}

#[tokio::test]
async fn past_the_history_limit_the_largest_tenant_loses_its_oldest() {
    let deployment = Deployment::new().await.set("BULLHOOK_HISTORY_LIMIT", 10);
    let (api, drain) = tokio::join!(deployment.function("enqueue"), deployment.function("drain"));
    api.send_many(3, json!({ "tenant": "small" })).await;
    api.send_many(30, json!({ "tenant": "large" })).await;
    drain.invoke("{}").await;
    assert_eq!(column(&api.list("/v1/events?").await.into(), "payload"), json!([29, 28, 27, 26, 25, 24, 23, 2, 1, 0]));
}

#[tokio::test]
async fn a_search_by_key_across_tenants_is_paged() {
    let (_deployment, api) = serving().await;
    let mut ids = Vec::new();
    for tenant in 0..10 {
        ids.insert(0, api.send(json!({ "tenant": tenant.to_string(), "idempotency_key": "k" })).await);
    }
    assert_eq!(
        column(&api.get("/v1/events?idempotency_key=k&limit=1").await.expect(200)["data"], "id"),
        json!(ids[..1])
    );
    assert_eq!(column(&api.list("/v1/events?idempotency_key=k").await.into(), "id"), json!(ids));
}

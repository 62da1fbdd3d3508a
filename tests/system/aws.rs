//! The functions under Lambda's emulator, woken by moto's SQS.

use std::sync::Arc;

use rig::{Deployment, Lambda, Moto, Receiver, Redis, Reply, Signal, sample_event, until};
use serde_json::json;

use crate::{templates, text};

/// Every SQS call that a function made is one that both templates allow it.
fn assert_permitted(name: &str, instances: &[&Arc<Lambda>]) {
    for (action, url) in instances.iter().flat_map(|instance| instance.calls.lock().clone()) {
        let queue = if url.ends_with("dead") { "dead" } else { "queue" };
        for (template, allowed) in templates::sqs_grants(name, queue) {
            assert!(allowed.contains(&action), "{template} does not let {name} call {action} on the {queue}");
        }
    }
}

#[tokio::test]
async fn events_retries_and_replays_are_woken_by_sqs_alone() {
    let Some(moto) = Moto::start().await else { return };
    let deployment = Deployment::new().await;
    let (settings, receiver) = (moto.as_broker_of(&deployment), Receiver::answering(500));
    let start = |name| Lambda::start(name, &settings, &moto, 120);
    let (enqueue, deliver, replay) = tokio::join!(start("enqueue"), start("deliver"), start("replay"));
    let (_trigger, messages) = moto.trigger(vec![deliver.clone()]);
    let endpoint = json!({ "url": receiver.url, "retry_schedule": ["6s"], "rate_limit": 1000 });
    let endpoint = format!("/v1/endpoints/{}", text(&enqueue.http("POST", "/v1/endpoints", endpoint, 201).await["id"]));
    let event = json!({ "type": "a", "payload": 1 });
    let is_quiet = async || moto.depth(&moto.queue).await == 0;

    enqueue.http("POST", "/v1/events", &event, 202).await;
    receiver.got(2).await;
    until("the shift to end", is_quiet).await;
    assert!(messages.lock().len() >= 2, "the retry had a timer, not a shift that waited");

    receiver.now_answer(200);
    assert_eq!(replay.invoke(sample_event("replay-all.json")).await["replayed"], 1);
    assert_eq!(replay.invoke("{}").await["errorType"], "Bullhook422");
    receiver.got(3).await;
    until("the shift to end", is_quiet).await;

    let before = messages.lock().len();
    for _ in 0..500 {
        enqueue.http("POST", "/v1/events", &event, 202).await;
    }
    receiver.got(503).await;
    until("the shift to end", is_quiet).await;
    assert!(messages.lock().len() - before <= 10);

    enqueue.http("POST", &format!("{endpoint}/pause"), "", 200).await;
    let before = messages.lock().len();
    enqueue.http("POST", "/v1/events", &event, 202).await;
    assert!(is_quiet().await && messages.lock().len() == before, "a paused endpoint wakes nothing");
    enqueue.http("POST", &format!("{endpoint}/resume"), "", 200).await;
    receiver.got(504).await;

    for (name, instance) in [("enqueue", &enqueue), ("deliver", &deliver), ("replay", &replay)] {
        assert!(!instance.calls.lock().is_empty());
        assert_permitted(name, &[instance]);
    }
}

#[tokio::test]
async fn real_github_payloads_go_through_all_four_functions_byte_for_byte_and_signed() {
    let (Some(moto), Some(payloads)) = (Moto::start().await, rig::github_payloads()) else { return };
    let (deployment, receiver) =
        (Deployment::new().await.set("BULLHOOK_BREAKER_FAILURES", 1000), Receiver::answering(500));
    let settings = moto.as_broker_of(&deployment);
    let start = |name| Lambda::start(name, &settings, &moto, 120);
    let (enqueue, deliver, drain, replay) =
        tokio::join!(start("enqueue"), start("deliver"), start("drain"), start("replay"));
    let endpoint = json!({ "url": receiver.url, "retry_schedule": [], "rate_limit": 1000 });
    let endpoint = enqueue.http("POST", "/v1/endpoints", endpoint, 201).await;
    let mut sent = std::collections::HashMap::new();
    for (name, payload) in &payloads {
        let event = format!(r#"{{"type":"github.{name}","payload":{payload}}}"#);
        sent.insert(text(&enqueue.http("POST", "/v1/events", event, 202).await["id"]).to_owned(), payload.get());
    }
    assert_eq!(drain.invoke(sample_event("drain-schedule.json")).await["jobs"], payloads.len());

    receiver.now_answer(200);
    let _trigger = moto.trigger(vec![deliver]);
    assert_eq!(replay.invoke(sample_event("replay-all.json")).await["replayed"], payloads.len());
    for request in &receiver.got(2 * payloads.len()).await[payloads.len()..] {
        assert!(
            request.body == sent.remove(request.id()).expect("each arrives once")
                && request.is_signed_by(&endpoint["secret"])
        );
    }
}

#[tokio::test]
async fn requests_wait_on_sqs_through_a_redis_outage() {
    let Some(moto) = Moto::start().await else { return };
    let mut deployment = Deployment::on(Redis::with("appendonly yes\nappendfsync always").await);
    let (settings, receiver) = (moto.as_broker_of(&deployment), Receiver::ok());
    let start = |name| Lambda::start(name, &settings, &moto, 120);
    let (enqueue, deliver, replay) = tokio::join!(start("enqueue"), start("deliver"), start("replay"));
    let (_trigger, messages) = moto.trigger(vec![deliver.clone()]);
    enqueue.http("POST", "/v1/endpoints", json!({ "url": receiver.url, "rate_limit": 1000 }), 201).await;
    let keyed = |payload| json!({ "type": "a", "payload": payload, "idempotency_key": "k" });
    enqueue.http("POST", "/v1/events", keyed("first"), 202).await;
    receiver.got(1).await;

    deployment.redis.process.kill();
    let random = |length| (0..length).map(|_| rand::random_range('a'..='z')).collect::<String>();
    let mut events: Vec<_> = (0..15).map(|_| json!({ "type": "a", "payload": random(256_000) })).collect();
    events.extend([json!({ "type": "a", "payload": "private" }), keyed("a conflict")]);
    enqueue.http("POST", "/v1/events/batch", json!({ "events": events }), 202).await;
    let job = enqueue.http("POST", "/v1/jobs", json!({ "processor": "log" }), 202).await;
    until("deliver to try and fail", async || {
        deliver.calls.lock().iter().any(|(action, _)| action == "sqs:ChangeMessageVisibility")
    })
    .await;
    assert!(messages.lock().iter().all(|body| !body.contains("private") && body.len() < 1024 * 1024));

    deployment.redis.restart().await;
    let arrived: std::collections::HashSet<_> =
        receiver.got(17).await.iter().map(|request| request.json().to_string()).collect();
    assert!(events[..16].iter().all(|event| arrived.contains(&event["payload"].to_string())));
    until("the job", async || {
        let listed = &enqueue.http("GET", "/v1/jobs", "", 200).await["data"][0];
        listed["id"] == job["id"] && listed["state"] == "completed"
    })
    .await;
    until("the conflict", async || moto.depth(&moto.dead_queue).await == 1).await;

    // A message under a key that deliver lacks is dead too, until the replay function has that key.
    let unknown_key = "a-key-that-deliver-does-not-have-0123";
    let stranger = settings.with("BULLHOOK_ENCRYPTION_KEY", unknown_key).function("enqueue").await;
    let stranded = stranger.send(json!({})).await;
    until("it to be dead", async || moto.depth(&moto.dead_queue).await == 2).await;
    assert_eq!(enqueue.http("POST", "/v1/rekey", "", 200).await["old_keys_can_go"], false);
    assert_eq!(
        replay.invoke(sample_event("replay-broker.json")).await,
        json!({ "matched": 2, "replayed": 0, "next_cursor": null })
    );
    let both_keys = settings.with("BULLHOOK_ENCRYPTION_KEY", format!("{},{unknown_key}", rig::ENCRYPTION_KEY));
    let mended = Lambda::start("replay", &both_keys, &moto, 120).await;
    assert_eq!(mended.invoke(sample_event("replay-broker.json")).await["replayed"], 1);
    assert_eq!(moto.depth(&moto.dead_queue).await, 1);
    assert_eq!(both_keys.function("enqueue").await.event(&stranded).await["payload"], 0);

    assert_permitted("enqueue", &[&enqueue]);
    assert_permitted("deliver", &[&deliver]);
    assert_permitted("replay", &[&replay, &mended]);
}

#[tokio::test]
async fn every_sample_trigger_works_with_keys_from_secrets_manager() {
    let Some(moto) = Moto::start().await else { return };
    let (deployment, receiver) = (
        Deployment::new().await,
        Receiver::with(|request| Reply::status(if request.json()["via"] == "sqs" { 500 } else { 200 })),
    );
    let mut settings = deployment.settings.clone();
    for (name, value) in [
        ("BULLHOOK_API_KEY", rig::API_KEY),
        ("BULLHOOK_ENCRYPTION_KEY", rig::ENCRYPTION_KEY),
        ("REDIS_URL", &deployment.redis.url()),
    ] {
        let secret = moto
            .client
            .call("secretsmanager", "secretsmanager.CreateSecret", json!({ "Name": name, "SecretString": value }))
            .await;
        settings = settings.with(name, "").with(&format!("{name}_SECRET"), text(&secret["ARN"]));
    }
    let start = |name| Lambda::start(name, &settings, &moto, 120);
    let (enqueue, deliver, drain) = tokio::join!(start("enqueue"), start("deliver"), start("drain"));
    enqueue.http("POST", "/v1/endpoints", json!({ "url": receiver.url }), 201).await;

    for name in
        ["enqueue-http-api.json", "enqueue-http-api-stage.json", "enqueue-function-url.json", "enqueue-rest-api.json"]
    {
        assert_eq!(enqueue.invoke(sample_event(name)).await["statusCode"], 202, "{name}");
    }
    assert_eq!(drain.invoke(sample_event("drain-schedule.json")).await["jobs"], 4);
    // The second time is a redelivery. The receiver's failure fails no message.
    for _ in 0..2 {
        assert_eq!(
            deliver.invoke(sample_event("deliver-sqs.json")).await,
            json!({ "batchItemFailures": [{ "itemIdentifier": "unreadable" }] })
        );
    }
    let ways: Vec<_> = receiver.received().iter().map(|request| request.json()["via"].clone()).collect();
    assert_eq!(ways, ["http-api", "http-api-stage", "function-url", "rest-api", "sqs"]);
    assert_eq!(deliver.process.output().matches("from SQS").count(), 1);

    // Frozen, while Redis hangs up on it.
    let function = drain.process.logs().into_iter().find(|line| line["message"] == "metrics").unwrap();
    templates::assert_alerts_use(&function);
    drain.process.signal_all(Signal::SIGSTOP);
    deployment.redis.query::<()>(("CLIENT", "KILL", "TYPE", "normal")).await;
    drain.process.signal_all(Signal::SIGCONT);
    enqueue.invoke(sample_event("enqueue-http-api.json")).await;
    assert_eq!(drain.invoke("null").await["jobs"], 1);
}

#[tokio::test]
async fn a_shift_ends_before_lambdas_deadline_and_its_successor_goes_on() {
    let Some(moto) = Moto::start().await else { return };
    let deployment = Deployment::new().await;
    let (settings, receiver) =
        (moto.as_broker_of(&deployment), Receiver::with(|_| Reply::status(200).after(rig::millis(500))));
    let (api, deliver) = tokio::join!(settings.function("enqueue"), Lambda::start("deliver", &settings, &moto, 5));
    let endpoint = api.endpoint(&receiver.url, json!({ "timeout": "2s" })).await;
    api.send_many(60, json!({})).await;
    let (_trigger, messages) = moto.trigger(vec![deliver.clone()]);
    api.emptied(&endpoint).await;
    assert!(messages.lock().len() >= 3 && !deliver.process.output().contains("timed out"));
    assert_eq!(receiver.received().iter().map(|request| request.attempt()).collect::<Vec<_>>(), [1; 60]);
}

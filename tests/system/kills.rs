//! Real processes, killed after each word that they say to Redis about an event.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use futures::future::join_all;
use nix::{sys::signal::kill, unistd::Pid};
use reqwest::Method;
use rig::{Action, Answer, Deployment, Proxy, Receiver, Reply, Service, Settings, Signal, millis, until};
use serde_json::json;

/// Kills `victim` in place of passing on the `step`th message, in either direction, that names an event.
fn kill_at(step: usize, proxy: &Proxy, victim: &Service) -> Arc<AtomicBool> {
    let (victim, has_struck, mut seen) =
        (Pid::from_raw(victim.process.id() as i32), Arc::new(AtomicBool::new(false)), 0);
    let struck = has_struck.clone();
    proxy.now_with(move |bytes, _| {
        seen += usize::from(bytes.windows(4).any(|window| window == b"evt_"));
        if seen < step {
            return Action::Pass;
        }
        if !struck.swap(true, SeqCst) {
            kill(victim, Signal::SIGKILL).unwrap();
        }
        Action::Cut
    });
    has_struck
}

async fn assert_settled(deployment: &Deployment, namespace: &str) {
    let is_settled = async || crate::pending_keys(&deployment.redis, namespace).await.is_empty();
    until(&format!("{namespace} to settle"), is_settled).await;
}

fn in_namespace(deployment: &Deployment, namespace: &str) -> (Settings, Proxy, Settings) {
    let (direct, proxy) = (deployment.with("BULLHOOK_NAMESPACE", namespace), Proxy::to(deployment.redis.port));
    let proxied = direct.with("REDIS_URL", proxy.redis_url());
    (direct, proxy, proxied)
}

#[tokio::test]
async fn a_worker_killed_at_any_step_strands_nothing_and_breaks_no_limit() {
    let deployment = Deployment::new().await;
    let try_step = async |step: usize| {
        let namespace = format!("step{step}");
        let (direct, proxy, proxied) = in_namespace(&deployment, &namespace);
        let receiver = Receiver::with(|request| Reply::status(if request.attempt() == 1 { 500 } else { 200 }));
        let (api, victim) = tokio::join!(direct.function("enqueue"), proxied.worker());
        let endpoint = api.endpoint(&receiver.url, json!({ "concurrency": 1, "retry_schedule": [50] })).await;
        let has_struck = kill_at(step, &proxy, &victim);
        let ids = api.send_many(3, json!({})).await;
        until("the kill", async || has_struck.load(SeqCst)).await;

        let _successor = direct.worker().await;
        api.emptied(&endpoint).await;
        for id in &ids {
            assert_eq!(crate::column(&api.delivery(id).await["attempts"], "status"), json!([500, 200]), "step {step}");
        }
        assert!(receiver.count() <= 7, "step {step} sent more again than was in flight");
        assert!(rig::busiest(millis(800), &receiver.received()) <= 10);
        assert_settled(&deployment, &namespace).await;
    };
    // Far enough to cover a fetch, a taking, a failure, a retry and a success.
    join_all((1..=12).map(try_step)).await;
}

#[tokio::test]
async fn a_producer_killed_at_any_step_loses_nothing_that_was_stored() {
    let deployment = Deployment::new().await;
    let try_step = async |step: usize| {
        let namespace = format!("step{step}");
        let (direct, proxy, proxied) = in_namespace(&deployment, &namespace);
        let (api, victim, receiver) = (direct.serve().await, proxied.function("enqueue").await, Receiver::ok());
        let endpoint = api.endpoint(&receiver.url, json!({})).await;
        let events: Vec<_> =
            (0..4).map(|key| json!({ "type": "a", "payload": key, "idempotency_key": key.to_string() })).collect();
        let batch = json!({ "events": events });
        let has_struck = kill_at(step, &proxy, &victim);
        let _ = Answer::try_to(victim.request(Method::POST, "/v1/events/batch").json(&batch)).await;

        // What a producer does when it gets no answer.
        api.post("/v1/events/batch", &batch).await.expect(202);
        api.emptied(&endpoint).await;
        assert_eq!(receiver.count(), 4, "step {step}");
        assert_settled(&deployment, &namespace).await;
        has_struck.load(SeqCst)
    };
    assert_eq!(join_all((1..=6).map(try_step)).await[..3], [true; 3]);
}

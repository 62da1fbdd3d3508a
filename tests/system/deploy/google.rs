//! Google's module, planned with a mocked provider. The services then run with the plan's settings, topics,
//! subscriptions and grants, on the Pub/Sub emulator and the rig's Cloud Tasks.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use axum::http::{StatusCode, Uri};
use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use rig::{Api, Broker, Issuer, Receiver, Redis, Settings, sample_event, until};
use serde_json::{Value, json};

use super::{checkout, run, shell};
use crate::{google::pubsub_emulator, text};

const PROJECT: &str = "my-project";

/// Each planned resource's values, by address.
async fn plan(name: &str) -> BTreeMap<String, Value> {
    let folder = checkout().await;
    let script = "cd infra/gcp && terraform init >/dev/null && terraform test -verbose -json";
    let output = run(&mut shell(folder.path(), None, script)).await.unwrap();
    let line = output.lines().find(|line| line.contains(r#""type":"test_plan""#) && line.contains(name)).unwrap();
    let changes = line.parse::<Value>().unwrap()["test_plan"]["resource_changes"].take();
    let changes = changes.as_array().unwrap().iter();
    changes.map(|change| (text(&change["address"]).into(), change["change"]["after"].clone())).collect()
}

/// Passes each POST on to an API, and notes its path. Gives its own address.
async fn relay(target: Api, paths: Arc<Mutex<BTreeSet<String>>>) -> String {
    let pass = async move |uri: Uri, body: String| {
        paths.lock().insert(uri.path().into());
        let answer = target.post(uri.path(), body).await;
        (StatusCode::from_u16(answer.status).unwrap(), answer.text)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(pass)).into_future());
    address
}

#[tokio::test]
#[ignore = "make deploys"]
async fn an_event_and_a_replay_go_through_what_the_module_plans() {
    let Some((_emulator, pubsub)) = pubsub_emulator(PROJECT).await else { return };
    let plan = plan("a_public_redis_needs_no_network").await;
    let planned = |address: &str| plan.get(address).unwrap_or_else(|| panic!("{address} is not planned"));
    let (redis, receiver) = (Redis::with("appendonly yes\nmaxmemory 1gb").await, Receiver::answering(500));
    let (google, tasks, emulator) = (Issuer::start(), Broker::start(), pubsub.url.split("/v1").next().unwrap());

    let mut services = BTreeMap::new();
    for name in ["enqueue", "drain", "deliver", "replay"] {
        let container =
            &planned(&format!("google_cloud_run_v2_service.this[\"{name}\"]"))["template"][0]["containers"][0];
        let variables = container["env"].as_array().unwrap().iter().map(|variable| {
            let value = match variable["value_source"][0]["secret_key_ref"][0]["secret"].as_str() {
                None => text(&variable["value"]).into(),
                Some("bullhook-redis") => redis.url(),
                Some("bullhook-api-key") => rig::API_KEY.into(),
                Some(secret) => format!("{secret:-<40}"),
            };
            (text(&variable["name"]).to_owned(), value)
        });
        let calls = Arc::<Mutex<BTreeSet<String>>>::default();
        let to = |url: &str| relay(Api::at(url.into()).with_key(""), calls.clone());
        let settings = Settings::only(variables.collect())
            .with("K_SERVICE", name)
            .with("PORT", 0)
            .with("BULLHOOK_BIND", "127.0.0.1")
            .with("BULLHOOK_ALLOW_NETWORKS", "127.0.0.1/32")
            .with("BULLHOOK_INVOKER_ISSUER", &google.url)
            .with("PUBSUB_EMULATOR_HOST", to(emulator).await)
            .with("CLOUD_TASKS_EMULATOR_HOST", to(&tasks.server.url).await);
        services.insert(
            name,
            (settings.function(text(&container["command"][0]).trim_start_matches("/bullhook-")).await, calls),
        );
    }
    // The emulators sign nothing, so each caller is given the token that the plan has Google make for it.
    let as_caller = |name: &str, token: &Value, account: &str| {
        let claims = json!({ "aud": token["audience"], "email": token[account], "email_verified": true });
        services[name].0.with_key(&google.token(claims))
    };
    for topic in ["main", "dead"] {
        let name = text(&planned(&format!("google_pubsub_topic.{topic}"))["name"]);
        pubsub.put(&format!("/topics/{name}"), "{}").await.expect(200);
    }
    for (_, subscription) in plan.iter().filter(|(address, _)| address.starts_with("google_pubsub_subscription.")) {
        let mut request = json!({ "topic": subscription["topic"], "filter": subscription["filter"], "ackDeadlineSeconds": subscription["ack_deadline_seconds"] });
        if let Some(push) = subscription["push_config"].get(0) {
            let deliver = as_caller("deliver", &push["oidc_token"][0], "service_account_email");
            // A task carries the same token, as another test checks against Google's own description.
            tasks.push_to(&[&deliver]);
            request["pushConfig"] =
                json!({ "pushEndpoint": format!("http://{}/", relay(deliver, Arc::default()).await) });
        }
        pubsub.put(&format!("/subscriptions/{}", text(&subscription["name"])), request).await.expect(200);
    }

    let (api, replay) = (&services["enqueue"].0, &services["replay"].0);
    let tick = &planned("google_cloud_scheduler_job.drain")["http_target"][0]["oidc_token"][0];
    as_caller("drain", tick, "service_account_email").post("/", "").await.expect(200);
    let checks = api.post("/v1/doctor", "").await.expect(200);
    assert!(checks.as_array().unwrap().iter().all(|check| check["grade"] == "ok"), "{checks}");

    api.endpoint(&receiver.url, json!({ "retry_schedule": ["4s"] })).await;
    let event = api.send(json!({})).await;
    api.delivery_in("dead", &event).await;
    receiver.now_answer(200);
    assert_eq!(replay.invoke(sample_event("replay-all.json")).await["replayed"], 1);
    api.delivery_in("completed", &event).await;

    let unreadable = json!({ "messages": [{ "data": STANDARD.encode("not a request") }] });
    pubsub.post("/topics/bullhook:publish", unreadable).await.expect(200);
    // The emulator ignores filters, so both subscriptions push it.
    until("a redrive", async || replay.invoke(sample_event("replay-broker.json")).await["matched"] != 0).await;

    for (name, (_, calls)) in &services {
        let member = &planned(&format!("google_service_account.function[\"{name}\"]"))["member"];
        let is_granted = |role: &str, field: &str, resource: &str| {
            plan.values().any(|grant| grant["member"] == *member && grant["role"] == role && grant[field] == resource)
        };
        for path in calls.lock().iter() {
            let is_permitted = match path[4..].split_once(':') {
                Some((topic, "publish")) => is_granted("roles/pubsub.publisher", "topic", topic),
                Some((subscription, _)) => is_granted("roles/pubsub.subscriber", "subscription", subscription),
                None => {
                    let queue = text(&planned("google_cloud_tasks_queue.timers")["name"]);
                    let invoker = text(&planned("google_service_account.invoker")["name"]);
                    is_granted("roles/cloudtasks.enqueuer", "name", queue)
                        && is_granted("roles/iam.serviceAccountUser", "service_account_id", invoker)
                }
            };
            assert!(is_permitted, "{name} may not call {path}");
        }
        assert!(*name == "drain" || calls.lock().len() >= 2, "{name}");
    }
}

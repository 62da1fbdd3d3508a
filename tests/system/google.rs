//! The functions as Cloud Run has them: over HTTP, pushed to by Pub/Sub and Cloud Tasks.

use base64::{Engine, engine::general_purpose::STANDARD};
use rig::{
    Api, Broker, Deployment, Issuer, Process, Receiver, Redis, Reply, free_port, optional_tool, sample_event, until,
};
use serde_json::{Value, json};

use crate::text;

const ACCOUNT: &str = "invoker@test.iam.gserviceaccount.com";

pub async fn pubsub_emulator(project: &str) -> Option<(Process, Api)> {
    let installed = Process::run(Process::command("sh").args(["-c", "dpkg -L google-cloud-cli-pubsub-emulator"]))
        .await
        .unwrap_or_default();
    let Some(launcher) = installed.lines().find(|path| path.ends_with("/cloud-pubsub-emulator")) else {
        rig::skip("Google's Pub/Sub emulator is not installed");
        return None;
    };
    let port = free_port();
    let mut process = Process::spawn(Process::command(launcher).args(["--host=127.0.0.1", &format!("--port={port}")]));
    process.printed("Server started").await;
    Some((process, Api::at(format!("http://127.0.0.1:{port}/v1/projects/{project}")).with_key("")))
}

#[tokio::test]
async fn pubsub_wakes_shifts_holds_requests_through_an_outage_and_keeps_dead_ones() {
    let Some((_emulator, pubsub)) = pubsub_emulator("test").await else { return };
    let mut deployment = Deployment::on(Redis::with("appendonly yes\nappendfsync always").await)
        .set("PUBSUB_EMULATOR_HOST", pubsub.url.split('/').nth(2).unwrap())
        .set("BULLHOOK_PUBSUB_TOPIC", "projects/test/topics/main")
        .set("BULLHOOK_PUBSUB_DEAD_TOPIC", "projects/test/topics/dead")
        .set("BULLHOOK_PUBSUB_DEAD_SUBSCRIPTION", "projects/test/subscriptions/dead");
    let (api, deliver, receiver) =
        (deployment.function("enqueue").await, deployment.function("deliver").await, Receiver::ok());
    // The emulator sends no token, so a relay adds the API key.
    let target = deliver.api.clone();
    let push = async move |body: String| axum::http::StatusCode::from_u16(target.post("/", body).await.status).unwrap();
    let relay = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let push_config = json!({ "pushEndpoint": format!("http://{}/", relay.local_addr().unwrap()) });
    tokio::spawn(axum::serve(relay, axum::Router::new().fallback(push)).into_future());
    for (name, push_config) in [("main", push_config), ("dead", json!({}))] {
        pubsub.put(&format!("/topics/{name}"), "{}").await.expect(200);
        let subscription = json!({ "topic": format!("projects/test/topics/{name}"), "pushConfig": push_config, "ackDeadlineSeconds": 120 });
        pubsub.put(&format!("/subscriptions/{name}"), subscription).await.expect(200);
    }
    let endpoint = api.endpoint(&receiver.url, json!({})).await;
    api.delivery_in("completed", &api.send(json!({})).await).await;

    deployment.redis.process.kill();
    let held = api.send(json!({})).await;
    until("a refusal", async || deliver.process.output().contains("broker message not stored")).await;
    deployment.redis.restart().await;
    assert_eq!(receiver.got(2).await[1].id(), held);

    let publish = async |message: Value| {
        pubsub
            .post("/topics/main:publish", json!({ "messages": [{ "data": STANDARD.encode(message.to_string()) }] }))
            .await
            .expect(200)
    };
    publish(json!({ "event": { "type": "a", "payload": "direct" } })).await;
    assert_eq!(receiver.got(3).await[2].json(), "direct");
    publish(json!({ "job": { "processor": "not-deployed-yet" } })).await;
    let replay = deployment
        .with("BULLHOOK_HTTP_PROCESSORS", format!("not-deployed-yet={}", receiver.url))
        .function("replay")
        .await;
    until("a redrive", async || replay.invoke(sample_event("replay-broker.json")).await["replayed"] == 1).await;
    api.emptied(&endpoint).await;
}

/// Every field is one that the discovery document gives this schema, with its type and one of its values.
fn assert_fits(value: &Value, schema: &Value, schemas: &Value) {
    let schema = schema["$ref"].as_str().map_or(schema, |name| &schemas[name]);
    match text(&schema["type"]) {
        "object" => {
            for (name, field) in value.as_object().unwrap() {
                let known = [&schema["properties"][name], &schema["additionalProperties"]]
                    .into_iter()
                    .find(|known| known.is_object());
                assert_fits(field, known.unwrap_or_else(|| panic!("Cloud Tasks has no field {name}")), schemas);
            }
        }
        kind => assert!(
            kind == "string"
                && value.is_string()
                && schema["enum"].as_array().is_none_or(|values| values.contains(value)),
            "{value}"
        ),
    }
}

#[tokio::test]
async fn a_retry_is_timed_by_a_cloud_task_as_googles_discovery_document_describes_one() {
    let Some(document) = optional_tool(".tools/cloudtasks.v2.json") else { return };
    let document: Value = std::fs::read_to_string(document).unwrap().parse().unwrap();
    let (deployment, broker) = (Deployment::new().await, Broker::start());
    let settings = broker.as_broker_of(&deployment);
    let (api, deliver) = tokio::join!(settings.function("enqueue"), settings.function("deliver"));
    broker.push_to(&[&deliver]);
    let receiver = Receiver::with(|request| Reply::status(if request.attempt() == 1 { 500 } else { 200 }));
    api.endpoint(&receiver.url, json!({ "retry_schedule": ["6s"] })).await;
    api.delivery_in("completed", &api.send(json!({})).await).await;

    let create = &document["resources"]["projects"]["resources"]["locations"]["resources"]["queues"]["resources"]["tasks"]
        ["methods"]["create"];
    let task = broker.server.received().into_iter().find(|request| request.path.ends_with("/tasks")).unwrap();
    assert_eq!(
        task.path[1..],
        text(&create["path"]).replace("{+parent}", "projects/test/locations/here/queues/timers")
    );
    assert_fits(&task.json(), &create["request"], &document["schemas"]);
    assert_eq!(
        task.json()["task"]["httpRequest"]["oidcToken"],
        json!({ "serviceAccountEmail": ACCOUNT, "audience": "https://deliver.example.com" })
    );
}

#[tokio::test]
async fn a_private_function_checks_a_tokens_issuer_audience_and_account_and_logs_for_cloud_logging() {
    let (google, receiver) = (Issuer::start(), Receiver::answering(500));
    let deployment = Deployment::new()
        .await
        .set("K_SERVICE", "deliver")
        .set("GOOGLE_CLOUD_PROJECT", "test")
        .set("BULLHOOK_BIND", "127.0.0.1");
    let deployment = deployment
        .set("BULLHOOK_INVOKERS", ACCOUNT)
        .set("BULLHOOK_INVOKER_ISSUER", &google.url)
        .set("BULLHOOK_INVOKER_AUDIENCE", "app");
    let (api, deliver, drain) =
        tokio::join!(deployment.function("enqueue"), deployment.function("deliver"), deployment.function("drain"));
    api.endpoint(&receiver.url, json!({})).await;
    let traced = api
        .request(reqwest::Method::POST, "/v1/events")
        .header("traceparent", format!("00-{}-{}-01", "a".repeat(32), "b".repeat(16)));
    rig::Answer::to(traced.body(r#"{"type":"a","payload":1}"#)).await.expect(202);

    for (field, value, status) in [
        ("iss", json!("https://elsewhere.example.com"), 401),
        ("aud", json!("another service"), 401),
        ("email", json!("stranger@test.iam.gserviceaccount.com"), 403),
        ("email_verified", json!(false), 403),
        ("sub", json!("1"), 204),
        ("sub", json!("a redelivery"), 204),
    ] {
        let mut claims = json!({ "email": ACCOUNT, "email_verified": true });
        claims[field] = value;
        deliver.with_key(&google.token(claims)).post("/", sample_event("deliver-pubsub.json")).await.expect(status);
    }
    assert_eq!(receiver.count(), 2);
    let failed = deliver.process.logs().into_iter().find(|line| line["message"] == "job failed").unwrap();
    assert_eq!(
        (text(&failed["severity"]), text(&failed["logging.googleapis.com/trace"])),
        ("WARNING", &*format!("projects/test/traces/{}", "a".repeat(32)))
    );
    drain.invoke("").await;
    crate::templates::assert_alerts_use(
        &drain.process.logs().into_iter().find(|line| line["message"] == "metrics").unwrap(),
    );
}

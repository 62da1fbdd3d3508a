//! Metrics, the stream, the OpenAPI document, and the receivers that the docs show.

use reqwest::Method;
use rig::{Deployment, Lambda, Moto, Process, Receiver, Reply, binary, free_port, optional_tool, until, workspace};
use serde_json::{Value, json};

use crate::{AWKWARD, interop::node, jobs::add, serving, templates, text};

/// Reads server-sent events up to the end of the one that has these words.
pub async fn read_until(mut stream: reqwest::Response, words: &str) -> String {
    let mut read = String::new();
    while !(read.contains(words) && read.ends_with("\n\n")) {
        read += std::str::from_utf8(&stream.chunk().await.unwrap().expect("more events")).unwrap();
    }
    read
}

/// Each change's id and state.
fn changes(stream: &str) -> Vec<(&str, String)> {
    let events = stream.split("\n\n").filter_map(|event| event.trim_start_matches("id: ").split_once("\ndata: "));
    events.map(|(id, change)| (id, text(&change.parse::<Value>().unwrap()["state"]).into())).collect()
}

#[tokio::test]
async fn figures_add_up_across_processes_that_have_ended() {
    let (deployment, receiver) =
        (Deployment::new().await, Receiver::with(|request| Reply::status(if request.json() == 0 { 500 } else { 200 })));
    let api = deployment.function("enqueue").await;
    api.fast_endpoint(&receiver.url, json!({ "retry_schedule": [0] })).await;
    for _ in 0..3 {
        api.send_many(5, json!({})).await;
        deployment.function("drain").await.invoke("").await;
    }
    api.send_many(2, json!({ "delay": "1h" })).await;
    api.send_many(30, json!({})).await;
    add(&api, json!({ "processor": "log" })).await;

    let api = deployment.function("enqueue").await;
    let stats = api.get("/v1/stats").await.expect(200);
    assert_eq!(
        (&stats["queue"], &stats["dead_letters"]),
        (&json!({ "waiting": 31, "active": 0, "delayed": 2 }), &json!(3))
    );
    assert_eq!(
        ["completed", "failed", "retried", "dead"].map(|name| stats["totals"][name].as_u64().unwrap()),
        [12, 6, 3, 3]
    );
    assert!(stats["failure_rate"] == 6.0 / 18.0 && stats["oldest_due_seconds"].as_f64().unwrap() > 0.0, "{stats}");

    let metrics = api.get("/metrics").await.text;
    for line in [
        "bullhook_queue_size{queue=\"jobs-log\",state=\"waiting\"} 1",
        "bullhook_retries_total 3",
        "bullhook_delivery_latency_seconds_count 12",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line}");
    }
    for name in templates::metrics_in_prometheus_rules() {
        assert!(metrics.contains(&format!("# TYPE {name} ")), "{name} is alerted on and not emitted");
    }
    if let Some(promtool) = optional_tool(".tools/bin/promtool") {
        let lint = ["-c", r#"printf %s "$1" | "$0" check metrics"#, promtool.to_str().unwrap(), &metrics];
        Process::run(Process::command("sh").args(lint)).await.unwrap();
    }
}

#[tokio::test]
async fn the_stream_tells_each_change_and_resumes_where_it_left_off() {
    let ((deployment, api), receiver) =
        (serving().await, Receiver::with(|request| Reply::status(if request.attempt() == 1 { 500 } else { 200 })));
    api.endpoint(&receiver.url, json!({ "retry_schedule": [500] })).await;
    let open =
        async |last: &str| api.request(Method::GET, "/v1/stream").header("last-event-id", last).send().await.unwrap();
    let stream = open("").await;
    api.send(json!({})).await;
    let all = read_until(stream, "completed").await;
    let all = changes(&all);
    assert_eq!(
        all.iter().map(|(_, state)| state).collect::<Vec<_>>(),
        ["waiting", "active", "delayed", "waiting", "active", "completed"]
    );
    assert_eq!(changes(&read_until(open(all[2].0).await, "completed").await), all[3..]);
    assert_eq!(open("junk").await.status(), 422);

    let Some(moto) = Moto::start().await else { return };
    let mut request = rig::sample_event("enqueue-http-api.json");
    (request["rawPath"], request["headers"]["last-event-id"]) = ("/v1/stream".into(), all[3].0.into());
    (request["requestContext"]["http"]["method"], request["body"]) = ("GET".into(), Value::Null);
    let answer = Lambda::start("enqueue", &deployment, &moto, 30).await.invoke(request).await;
    assert_eq!(changes(text(&answer["body"])), all[4..], "Lambda answers with what is new");
}

#[tokio::test]
async fn a_generated_typescript_client_sends_an_event() {
    let (deployment, api) = serving().await;
    assert!(text(&api.get("/openapi.json").await.expect(200)["openapi"]).starts_with("3.1"));
    let Some(sent) = node(&deployment, "client.mjs", &[&api.url]).await else { return };
    assert_eq!((&api.event(text(&sent["id"])).await["payload"], &sent["refusal"]), (&json!({ "id": 42 }), &json!(422)));
}

#[tokio::test]
async fn the_receivers_in_the_docs_accept_a_signed_webhook_and_refuse_another() {
    const SECRET: &str = "whsec_c2VjcmV0IG9mIHR3ZW50eS1mb3VyIGJ5dGVz";
    let ((_deployment, api), page) =
        (serving().await, std::fs::read_to_string(workspace().join("docs/receiving.md")).unwrap());
    for (file, program) in [
        ("verify.rs", Some(binary("verify"))),
        ("verify.mjs", optional_tool("node_modules").map(|_| "node".into())),
        ("verify.py", optional_tool(".tools/python/bin/python")),
    ] {
        let (source, port) = (workspace().join("examples/receivers").join(file), free_port());
        assert!(page.contains(&std::fs::read_to_string(&source).unwrap()), "the docs show {file} as it is");
        let Some(program) = program else { continue };
        let _receiver = Process::spawn(
            Process::command(program).arg(source).env("WEBHOOK_SECRET", SECRET).env("PORT", port.to_string()),
        );
        until(file, async || tokio::net::TcpStream::connect(("127.0.0.1", port)).await.is_ok()).await;
        for (secret, state, status) in [(Some(SECRET), "completed", 204), (None, "dead", 401)] {
            let tenant = format!("{file} {state}");
            api.endpoint(
                &format!("http://127.0.0.1:{port}"),
                json!({ "tenant": tenant, "secret": secret, "retry_schedule": [] }),
            )
            .await;
            let event = api
                .post("/v1/events", format!(r#"{{"type":"a","tenant":"{tenant}","payload":["é",{AWKWARD}]}}"#))
                .await
                .expect(202);
            assert_eq!(api.delivery_in(state, text(&event["id"])).await["attempts"][0]["status"], status);
        }
    }
}

#[tokio::test]
async fn the_longest_wait_counts_jobs_with_a_priority_or_a_delay() {
    for job in [json!({ "processor": "log", "priority": 5 }), json!({ "processor": "log", "delay": 1 })] {
        let deployment = Deployment::new().await;
        let api = deployment.function("enqueue").await;
        add(&api, job).await;
        let waited = async || api.get("/v1/stats").await.expect(200)["oldest_due_seconds"].as_f64();
        rig::until("its wait to show", async || waited().await > Some(0.1)).await;
    }
}

#[tokio::test]
async fn the_longest_wait_is_seen_behind_many_disabled_endpoints() {
    let deployment = Deployment::new().await;
    let api = deployment.function("enqueue").await;
    let disabled: Vec<_> = (0..2500).map(|number| (8, format!("ep_{number:016}"))).collect();
    deployment.redis.query::<()>(("ZADD", "{bullhook}:endpoints:watched", disabled)).await;
    api.endpoint("http://127.0.0.1:9", json!({ "rate_limit": 0.01 })).await;
    api.send_many(2, json!({})).await;
    let waited = async || api.get("/v1/stats").await.expect(200)["oldest_due_seconds"].as_f64();
    rig::until("its wait to show", async || waited().await > Some(0.1)).await;
}

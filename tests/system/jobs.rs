//! Jobs through the API, on processors behind HTTP. `shared/tests` has those in Rust.

use std::time::Instant;

use jsonwebtoken::Algorithm;
use reqwest::Method;
use rig::{Answer, Api, Deployment, Issuer, Receiver, Reply, eventually, millis, until};
use serde_json::{Value, json};

use crate::{AWKWARD, column, now, seconds_between, text};

pub async fn add(api: &Api, job: Value) -> String {
    text(&api.post("/v1/jobs", job).await.expect(202)["id"]).into()
}

pub async fn job_in(state: &str, api: &Api, id: &str) -> Value {
    eventually(state, async || {
        Some(api.get(&format!("/v1/jobs/{id}")).await.expect(200)).filter(|job| job["state"] == state)
    })
    .await
}

/// `work` is at the receiver, although endpoints may not be.
async fn with_processor(receiver: &Receiver) -> Deployment {
    Deployment::new()
        .await
        .set("BULLHOOK_HTTP_PROCESSORS", format!("work={}", receiver.url))
        .set("BULLHOOK_ALLOW_NETWORKS", "")
}

#[tokio::test]
async fn a_job_gets_a_signed_post_and_keeps_its_result_encrypted() {
    let receiver = Receiver::with(|request| Reply::status(200).body(request.body.clone()));
    let deployment = with_processor(&receiver).await;
    let api = deployment.serve().await;
    api.post("/v1/endpoints", json!({ "url": receiver.url })).await.expect(422);
    let stored = api
        .post("/v1/jobs", format!(r#"{{"processor":"work","tenant":"café","arguments":{AWKWARD}}}"#))
        .await
        .expect(202);
    let id = text(&stored["id"]);
    let job = job_in("completed", &api, id).await;
    assert_eq!((&job["processor"], &job["attempts_made"], &job["error"]), (&json!("work"), &json!(1), &json!(null)));
    assert!(api.get(&format!("/v1/jobs/{id}")).await.text.contains(&format!(r#""result":{AWKWARD}"#)));

    let (request, secret) = (receiver.got(1).await.remove(0), api.get("/v1/processors/secret").await.expect(200));
    assert!(request.is_signed_by(&secret["secret"]) && request.body == AWKWARD);
    assert_eq!(
        ["bullhook-job-id", "bullhook-job-name", "bullhook-job-attempt", "bullhook-tenant"]
            .map(|name| request.header(name)),
        [id, "work", "1", "caf%C3%A9"]
    );
    until("it to leave the queue", async || {
        deployment.redis.keys().await.iter().all(|key| !key.contains("jobs-work:job_"))
    })
    .await;
    assert!(!deployment.redis.dump().await.contains("3889108265204450030"));

    let rotated = api.post("/v1/processors/rotate-secret", "").await.expect(200);
    add(&api, json!({ "processor": "work" })).await;
    let request = receiver.got(2).await.remove(1);
    assert!(
        request.is_signed_by(&secret["secret"]) && request.is_signed_by(&rotated["secret"]) && request.body == "null"
    );

    job_in("completed", &api, &add(&api, json!({ "processor": "log", "arguments": [1] })).await).await;
    until("its line", async || {
        api.process.logs().iter().any(|line| line["name"] == "log" && line["arguments"] == "[1]")
    })
    .await;
    for (job, words) in [
        (json!({ "processor": "wrok" }), "there are: log, work"),
        (json!({ "processor": "log", "retry": 0 }), "retry"),
        (json!({ "processor": "log", "retry": 100 }), "backoff"),
        (json!({ "processor": "log", "backoff": { "type": "linear", "delay": 1 } }), "backoff"),
        (json!({ "processor": "log", "priority": 3_000_000 }), "priority"),
    ] {
        api.post("/v1/jobs", job).await.expect_problem(422, words);
    }
}

#[tokio::test]
async fn a_failing_job_backs_off_dies_and_is_replayed() {
    let receiver = Receiver::with(|request| {
        Reply::status(500).header("bullhook-retry", if request.json() == "hopeless" { "no" } else { "yes" })
    });
    let deployment = with_processor(&receiver).await;
    let api = deployment.serve().await;
    let id = add(&api, json!({ "processor": "work", "backoff": { "type": "exponential", "delay": 100 } })).await;
    let dead = job_in("dead", &api, &id).await;
    assert_eq!((&dead["attempts_made"], &dead["error"]), (&json!(5), &json!("HTTP 500 Internal Server Error")));
    for (pair, wait) in receiver.received().windows(2).zip([99, 199, 399, 799]) {
        assert!(pair[1].at - pair[0].at >= millis(wait));
    }
    assert_eq!(
        job_in("dead", &api, &add(&api, json!({ "processor": "work", "arguments": "hopeless" })).await).await["attempts_made"],
        1
    );
    assert_eq!(column(&api.list("/v1/dead-letters?processor=work").await.into(), "id")[1], id);

    receiver.now_answer(204);
    assert_eq!(api.post("/v1/dead-letters/replay", json!({ "ids": [id] })).await.expect(200)["replayed"], 1);
    assert_eq!(job_in("completed", &api, &id).await["attempts_made"], 6);

    receiver.now_answer(500);
    let by_default = job_in("delayed", &api, &add(&api, json!({ "processor": "work" })).await).await;
    assert!(seconds_between(&by_default["attempts"][0]["at"], &by_default["next_attempt_at"]) >= 2.0);
}

#[tokio::test]
async fn priority_delay_idempotency_and_cancelling() {
    let receiver = Receiver::with(|request| if request.json() == "hang" { Reply::never() } else { Reply::status(200) });
    let deployment =
        with_processor(&receiver).await.set("BULLHOOK_PROCESSOR_SETTINGS", r#"{"work":{"concurrency":1}}"#);
    let (api, posted) = (deployment.function("enqueue").await, Instant::now());
    let job = |name: &str, field: &str, value: Value| json!({ "processor": "work", "arguments": name, field: value });
    add(&api, job("delayed", "delay", "3s".into())).await;
    add(&api, job("last", "priority", 9.into())).await;
    add(&api, job("second", "priority", 1.into())).await;
    let first = add(&api, job("first", "idempotency_key", "k".into())).await;
    assert_eq!(add(&api, job("first", "idempotency_key", "k".into())).await, first);
    api.post("/v1/jobs", job("other", "idempotency_key", "k".into())).await.expect(409);
    let cancelled = add(&api, job("cancelled", "retry", 1.into())).await;
    api.delete(&format!("/v1/jobs/{cancelled}")).await.expect(204);

    let _workers = tokio::join!(deployment.worker(), deployment.worker());
    let received = receiver.got(4).await;
    let order: Vec<_> = received.iter().map(|request| request.json()).filter(|name| name != "delayed").collect();
    assert_eq!(order, ["first", "second", "last"]);
    assert!(received.iter().any(|request| request.json() == "delayed" && request.at - posted >= millis(2990)));
    job_in("cancelled", &api, &cancelled).await;

    let (running, behind) =
        (add(&api, job("hang", "retry", 1.into())).await, add(&api, job("behind", "retry", 1.into())).await);
    job_in("active", &api, &running).await;
    api.delete(&format!("/v1/jobs/{running}")).await.expect_problem(409, "is active");
    job_in("completed", &api, &add(&api, json!({ "processor": "log" })).await).await;
    assert_eq!(
        column(&api.list("/v1/jobs?state=waiting").await.into(), "id"),
        json!([behind]),
        "the limit holds across workers"
    );
}

#[tokio::test]
async fn a_processor_keeps_only_so_many_finished_and_failed_jobs() {
    let receiver =
        Receiver::with(|request| Reply::status(if request.json().as_u64().unwrap() < 10 { 200 } else { 500 }));
    let keep = r#"{"work":{"concurrency":1,"retry":1,"keep_completed":2,"keep_failed":3}}"#;
    let deployment = with_processor(&receiver).await.set("BULLHOOK_PROCESSOR_SETTINGS", keep);
    let (api, mut ids) = (deployment.serve().await, Vec::new());
    for number in 0..20 {
        ids.push(add(&api, json!({ "processor": "work", "arguments": number })).await);
    }
    job_in("dead", &api, &ids[19]).await;
    assert_eq!(column(&api.list("/v1/jobs?").await.into(), "id"), json!([19, 18, 17, 9, 8].map(|number| &ids[number])));
    let count = async |set| deployment.redis.query::<u32>(("ZCARD", format!("{{bullhook}}:jobs-work:{set}"))).await;
    until("BullMQ's own sets", async || (count("completed").await, count("failed").await) == (2, 3)).await;
}

#[tokio::test]
async fn a_signed_in_user_may_add_listed_jobs_and_read_their_own_and_nothing_else() {
    let (issuer, receiver) = (Issuer::start(), Receiver::ok());
    let deployment =
        with_processor(&receiver).await.set("BULLHOOK_OIDC_ISSUER", &issuer.url).set("BULLHOOK_OIDC_AUDIENCE", "app");
    let api = deployment
        .with("BULLHOOK_USER_PROCESSORS", "work")
        .with("BULLHOOK_CORS_ORIGINS", "https://app.example.com/")
        .serve()
        .await;
    let [one, other] = ["one", "other"].map(|user| api.with_key(&issuer.token(json!({ "sub": user }))));
    let job = json!({ "processor": "work", "idempotency_key": "k" });
    let ids = [add(&one, job.clone()).await, add(&other, job.clone()).await, add(&api, job.clone()).await];
    assert!(ids[0] != ids[1] && ids[1] != ids[2] && add(&one, job.clone()).await == ids[0]);
    job_in("completed", &one, &ids[0]).await;
    assert!(
        receiver.got(3).await.iter().any(|request| request.id() == ids[0] && request.header("bullhook-user") == "one")
    );

    for id in &ids[1..] {
        one.get(&format!("/v1/jobs/{id}")).await.expect(404);
    }
    one.post("/v1/jobs", json!({ "processor": "log" })).await.expect(403);
    one.post("/v1/jobs", json!({ "processor": "work", "tenant": "theirs" })).await.expect(403);
    for (method, path) in crate::operations(&api).await {
        let is_theirs =
            (method == Method::POST && path == "/v1/jobs") || (method == Method::GET && path == "/v1/jobs/{id}");
        assert_eq!(one.call(method, &path.replace("{id}", &ids[0]), &job).await.status == 403, !is_theirs, "{path}");
    }

    let before_rotation = issuer.token(json!({}));
    issuer.rotate();
    add(&api.with_key(&issuer.token(json!({}))), job.clone()).await;
    for token in [
        before_rotation,
        issuer.token(json!({ "exp": chrono::Utc::now().timestamp() - 60 })),
        issuer.token(json!({ "aud": "another app" })),
        issuer.token(json!({ "iss": "https://elsewhere.example.com" })),
        issuer.token_by(Algorithm::HS256, json!({})),
        issuer.token_by(Algorithm::PS512, json!({})),
        format!("eyJhbGciOiJub25lIn0.{}.", issuer.token(json!({})).split('.').nth(1).unwrap()),
        String::new(),
    ] {
        api.with_key(&token).post("/v1/jobs", &job).await.expect(401);
    }

    for (origin, is_allowed) in [("https://app.example.com", true), ("https://evil.example.com", false)] {
        let preflight = api
            .with_key("")
            .request(Method::OPTIONS, "/v1/jobs")
            .header("origin", origin)
            .header("access-control-request-method", "POST");
        assert_eq!(Answer::to(preflight).await.headers.contains_key("access-control-allow-origin"), is_allowed);
    }
    let anyone = deployment.with("BULLHOOK_ANONYMOUS_PROCESSORS", "log").function("enqueue").await;
    let id = add(&anyone.with_key(""), json!({ "processor": "log" })).await;
    anyone.with_key("").get(&format!("/v1/jobs/{id}")).await.expect(401);
    anyone.with_key("").post("/v1/jobs", &job).await.expect(401);
}

#[tokio::test]
async fn schedules_tick_through_short_shifts_and_a_broken_chain() {
    let receiver = Receiver::ok();
    let deployment = with_processor(&receiver).await.set("BULLHOOK_SHIFT", "2s");
    let (api, drain) = tokio::join!(deployment.function("enqueue"), deployment.function("drain"));
    let put = |id: &str, schedule: Value| {
        let path = format!("/v1/schedules/{id}");
        let api = api.clone();
        async move { api.put(&path, schedule).await }
    };
    let tokyo =
        put("new:year", json!({ "cron": "0 9 1 1 *", "timezone": "Asia/Tokyo", "processor": "log" })).await.expect(200);
    assert!(
        text(&tokyo["next_run_at"]).contains("-01-01T00:00:00") && seconds_between(&now(), &tokyo["next_run_at"]) > 0.0
    );
    for (schedule, field) in [
        (json!({ "cron": "61 * * * *", "processor": "log" }), "cron"),
        (json!({ "cron": "* * * * *", "timezone": "Mars", "processor": "log" }), "timezone"),
        (json!({ "cron": "* * * * *", "every": "1m", "processor": "log" }), "cron"),
        (json!({ "every": 60, "processor": "log" }), "every"),
        (json!({ "every": "1m", "processor": "none" }), "processor"),
    ] {
        put("wrong", schedule).await.expect_problem(422, field);
    }

    put("cron", json!({ "cron": "* * * * * *", "processor": "work", "arguments": "cron" })).await.expect(200);
    put("every", json!({ "every": "1s", "processor": "work", "arguments": "every" })).await.expect(200);
    let drain_until_each_has = async |count| {
        let ticks = |name| receiver.received().iter().filter(|request| request.json() == name).count();
        let target = ["cron", "every"].map(|name| (name, ticks(name) + count));
        until("ticks", async || {
            drain.invoke("{}").await.is_object() && target.iter().all(|&(name, count)| ticks(name) >= count)
        })
        .await;
    };
    drain_until_each_has(3).await;

    // What a crash between one tick's end and the next's adding leaves.
    for tick in deployment.redis.query::<Vec<String>>(("ZRANGE", "{bullhook}:ticks:delayed", 0, 1)).await {
        deployment.redis.query::<()>(("ZREM", "{bullhook}:ticks:delayed", &tick)).await;
        deployment.redis.query::<()>(("DEL", format!("{{bullhook}}:ticks:{tick}"))).await;
    }
    drain_until_each_has(2).await;

    assert_eq!(column(&api.list("/v1/schedules?").await.into(), "id"), json!(["cron", "every", "new:year"]));
    for id in ["cron", "every"] {
        api.delete(&format!("/v1/schedules/{id}")).await.expect(204);
    }
    until("the ticks to stop", async || drain.invoke("{}").await["next_due"] == tokyo["next_run_at"]).await;
}

#[tokio::test]
async fn work_whose_processor_is_gone_shows_in_the_figures_and_fails_the_doctor() {
    let deployment = Deployment::new().await;
    let before = deployment.with("BULLHOOK_HTTP_PROCESSORS", "old=http://127.0.0.1:1/").function("enqueue").await;
    let job = add(&before, json!({ "processor": "old" })).await;
    before
        .put("/v1/schedules/s", json!({ "cron": "0/15 0 1 1 *", "timezone": "utc", "processor": "old" }))
        .await
        .expect(200);

    let api = deployment.function("enqueue").await;
    let check = async || api.post("/v1/doctor", "").await.expect(200).as_array_mut().unwrap().pop().unwrap();
    assert_eq!(api.get("/v1/stats").await.expect(200)["queues"]["jobs-old"]["waiting"], 1);
    assert_eq!(check().await["finding"], "there is none for the queue jobs-old, the schedule s");
    api.delete(&format!("/v1/jobs/{job}")).await.expect(204);
    api.delete("/v1/schedules/s").await.expect(204);
    assert_eq!(check().await["grade"], "ok");
}

//! Jobs that are posted together, or that stand for one another.

use futures::future::join_all;
use rig::{Broker, Process, Receiver, Signal, millis};
use serde_json::{Value, json};

use crate::{
    controls::working_at,
    jobs::{add, job_in},
    text,
};

fn job(arguments: impl Into<Value>, field: &str, value: impl Into<Value>) -> Value {
    json!({ "processor": "work", "arguments": arguments.into(), field: value.into() })
}

#[tokio::test]
async fn a_batch_of_jobs_is_stored_whole_or_not_at_all() {
    let receiver = Receiver::ok();
    let deployment = working_at(&receiver, json!({})).await;
    let api = deployment.function("enqueue").await;
    let post = async |jobs: Vec<Value>| api.post("/v1/jobs/batch", json!({ "jobs": jobs })).await;
    let keyed = add(&api, job(0, "idempotency_key", "k")).await;
    post(vec![job(1, "retry", 1), job(2, "retry", 0)]).await.expect_problem(422, "jobs[1].retry");
    post(vec![job(1, "retry", 1), job(2, "idempotency_key", "k")]).await.expect_problem(409, &keyed);
    post(vec![job(1, "retry", 1); 1001]).await.expect_problem(422, "jobs: ");
    assert_eq!(post(Vec::new()).await.expect(202)["ids"], json!([]));
    assert_eq!(api.list("/v1/jobs?").await.len(), 1);

    let mut jobs: Vec<_> = (1..197).map(|number| job(number, "retry", 1)).collect();
    jobs.extend([job(0, "idempotency_key", "k"), job(0, "idempotency_key", "k")]);
    jobs.extend([job(197, "unique_key", "u"), job("dropped", "unique_key", "u")]);
    let ids = post(jobs).await.expect(202)["ids"].take();
    assert!(ids[196] == keyed && ids[197] == keyed && ids[198] == ids[199] && ids[200].is_null());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{}\n\n{}\n", job(198, "retry", 1), job(199, "retry", 1))).unwrap();
    let mut cli = deployment.with("BULLHOOK_URL", &api.url).command("bullhook");
    assert_eq!(Process::run(cli.args(["jobs", "batch"]).arg(file.path())).await.unwrap().lines().count(), 2);

    let _worker = deployment.worker().await;
    let mut ran: Vec<_> = receiver.got(200).await.iter().map(|request| request.json().as_u64().unwrap()).collect();
    ran.sort();
    assert_eq!(ran, Vec::from_iter(0..200));
}

#[tokio::test]
async fn a_unique_key_names_one_pending_job() {
    let receiver = Receiver::ok();
    let deployment = working_at(&receiver, json!({})).await;
    let (one, other) = tokio::join!(deployment.function("enqueue"), deployment.function("enqueue"));
    let ids =
        join_all((0..20).map(|number| add([&one, &other][number % 2], job(number, "unique_key", "sync-7")))).await;
    assert!(ids.iter().all(|id| *id == ids[0]));
    let mut theirs = job(0, "unique_key", "sync-7");
    theirs["tenant"] = "another".into();
    assert_ne!(add(&one, theirs).await, ids[0]);
    let mut cli = deployment.with("BULLHOOK_URL", &one.url).command("bullhook");
    assert_eq!(Process::run(cli.args(["jobs", "add", "work", "--unique-key", "sync-7"])).await.unwrap().trim(), ids[0]);
    assert!(!deployment.redis.dump().await.contains("sync-7"));

    let _worker = deployment.worker().await;
    job_in("completed", &one, &ids[0]).await;
    let next = add(&one, job("next", "unique_key", "sync-7")).await;
    job_in("completed", &one, &next).await;
    assert_eq!(receiver.got(3).await.len(), 3);
    for job in one.list("/v1/jobs?").await {
        job_in("completed", &one, text(&job["id"])).await;
        one.delete(&format!("/v1/jobs/{}", text(&job["id"]))).await.expect(204);
    }
    assert!(deployment.redis.keys().await.iter().all(|key| !key.contains("jobs:key")));
}

#[tokio::test]
async fn a_debounced_job_is_replaced_by_a_newer_one_also_through_the_broker() {
    let (receiver, broker) = (Receiver::ok(), Broker::start());
    let deployment = working_at(&receiver, json!({})).await;
    let settings = broker.as_broker_of(&deployment);
    let (api, deliver) = tokio::join!(settings.function("enqueue"), settings.function("deliver"));
    let debounced = |number: u32, wait: &str| job(number, "debounce", json!({ "key": "cart", "wait": wait }));
    for field in ["delay", "unique_key"] {
        let mut both = debounced(0, "1s");
        both[field] = "1s".into();
        api.post("/v1/jobs", both).await.expect_problem(422, field);
    }
    let first = add(&api, debounced(1, "1h")).await;
    let mut cli = deployment.with("BULLHOOK_URL", &api.url).command("bullhook");
    let cli = cli.args(["jobs", "add", "work", "2", "--debounce-key", "cart", "--debounce-wait", "1h"]);
    let second = Process::run(cli).await.unwrap();
    job_in("cancelled", &api, &first).await;
    job_in("delayed", &api, second.trim()).await;

    deployment.redis.process.signal(Signal::SIGSTOP);
    let posted = std::time::Instant::now();
    let last = add(&api, debounced(3, "2s")).await;
    deployment.redis.process.signal(Signal::SIGCONT);
    broker.push_to(&[&deliver]);
    let ran = receiver.got(1).await.remove(0);
    assert!(ran.id() == last && ran.at - posted >= millis(1990));
    job_in("cancelled", &api, second.trim()).await;
}

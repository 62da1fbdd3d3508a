//! Schedules under races and deploys, and as people read and run them.

use std::collections::HashMap;

use futures::future::join_all;
use reqwest::Method;
use rig::{Answer, Deployment, Receiver, until};
use serde_json::json;

use crate::{column, jobs::job_in, now, seconds_between, text};

const YEARLY: &str = "0 0 1 1 *";

#[tokio::test]
async fn racing_changes_leave_each_timer_as_its_stored_schedule_says() {
    let deployment = Deployment::new().await;
    let (one, other) = tokio::join!(deployment.function("enqueue"), deployment.function("enqueue"));
    let race = async |number: u32| {
        let path = format!("/v1/schedules/s{number}");
        let [yearly, frequent] = [YEARLY, "*/5 * * * *"].map(|cron| json!({ "cron": cron, "processor": "log" }));
        let rival = async {
            if number.is_multiple_of(4) { other.delete(&path).await } else { other.put(&path, frequent).await }
        };
        let (first, second) = tokio::join!(one.put(&path, yearly), rival);
        assert!(first.status == 200 && [200, 204, 404].contains(&second.status), "{first:?} {second:?}");
    };
    for round in 0..50 {
        join_all((0..8).map(|number| race(round * 8 + number))).await;
    }

    let mut wanted: HashMap<String, usize> = HashMap::new();
    for schedule in one.list("/v1/schedules?").await {
        let is_yearly = text(&schedule["next_run_at"]).contains("-01-01T00:00:00");
        assert_eq!(is_yearly, schedule["cron"] == YEARLY, "{schedule}");
        *wanted.entry(text(&schedule["cron"]).into()).or_default() += 1;
    }
    for set in ["repeat", "delayed"] {
        let timers: usize = deployment.redis.query(("ZCARD", format!("{{bullhook}}:ticks:{set}"))).await;
        assert_eq!(timers, wanted.values().sum::<usize>(), "{set}");
    }
}

#[tokio::test]
async fn a_tick_waits_for_a_worker_that_has_its_processor() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let new = deployment.with("BULLHOOK_HTTP_PROCESSORS", format!("work={}", receiver.url));
    let (api, old_worker) = tokio::join!(new.function("enqueue"), deployment.worker());
    for number in 0..20 {
        let schedule = json!({ "every": "1h", "processor": "work", "arguments": number });
        api.put(&format!("/v1/schedules/s{number}"), schedule).await.expect(200);
    }
    until("the old worker to meet each", async || old_worker.process.output().matches("tick waits").count() == 20)
        .await;

    let _new_worker = new.worker().await;
    let mut ran: Vec<_> = receiver.got(20).await.iter().map(|request| request.json().as_u64().unwrap()).collect();
    ran.sort();
    assert_eq!(ran, Vec::from_iter(0..20));
}

#[tokio::test]
async fn schedules_are_paged_show_their_runs_and_can_be_run_now() {
    let (deployment, api) = crate::serving().await;
    let never = json!({ "cron": "0 4 30 2 *", "processor": "log" });
    api.put("/v1/schedules/never", never).await.expect_problem(422, "cron: no such date ever comes");
    let ids: Vec<_> = (0..7).map(|number| format!("é{number}")).collect();
    for id in &ids {
        let schedule = json!({ "cron": YEARLY, "processor": "log", "arguments": "a".repeat(250_000) });
        assert_eq!(api.put(&format!("/v1/schedules/{id}"), schedule).await.expect(200)["last_run_at"], json!(null));
    }
    for (query, size) in [("limit=2", 2), ("", 5)] {
        let page = api.get(&format!("/v1/schedules?{query}")).await.expect(200);
        assert_eq!(column(&page["data"], "id"), json!(ids[..size]));
        assert_eq!(column(&api.list(&format!("/v1/schedules?{query}")).await.into(), "id"), json!(ids));
    }
    api.get("/v1/schedules?cursor=*").await.expect_problem(422, "cursor");

    let run =
        async || Answer::to(api.request(Method::POST, "/v1/schedules/é0/run").header("idempotency-key", "k")).await;
    let (before, job) = (api.list("/v1/schedules?").await.remove(0), run().await.expect(202));
    assert_eq!(run().await.expect(202), job);
    job_in("completed", &api, text(&job["id"])).await;
    let after = api.list("/v1/schedules?").await.remove(0);
    assert_eq!((&after["last_job_id"], &after["next_run_at"]), (&job["id"], &before["next_run_at"]));
    assert!(seconds_between(&after["last_run_at"], &now()) >= 0.0);
    let cli = async |arguments: &[&str]| {
        rig::Process::run(deployment.with("BULLHOOK_URL", &api.url).command("bullhook").args(arguments)).await.unwrap()
    };
    job_in("completed", &api, cli(&["schedules", "run", "é2"]).await.trim()).await;
    assert_eq!(cli(&["schedules"]).await.lines().count(), 1 + ids.len());
    api.post("/v1/schedules/none/run", "").await.expect(404);

    api.put("/v1/schedules/é1", json!({ "every": "1h", "processor": "log" })).await.expect(200);
    until("its first tick", async || api.list("/v1/schedules?").await[1]["last_job_id"].is_string()).await;
    for id in &ids {
        api.delete(&format!("/v1/schedules/{id}")).await.expect(204);
    }
    assert!(deployment.redis.keys().await.iter().all(|key| !key.contains("schedules:runs")));
}

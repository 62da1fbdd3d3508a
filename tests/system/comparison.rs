//! Bullhook beside a Node worker, on queues that npm's BullMQ 4, 5 and 6 fill. `COMPARE=all` plays every scenario of
//! `tests/node/scenarios.mjs`, and not only the quick ones.

use rig::{Deployment, Receiver, free_port};
use serde_json::{Map, Value, json};

use crate::{interop::node, text};

async fn compare(version: &str) {
    let extent = std::env::var("COMPARE").unwrap_or_else(|_| "quick".into());
    let (deployment, port) = (Deployment::new().await.set("TZ", "America/New_York"), free_port());
    let Some(Value::Array(names)) = node(&deployment, "compare.mjs", &[version, &extent]).await else { return };
    let each = |entry: &dyn Fn(String) -> String| {
        let escaped = names.iter().map(|name| text(name).replace(',', "%2C").replace('=', "%3D"));
        escaped.map(entry).collect::<Vec<_>>().join(",")
    };
    let one_at_a_time: Map<_, _> =
        names.iter().map(|name| (format!("{}/*", text(name)), json!({ "concurrency": 1 }))).collect();
    let _worker = deployment
        .with("BULLHOOK_BULLMQ_QUEUES", each(&|name| format!("ours:{name}")))
        .with("BULLHOOK_HTTP_PROCESSORS", each(&|name| format!("{name}/*=http://127.0.0.1:{port}")))
        .with("BULLHOOK_PROCESSOR_SETTINGS", Value::from(one_at_a_time))
        .worker()
        .await;
    let report = node(&deployment, "compare.mjs", &[version, &extent, &port.to_string()]).await.unwrap();

    let mut differences = Vec::new();
    for (name, sides) in report.as_object().unwrap() {
        let (node, ours) = (&sides["node"], &sides["ours"]);
        if node["runs"].as_array().is_none_or(Vec::is_empty) {
            differences.push(format!("{name} ran nothing on Node: {node}"));
        }
        for part in ["/error", "/noted", "/runs", "/left/0/jobs", "/left/0/schedulers", "/left/0/keys", "/left/1"] {
            let [node, ours] = [node, ours].map(|side| side.pointer(part).unwrap_or_default());
            if node != ours {
                differences.push(format!("{name}, {part}\n  node: {node}\n  ours: {ours}"));
                break;
            }
        }
    }
    assert!(differences.is_empty(), "BullMQ {version}:\n{}", differences.join("\n"));
    println!("BullMQ {version}: {} scenarios agree", report.as_object().unwrap().len());
}

#[tokio::test]
async fn a_queue_of_bullmq_4_is_worked_as_node_works_it() {
    compare("4").await;
}

#[tokio::test]
async fn a_queue_of_bullmq_5_is_worked_as_node_works_it() {
    compare("5").await;
}

#[tokio::test]
async fn a_queue_of_bullmq_6_is_worked_as_node_works_it() {
    compare("6").await;
}

#[tokio::test]
async fn what_cannot_be_run_as_node_would_is_left_whole_for_the_old_worker() {
    let (receiver, versions) = (Receiver::ok(), ["4", "5", "6"]);
    let processors = versions.map(|version| format!("emails{version}/welcome={}", receiver.url));
    let deployment = Deployment::new()
        .await
        .set("BULLHOOK_BULLMQ_QUEUES", "emails4,emails5,emails6")
        .set("BULLHOOK_HTTP_PROCESSORS", processors.join(","));
    let worker = deployment.worker().await;
    let leave = async |version| node(&deployment, "leave.mjs", &[version]).await;
    let reports = futures::future::join_all(versions.map(leave)).await;
    for (report, peculiar) in reports.into_iter().zip([Some("child"), None, Some("hashed")]) {
        let Some(report) = report else { return };
        let mut ran = json!({ "reset": 20, "custom": 1, "tick": 3 });
        peculiar.inspect(|&kind| ran[kind] = 1.into());
        assert_eq!(report, json!({ "whole": true, "failed": 0, "ran": ran }));
    }
    assert_eq!(receiver.count(), 3);
    for reason in ["no processor named emails5/reset", "backoff strategy lunar", "pattern `RRULE:FREQ=SECONDLY`"] {
        assert!(worker.process.output().contains(reason), "{reason}");
    }
}

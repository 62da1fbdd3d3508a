//! Endpoints: their settings, and which events they get.

use rig::{Deployment, Receiver, until};
use serde_json::json;

use crate::{column, serving, text};

#[tokio::test]
async fn an_endpoint_has_the_documented_defaults_and_shows_its_secret_once() {
    let (_deployment, api) = serving().await;
    let mut created = api.post("/v1/endpoints", json!({ "url": "http://127.0.0.1:9/in" })).await.expect(201);
    assert!(text(&created.as_object_mut().unwrap().remove("secret").unwrap()).starts_with("whsec_"));
    for (field, value) in [
        ("tenant", json!("default")),
        ("status", json!("active")),
        ("event_types", json!(["*"])),
        ("rate_limit", json!(10)),
        ("concurrency", json!(10)),
        ("timeout", json!(15_000)),
    ] {
        assert_eq!(created[field], value, "{field}");
    }
    let path = format!("/v1/endpoints/{}", text(&created["id"]));
    assert_eq!(api.get(&path).await.expect(200), created);
    assert_eq!(api.list("/v1/endpoints?").await, [created]);

    let changed = api.patch(&path, json!({ "rate_limit": 0.5, "retry_schedule": ["1m"] })).await.expect(200);
    assert_eq!(
        (&changed["rate_limit"], &changed["retry_schedule"], &changed["concurrency"]),
        (&json!(0.5), &json!([60_000]), &json!(10))
    );
    assert_eq!(api.patch(&path, json!({ "retry_schedule": null })).await.expect(200)["retry_schedule"], json!(null));
    api.delete(&path).await.expect(204);
    api.get(&path).await.expect_problem(404, "does not exist");
}

#[tokio::test]
async fn an_import_can_be_rerun_even_at_the_same_time() {
    let (_deployment, api) = serving().await;
    let import = |tenant, path| {
        api.post(
            "/v1/endpoints",
            json!({ "url": format!("http://127.0.0.1:9/{path}"), "tenant": tenant, "external_id": "shop 7" }),
        )
    };
    let answers = futures::future::join_all((0..8).map(|_| import("a", "old"))).await;
    let (first, again) = (answers[0].expect(201), import("a", "new").await.expect(201));
    assert!(answers.iter().all(|answer| answer.expect(201)["id"] == again["id"]));
    assert_eq!(first["secret"], again["secret"]);
    assert_ne!(import("b", "other").await.expect(201)["id"], again["id"]);
    assert_eq!(column(&api.list("/v1/endpoints?tenant=a").await.into(), "url"), json!(["http://127.0.0.1:9/new"]));
}

#[tokio::test]
async fn an_event_reaches_the_endpoints_that_match_it_or_says_why_there_are_none() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    for (name, settings) in [
        ("all", json!({})),
        ("orders", json!({ "event_types": ["order.*"] })),
        ("users", json!({ "event_types": ["user.created"] })),
        ("other", json!({ "tenant": "other", "event_types": ["user.*"] })),
        ("off", json!({ "tenant": "off", "status": "disabled" })),
    ] {
        api.endpoint(&receiver.at(name), settings).await;
    }
    let event = api.send(json!({ "type": "order.paid" })).await;
    let mut paths: Vec<_> = receiver.got(2).await.into_iter().map(|request| request.path).collect();
    paths.sort();
    assert_eq!(paths, ["/all", "/orders"]);
    assert_eq!(api.event(&event).await["deliveries"].as_array().unwrap().len(), 2);

    for (tenant, why) in
        [("nobody", "tenant nobody had none"), ("other", "subscribes to order.paid"), ("off", "was disabled")]
    {
        let event = api.event(&api.send(json!({ "tenant": tenant })).await).await;
        assert_eq!(event["deliveries"], json!([]));
        assert!(text(&event["note"]).contains(why), "{event}");
    }
}

#[tokio::test]
async fn no_process_matches_or_sends_by_a_stale_cache() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let (admin, producer, _worker) =
        tokio::join!(deployment.function("enqueue"), deployment.function("enqueue"), deployment.worker());
    for round in 0..20 {
        producer.send(json!({ "type": "warms.the.cache" })).await;
        let endpoint =
            admin.fast_endpoint(&receiver.at("old"), json!({ "event_types": [format!("round.{round}")] })).await;
        for (count, path) in [(2 * round + 1, "/old"), (2 * round + 2, "/new")] {
            let event = producer.send(json!({ "type": format!("round.{round}") })).await;
            let request = receiver.got(count).await.pop().unwrap();
            assert_eq!((request.id(), request.path.as_str()), (event.as_str(), path));
            admin.patch(&format!("/v1/endpoints/{endpoint}"), json!({ "url": receiver.at("new") })).await.expect(200);
        }
    }
}

#[tokio::test]
async fn a_wide_fan_out_is_made_by_a_job_and_stores_the_body_once() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let api = deployment.function("enqueue").await;
    futures::future::join_all((0..600).map(async |number| api.endpoint(&receiver.at(number), json!({})).await)).await;
    let event = api.send(json!({})).await;
    api.endpoint(&receiver.at("too-late"), json!({})).await;
    assert_eq!(api.event(&event).await["note"], "it is still being matched to endpoints");

    let worker = deployment.worker().await;
    until("every delivery", async || {
        column(&api.event(&event).await["deliveries"], "state") == json!(vec!["completed"; 600])
    })
    .await;
    assert_eq!(
        receiver.received().iter().map(|request| &request.path).collect::<std::collections::HashSet<_>>().len(),
        600
    );
    assert_eq!(receiver.count(), 600);
    assert!(worker.process.output().contains("EVENT_PROCESSING"));
}

#[tokio::test]
async fn a_test_event_goes_to_one_endpoint_whatever_it_subscribes_to() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    let tested = api.endpoint(&receiver.at("tested"), json!({ "event_types": ["order.paid"] })).await;
    api.endpoint(&receiver.at("bystander"), json!({})).await;
    let event = api.post(&format!("/v1/endpoints/{tested}/test"), "").await.expect(202);
    assert_eq!(column(&api.event(text(&event["id"])).await["deliveries"], "endpoint_id"), json!([tested]));
    assert_eq!(receiver.got(1).await[0].json(), json!({ "type": "endpoint.test", "endpoint_id": tested }));
}

#[tokio::test]
async fn a_wildcard_may_stand_anywhere_in_a_type() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    let endpoint = api.endpoint(&receiver.url, json!({ "event_types": ["*.created", "orders/*", "*d"] })).await;
    for (name, is_wanted) in [("user.created", true), ("orders/new", true), ("orders", false), ("a.created.b", false)] {
        let event = api.event(&api.send(json!({ "type": name })).await).await;
        let expected = if is_wanted { json!([endpoint]) } else { json!([]) };
        assert_eq!(column(&event["deliveries"], "endpoint_id"), expected, "{name}");
    }
}

#[tokio::test]
async fn an_endpoint_keeps_its_callers_notes_and_is_found_by_its_external_id() {
    let (_deployment, api) = serving().await;
    let (url, metadata) = ("http://127.0.0.1:9/in", json!({ "plan": "pro", "seats": u64::MAX }));
    let notes = json!({ "tenant": "a", "external_id": "shop", "description": "Café <b>", "metadata": metadata });
    let first = api.endpoint(url, notes).await;
    let second = api.endpoint(url, json!({ "tenant": "b", "external_id": "shop" })).await;
    api.endpoint(url, json!({ "tenant": "a", "external_id": "other" })).await;
    for (query, expected) in [
        ("external_id=shop&tenant=a", json!([first])),
        ("external_id=shop&tenant=c", json!([])),
        ("external_id=shop", json!([second, first])),
    ] {
        assert_eq!(column(&api.get(&format!("/v1/endpoints?{query}")).await.expect(200)["data"], "id"), expected);
    }

    let path = format!("/v1/endpoints/{first}");
    let kept = api.patch(&path, json!({ "concurrency": 2 })).await.expect(200);
    assert_eq!((&kept["description"], &kept["metadata"]), (&json!("Café <b>"), &metadata));
    api.patch(&path, json!({ "metadata": [1] })).await.expect_problem(422, "expected a JSON object");
    api.patch(&path, json!({ "metadata": { "a": "x".repeat(4096) } })).await.expect_problem(422, "4 KiB");
    api.patch(&path, json!({ "description": "x".repeat(1025) })).await.expect_problem(422, "1,024");
    let cleared = api.patch(&path, json!({ "description": null, "metadata": null })).await.expect(200);
    assert!(cleared["description"].is_null() && cleared["metadata"].is_null());
}

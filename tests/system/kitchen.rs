//! The worked example.

use reqwest::Method;
use rig::{Deployment, Process, Receiver, Service, binary, until};
use serde_json::json;

use crate::{observing::read_until, text};

#[tokio::test]
async fn an_order_goes_from_the_menu_to_the_door() {
    let (mut deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let kitchen = Service::start(&mut deployment.with("ORDER_WEBHOOK_URL", &receiver.url).command("kitchen")).await;
    let log_in =
        async |user: u32, password| kitchen.post("/login", json!({ "user": user, "password": password })).await;
    let guesses = futures::future::join_all((0..20).map(|_| log_in(9, "guess"))).await;
    assert_eq!([401, 429].map(|status| guesses.iter().filter(|answer| answer.status == status).count()), [5, 15]);
    let (staff, user) =
        (kitchen.with_key(&log_in(0, "demo").await.text), kitchen.with_key(&log_in(7, "demo").await.text));

    for _ in 0..3 {
        assert_eq!(user.get("/menus/1").await.expect(200)["soup"], 650);
    }
    user.put("/menus/1", json!({ "soup": 1 })).await.expect(403);
    staff.put("/menus/1", json!({ "soup": 700 })).await.expect(200);
    user.put("/cart/soup", 2).await.expect(200);
    let click = |_| user.post("/menus/1/orders", json!({ "address": "1 Private Lane" }));
    let mut clicks = futures::future::join_all((0..2).map(click)).await;
    clicks.sort_by_key(|answer| answer.status);
    let (order, _) = (clicks[0].expect(200), clicks[1].expect(409));
    assert_eq!((&order["cents"], user.get("/cart").await.expect(200)), (&json!(1400), json!({})));

    let status = format!("/orders/{}/status", text(&order["id"]));
    let live = user.request(Method::GET, &status).send().await.unwrap();
    staff.put(&status, "cooking").await.expect(200);
    staff.put(&status, "placed").await.expect(422);
    assert_eq!(read_until(live, "cooking").await, "data: placed\n\ndata: cooking\n\n");
    assert_eq!(
        receiver.got(2).await.iter().map(|request| request.header("webhook-event-type")).collect::<Vec<_>>(),
        ["order.placed", "order.cooking"]
    );
    until("both notifications", async || kitchen.process.output().matches("push notification").count() == 2).await;
    assert_eq!(kitchen.process.output().matches("from its source").count(), 2);

    user.put("/cart/soup", 1).await.expect(200);
    let own_keys = deployment
        .redis
        .keys()
        .await
        .into_iter()
        .filter_map(|key| (!key.starts_with('{') || key.contains(":cache:")).then_some(key.clone()));
    let mut lifetimes = std::collections::BTreeMap::new();
    for key in own_keys {
        let [resource, _, _] = key.trim_start_matches("{bullhook}:cache:").split(':').collect::<Vec<_>>()[..] else {
            panic!("{key}")
        };
        lifetimes.insert(resource.to_owned(), deployment.redis.query::<u64>(("TTL", &key)).await.div_ceil(60));
    }
    assert_eq!(json!(lifetimes), json!({ "cart": 1440, "login": 1, "menu": 5, "order": 1440, "session": 1440 }));
    assert!(!deployment.redis.dump().await.contains("Private Lane"));

    deployment.redis.process.kill();
    assert_eq!(user.get("/menus/1").await.expect(200)["soup"], 700);
}

#[tokio::test]
async fn it_runs_with_no_settings() {
    let mut kitchen = Service::start(Process::command(binary("kitchen")).env("PORT", "0")).await;
    kitchen.post("/login", json!({ "user": 1, "password": "demo" })).await.expect(200);
    kitchen.process.signal(rig::Signal::SIGINT);
    assert!(kitchen.process.exit().await.success());
}

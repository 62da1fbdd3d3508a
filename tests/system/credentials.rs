//! An endpoint's credentials can be written but not read, and stay with their host.

use rig::{Api, Deployment, Process, Received, Receiver, Reply};
use serde_json::{Value, json};

use crate::{serving, text};

/// `me:hunter2`
const LOGIN: &str = "Basic bWU6aHVudGVyMg==";

fn with_login(login: &str, url: &str) -> String {
    url.replace("://", &format!("://{login}@"))
}

async fn next_request(api: &Api, receiver: &Receiver) -> Received {
    api.delivery_in("completed", &api.send(json!({})).await).await;
    receiver.received().pop().unwrap()
}

#[tokio::test]
async fn they_are_in_no_answer_and_no_log_and_a_mask_keeps_them() {
    let deployment = Deployment::new().await.set("BULLHOOK_LOG", "trace");
    let (api, receiver) = (deployment.serve().await, Receiver::ok());
    let cli = async |arguments: &[&str]| {
        let mut command = deployment.with("BULLHOOK_URL", &api.url).command("bullhook");
        Process::run(command.arg("endpoints").args(arguments)).await.unwrap()
    };
    let url = with_login("me:hunter2", &receiver.url);
    let added = cli(&["add", &url, "-H", "X-Key:  hunter2 ", "--json"]).await;
    let endpoint: Value = added.parse().unwrap();
    assert_eq!(endpoint["url"], with_login("me:***", &receiver.at("")));
    assert_eq!(endpoint["headers"], json!({ "X-Key": "***" }));

    let (id, path) = (text(&endpoint["id"]), format!("/v1/endpoints/{}", text(&endpoint["id"])));
    let moved = with_login("me:***", &receiver.at("moved"));
    let changed = api.patch(&path, json!({ "url": moved, "headers": { "x-key": "***", "x-new": "1" } })).await;
    let request = next_request(&api, &receiver).await;
    assert_eq!(request.path, "/moved");
    assert_eq!(["authorization", "x-key", "x-new"].map(|name| request.header(name)), [LOGIN, "hunter2", "1"]);

    let as_token = api.patch(&path, json!({ "url": with_login("hunter2", &receiver.url) })).await;
    api.patch(&path, json!({ "url": as_token.expect(200)["url"] })).await.expect(200);
    assert_eq!(next_request(&api, &receiver).await.header("authorization"), "Basic aHVudGVyMjo=");

    let mistaken = api.patch(&path, json!({ "headers": { "X-Key: hunter2": "" } })).await;
    mistaken.expect_problem(422, "headers.X-Key");
    api.patch(&path, json!({ "headers": { "x-other": "***" } })).await.expect_problem(422, "give the value itself");
    api.patch(&path, json!({ "headers": { "Authorization": "a" } })).await.expect_problem(422, "give one");
    api.post("/v1/endpoints", json!({ "url": moved })).await.expect_problem(422, "give the value itself");

    let listed = api.get("/v1/endpoints").await.text;
    let (shown, output) = (cli(&["show", id]).await, api.process.output());
    assert!(output.contains(r#""level":"TRACE""#));
    for seen in [added, changed.text, as_token.text, mistaken.text, listed, shown, output] {
        assert!(!seen.contains("hunter2") && !seen.contains(&LOGIN[6..]), "{seen:.2000}");
    }
}

#[tokio::test]
async fn they_do_not_follow_a_change_of_host() {
    let ((_deployment, api), old, new) = (serving().await, Receiver::ok(), Receiver::ok());
    let settings = json!({ "headers": { "X-Key": "hunter2" }, "external_id": "shop" });
    let path = format!("/v1/endpoints/{}", api.endpoint(&with_login("me:hunter2", &old.url), settings).await);
    let customer = api.with_key(text(&api.post("/v1/tenants/default/tokens", "").await.expect(201)["token"]));

    api.patch(&path, json!({ "url": new.url })).await.expect_problem(422, "headers: they do not follow");
    for mut change in [
        json!({ "url": with_login("me:***", &new.url), "headers": null }),
        json!({ "url": new.url, "headers": { "X-Key": "***" } }),
    ] {
        change["external_id"] = "shop".into();
        for caller in [&api.api, &customer] {
            caller.patch(&path, &change).await.expect_problem(422, "this host has none");
            caller.post("/v1/endpoints", &change).await.expect_problem(422, "this host has none");
        }
    }
    assert_eq!(customer.patch(&path, json!({ "url": new.url })).await.expect(200)["headers"], json!({}));
    let request = next_request(&api, &new).await;
    assert_eq!((request.header("x-key"), request.header("authorization"), old.count()), ("", "", 0));
}

#[tokio::test]
async fn a_rerun_import_revives_no_secret_and_can_leave_known_endpoints_alone() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    let secret = json!("whsec_c2VjcmV0IG9mIHR3ZW50eS1mb3VyIGJ5dGVz");
    let mut import = json!({ "url": receiver.at("imported"), "external_id": "shop", "secret": secret });
    let path = format!("/v1/endpoints/{}", text(&api.post("/v1/endpoints", &import).await.expect(201)["id"]));
    let mut rotated = Value::Null;
    for _ in 0..20 {
        rotated = api.post(&format!("{path}/rotate-secret"), json!({ "grace": 0 })).await.expect(200)["secret"].take();
    }
    assert_eq!(api.post("/v1/endpoints", &import).await.expect(201)["secret"], rotated);
    let request = next_request(&api, &receiver).await;
    assert!(request.is_signed_by(&rotated) && !request.is_signed_by(&secret));

    api.patch(&path, json!({ "url": receiver.at("changed") })).await.expect(200);
    import["if_exists"] = "keep".into();
    assert_eq!(api.post("/v1/endpoints", &import).await.expect(201)["url"], receiver.at("changed"));
    api.patch(&path, &import).await.expect_problem(422, "if_exists");
    import["external_id"] = Value::Null;
    api.post("/v1/endpoints", &import).await.expect_problem(422, "if_exists");
}

#[tokio::test]
async fn an_endpoint_may_name_its_own_user_agent() {
    let (_deployment, api) = serving().await;
    let firewall = Receiver::with(|request| {
        let agents: Vec<_> = request.headers.get_all("user-agent").iter().collect();
        Reply::status(if agents == ["Shop/2"] { 200 } else { 403 })
    });
    api.endpoint(&firewall.url, json!({ "headers": { "User-Agent": "Shop/2\n" } })).await;
    assert_eq!(next_request(&api, &firewall).await.attempt(), 1);
}

//! The four functions, each confined to a folder that holds only what the Dockerfile's last stage copies.

use rig::{Authority, Broker, Deployment, Receiver, Reply, Service, sample_event, workspace};
use serde_json::json;

#[tokio::test]
#[ignore = "make image"]
async fn its_binaries_need_nothing_else() {
    let root = workspace().join("target/image/root");
    // A container's runtime adds this file.
    std::fs::write(root.join("etc/hosts"), "127.0.0.1 localhost\n").unwrap();
    let (deployment, broker, authority) = (Deployment::new().await, Broker::start(), Authority::create());
    let receiver = Receiver::start(Some(authority.acceptor()), |request| {
        Reply::status(if request.attempt() == 1 { 500 } else { 200 })
    });
    // By name, since a static binary must resolve names with no library to load.
    let settings = broker
        .as_broker_of(&deployment)
        .with("REDIS_URL", format!("redis://localhost:{}", deployment.redis.port))
        .with("BULLHOOK_CA_PEM", std::fs::read_to_string(authority.file("ca.pem")).unwrap());
    let start = async |name: &str| {
        let mut confined = settings.command_for("unshare");
        confined.args(["--map-user=65532", "--map-group=65532", "--root"]).arg(&root).arg(format!("/bullhook-{name}"));
        Service::start(&mut confined).await
    };
    let (api, drain, deliver, replay) =
        tokio::join!(start("enqueue"), start("drain"), start("deliver"), start("replay"));
    broker.push_to(&[&deliver]);

    api.endpoint(&receiver.url.replace("127.0.0.1", "localhost"), json!({ "retry_schedule": [] })).await;
    let event = api.send(json!({})).await;
    api.delivery_in("dead", &event).await;
    assert_eq!(replay.invoke(sample_event("replay-all.json")).await["replayed"], 1);
    api.delivery_in("completed", &event).await;
    drain.invoke("").await;
}

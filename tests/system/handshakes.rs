//! Receivers whose TLS handshakes are slow, or never end.

use std::time::Duration;

use rig::{Action, Authority, Deployment, Proxy, Receiver, Reply, Service, busiest, millis, until};
use serde_json::json;

struct Far {
    api: Service,
    receiver: Receiver,
    url: String,
    _rest: (Deployment, Proxy, Authority),
}

impl Far {
    /// `handshake` is asked how long each one is to take.
    async fn start(reply: Duration, mut handshake: impl FnMut() -> Duration + Send + 'static) -> Self {
        const SERVER_HELLO: &[u8] = &[0x16, 3, 3];
        let authority = Authority::create();
        let deployment = Deployment::new().await.set("BULLHOOK_CA_FILE", authority.file("ca.pem").display());
        let receiver = Receiver::start(Some(authority.acceptor()), move |_| Reply::status(200).after(reply));
        let proxy = Proxy::to(receiver.port);
        proxy.now_with(move |bytes, is_reply| {
            if is_reply && bytes.starts_with(SERVER_HELLO) { Action::Delay(handshake()) } else { Action::Pass }
        });
        let url = format!("https://127.0.0.1:{}", proxy.port);
        Self { api: deployment.serve().await, receiver, url, _rest: (deployment, proxy, authority) }
    }
}

#[tokio::test]
async fn the_rate_holds_while_slow_handshakes_give_way_to_kept_connections() {
    let Far { api, receiver, url, .. } = &Far::start(millis(900), || millis(400)).await;
    api.endpoint(url, json!({ "concurrency": 50 })).await;
    api.send_many(25, json!({})).await;
    assert!(busiest(millis(800), &receiver.got(25).await) <= 10);
}

#[tokio::test]
async fn a_tenants_raised_limit_applies_after_a_slow_handshake() {
    let Far { api, receiver, url, .. } = &Far::start(Duration::ZERO, || millis(100)).await;
    api.put("/v1/tenants/default", json!({ "rate_limit": 0.001 })).await.expect(200);
    api.endpoint(url, json!({})).await;
    api.delivery_in("completed", &api.send_many(3, json!({})).await[0]).await;
    api.put("/v1/tenants/default", json!({ "rate_limit": 100 })).await.expect(200);
    assert_eq!(receiver.got(3).await.len(), 3);
}

#[tokio::test]
async fn handshakes_that_never_end_neither_delay_a_request_nor_keep_their_sockets() {
    let mut handshakes = [Duration::ZERO].into_iter();
    let far = Far::start(millis(5), move || handshakes.next().unwrap_or(10 * rig::PATIENCE)).await;
    let Far { api, receiver, url, .. } = &far;
    let endpoint = api.fast_endpoint(url, json!({ "timeout": "3s" })).await;
    api.delivery_in("completed", &api.send(json!({})).await).await;
    let at_first = api.process.descriptors();
    api.send_many(250, json!({})).await;
    api.emptied(&endpoint).await;
    assert!(receiver.received().iter().all(|request| request.attempt() == 1));
    assert!(api.process.descriptors() < at_first + 140);
    until("the sockets to be closed", async || api.process.descriptors() < at_first + 20).await;
}

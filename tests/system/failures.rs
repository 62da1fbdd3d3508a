//! Every way that a request can fail has a plain reason, and is retried.

use std::{convert::Infallible, net::TcpListener};

use axum::body::Body;
use rig::{Api, Authority, Deployment, Receiver, Reply, free_port, millis};
use serde_json::{Value, json};

use crate::{serving, text};

/// Sends one event to a new endpoint of its own, and gives its attempts once it is in `state`.
async fn attempts_at(api: &Api, url: &str, state: &str) -> Vec<Value> {
    api.endpoint(url, json!({ "tenant": url, "timeout": "2s", "retry_schedule": [0] })).await;
    let event = api.send(json!({ "tenant": url })).await;
    api.delivery_in(state, &event).await["attempts"].as_array().unwrap().clone()
}

#[tokio::test]
async fn each_failure_has_its_reason_and_is_retried() {
    let (_deployment, api) = serving().await;
    let elsewhere = Receiver::ok();
    let target = elsewhere.url.clone();
    let receiver = Receiver::with(move |request| match &request.path[1..] {
        "hang" => Reply::never(),
        "redirect" => Reply::status(307).header("location", &target),
        status => Reply::status(status.parse().unwrap()),
    });
    let untrusted = Receiver::start(Some(Authority::create().acceptor()), |_| Reply::status(200));
    let resetting = TcpListener::bind("127.0.0.1:0").unwrap();
    let reset_url = format!("http://{}", resetting.local_addr().unwrap());
    // Closing a socket with unread bytes resets it.
    std::thread::spawn(move || resetting.incoming().take(2).for_each(|socket| drop(socket.unwrap().peek(&mut [0]))));

    let redirect = format!("a redirect to {}, which is not followed", elsewhere.url);
    let cases = [
        (receiver.at("hang"), "timeout: no reply within 2s"),
        (receiver.at(404), "HTTP 404 Not Found"),
        (receiver.at(500), "HTTP 500 Internal Server Error"),
        (receiver.at("redirect"), &redirect),
        (format!("http://127.0.0.1:{}", free_port()), "connection refused"),
        (reset_url, "connection reset"),
        (untrusted.url.clone(), "TLS handshake failed: invalid peer certificate: UnknownIssuer"),
        // No DNS label may be this long, so the lookup fails without asking any server.
        (format!("http://{}.invalid", "a".repeat(64)), "DNS lookup of"),
    ];
    let check = async |(url, reason): &(String, &str)| {
        let attempts = attempts_at(&api, url, "dead").await;
        assert_eq!(attempts.len(), 2, "{url}");
        assert!(attempts.iter().all(|attempt| text(&attempt["error"]).contains(reason)), "{url}: {attempts:?}");
    };
    futures::future::join_all(cases.iter().map(check)).await;
    assert_eq!((elsewhere.count(), untrusted.count()), (0, 0));
}

#[tokio::test]
async fn a_private_ca_can_be_trusted() {
    let authority = Authority::create();
    let deployment = Deployment::new().await.set("BULLHOOK_CA_FILE", authority.file("ca.pem").display());
    let (api, receiver) =
        (deployment.serve().await, Receiver::start(Some(authority.acceptor()), |_| Reply::status(200)));
    assert_eq!(attempts_at(&api, &receiver.url, "completed").await.len(), 1);
}

#[tokio::test]
async fn an_endless_200_is_one_success() {
    let (_deployment, api) = serving().await;
    let receiver = Receiver::with(|request| {
        let (size, pause) = if request.path == "/flood" { (65536, millis(0)) } else { (1, millis(50)) };
        let chunks = futures::stream::unfold((), move |()| async move {
            tokio::time::sleep(pause).await;
            Some((Ok::<_, Infallible>("x".repeat(size)), ()))
        });
        Reply::status(200).body(Body::from_stream(chunks))
    });
    let flood = attempts_at(&api, &receiver.at("flood"), "completed").await;
    assert_eq!((flood.len(), text(&flood[0]["response"]).len()), (1, 1024));
    assert_eq!(attempts_at(&api, &receiver.at("trickle"), "completed").await.len(), 1);
    assert_eq!(receiver.count(), 2);
}

#[tokio::test]
async fn a_system_proxy_is_not_used() {
    let (proxy, receiver) = (Receiver::answering(502), Receiver::ok());
    let deployment = Deployment::new().await.set("HTTP_PROXY", &proxy.url).set("ALL_PROXY", &proxy.url);
    attempts_at(&*deployment.serve().await, &receiver.url, "completed").await;
    assert_eq!(proxy.count(), 0);
}

#[tokio::test]
async fn the_guard_checks_again_when_it_connects() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::ok());
    let (lenient, _strict) =
        (deployment.function("enqueue").await, deployment.with("BULLHOOK_ALLOW_NETWORKS", "").worker().await);
    for url in [receiver.url.clone(), format!("http://localhost:{}", receiver.port)] {
        assert!(text(&attempts_at(&lenient, &url, "dead").await[0]["error"]).starts_with("blocked"));
    }
    assert_eq!(receiver.count(), 0);
}

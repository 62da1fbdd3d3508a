//! Every way that a request can fail has a plain reason, and is retried.

use std::{
    convert::Infallible,
    io::{self, Read, Write},
    net::TcpListener,
};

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

/// The URL of a server that sends these bytes to its first two callers.
fn answering(bytes: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().take(2).flatten() {
            socket.read_exact(&mut [0]).and_then(|()| socket.write_all(bytes)).unwrap();
            let _ = io::copy(&mut socket, &mut io::sink());
        }
    });
    url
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
        (untrusted.url.clone(), "from an authority that is neither public nor in BULLHOOK_CA_FILE"),
        (receiver.url.replace("http", "https"), "TLS handshake failed: it does not speak TLS on this port"),
        (answering(b"\x15\x03\x03\x00\x02\x02\x28").replace("http", "https"), "it offers no cipher that we accept"),
        (answering(b"SSH-2.0-OpenSSH_9.2\r\n"), "the reply is not HTTP/1.0 or HTTP/1.1"),
        (answering(b"HTTP/1.1 500 Oops\r\ncontent-length: many\r\n\r\n"), "HTTP 500"),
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
async fn a_listed_certificate_is_trusted_as_a_servers_own_for_its_hosts_and_its_dates() {
    let cases = [
        (Authority::self_signed(&["127.0.0.1"], 2999), None),
        (Authority::self_signed(&[], 2999), None),
        (Authority::self_signed(&["elsewhere.test"], 2999), Some("its certificate is for another host")),
        (Authority::self_signed(&["127.0.0.1"], 2020), Some("its certificate has expired")),
    ];
    let listed: String = cases.iter().map(|(own, _)| std::fs::read_to_string(own.file("ca.pem")).unwrap()).collect();
    let deployment = Deployment::new().await.set("BULLHOOK_CA_PEM", listed);
    let api = deployment.serve().await;
    let unlisted = (Authority::self_signed(&["127.0.0.1"], 2999), Some("its certificate is self-signed"));
    for (own, refusal) in cases.into_iter().chain([unlisted]) {
        let receiver = Receiver::start(Some(own.acceptor()), |_| Reply::status(200));
        let attempts = attempts_at(&api, &receiver.url, if refusal.is_some() { "dead" } else { "completed" }).await;
        assert!(refusal.is_none_or(|words| text(&attempts[0]["error"]).contains(words)), "{attempts:?}");
    }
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

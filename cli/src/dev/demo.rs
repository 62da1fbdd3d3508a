//! A receiver that checks signatures, and two events for it: one that it takes, and one that it refuses once.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use serde_json::{Value, json};
use standardwebhooks::Webhook;
use tokio::{net::TcpListener, sync::Notify};

pub async fn run(api: &str, key: &str) -> Result<()> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let post = async |path: &str, body: Value| -> Result<Value> {
        Ok(client
            .post(format!("{api}{path}"))
            .bearer_auth(key)
            .json(&body)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?)
    };

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?);
    let endpoint = json!({ "url": url, "external_id": "demo", "status": "active", "retry_schedule": ["2s", "30s"] });
    let endpoint = post("/v1/endpoints", endpoint).await?;
    let verifier = Arc::new(Webhook::new(endpoint["secret"].as_str().context("the endpoint has no secret")?)?);
    let accepted = Arc::new(Notify::new());
    let receive = {
        let accepted = accepted.clone();
        async move |headers: HeaderMap, body: Bytes| answer(&verifier, &accepted, &headers, &body)
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());

    for event_type in ["demo.hello", "demo.flaky"] {
        post("/v1/events", json!({ "type": event_type, "payload": { "demo": true } })).await?;
        accepted.notified().await;
    }
    Ok(())
}

fn answer(verifier: &Webhook, accepted: &Notify, headers: &HeaderMap, body: &[u8]) -> StatusCode {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let (event_type, attempt) = (header("webhook-event-type"), header("webhook-attempt"));
    let (status, remark) = match (event_type, attempt) {
        _ if verifier.verify(body, headers).is_err() => (StatusCode::UNAUTHORIZED, "wrong signature"),
        ("demo.flaky", "1") => (StatusCode::SERVICE_UNAVAILABLE, "failing on purpose, so a retry follows in 2 s"),
        _ => (StatusCode::OK, "delivered, and the signature is valid"),
    };
    let body = String::from_utf8_lossy(body);
    eprintln!("demo receiver: {event_type} {body:.200}, attempt {attempt}: {status}: {remark}");
    if status.is_success() {
        accepted.notify_one();
    }
    status
}

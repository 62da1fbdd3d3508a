//! A receiver that checks signatures, and two events for it: one that it takes, and one that it refuses once.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::Notify};

use crate::remote::{Received, plain, receiver};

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
    let secret =
        endpoint["secret"].as_str().and_then(|secret| secret.parse().ok()).context("the endpoint has no secret")?;
    let accepted = Arc::new(Notify::new());
    let notified = accepted.clone();
    tokio::spawn(axum::serve(listener, receiver(&secret, move |request| answer(&notified, &request))?).into_future());

    for event_type in ["demo.hello", "demo.flaky"] {
        post("/v1/events", json!({ "type": event_type, "payload": { "demo": true } })).await?;
        accepted.notified().await;
    }
    Ok(())
}

fn answer(accepted: &Notify, Received { event_type, attempt, body, .. }: &Received) -> StatusCode {
    let (status, remark) = match (event_type.as_str(), attempt) {
        ("demo.flaky", 1) => (StatusCode::SERVICE_UNAVAILABLE, "failing on purpose, so a retry follows in 2 s"),
        _ => (StatusCode::OK, "delivered, and the signature is valid"),
    };
    eprintln!("demo receiver: {event_type} {:.200}, attempt {attempt}: {status}: {remark}", plain(body));
    if status.is_success() {
        accepted.notify_one();
    }
    status
}

//! `bullhook listen`

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, StatusCode},
};
use bullhook::{SigningSecret, Tenant, webhooks::Endpoint};
use reqwest::Method;
use serde::Serialize;
use serde_json::json;
use standardwebhooks::Webhook;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use super::{
    Client, Target,
    output::{plain, say},
};

#[derive(clap::Args)]
pub struct Options {
    /// On 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 9000)]
    port: u16,
    /// The secret of an endpoint that leads here. Without it, one is added for as long as this runs
    #[arg(long, env = "BULLHOOK_WEBHOOK_SECRET", hide_env_values = true)]
    secret: Option<SigningSecret>,
    /// Whose the added endpoint is
    #[arg(long, conflicts_with = "secret")]
    tenant: Option<Tenant>,
}

/// A request whose signature is valid.
#[derive(Serialize)]
pub struct Received {
    pub id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub attempt: u32,
    pub body: String,
}

pub async fn run(target: &Target, options: Options) -> Result<()> {
    let listener = TcpListener::bind(("127.0.0.1", options.port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}: choose another with --port", options.port))?;
    let (url, wants_json) = (format!("http://{}/", listener.local_addr()?), target.json);
    let is_unheard = Arc::new(Notify::new());
    let give_up = is_unheard.clone();
    let print = move |request: Received| {
        let Received { id, event_type, attempt, body } = &request;
        let line = if wants_json {
            json!(request).to_string()
        } else {
            plain(&format!("{id} {event_type}, attempt {attempt}, verified: {body}"))
        };
        if say(line).is_err() {
            give_up.notify_one();
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        StatusCode::NO_CONTENT
    };
    let (mut interrupted, mut terminated) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let serve = async |secret: SigningSecret| {
        eprintln!("Listening at {url}");
        tokio::select! {
            served = axum::serve(listener, receiver(&secret, print)?) => anyhow::Ok(served?),
            () = is_unheard.notified() => Ok(()),
            _ = interrupted.recv() => Ok(()),
            _ = terminated.recv() => Ok(()),
        }
    };
    if let Some(secret) = options.secret {
        return serve(secret).await;
    }
    let client = Client::new(target)?;
    let settings = json!({ "url": url, "tenant": options.tenant, "external_id": url, "status": "active" });
    let endpoint = client.fetch::<Endpoint>(client.post(&["endpoints"]).json(&settings)).await;
    let endpoint =
        endpoint.context("cannot add an endpoint; for a deployment, add one that leads here and pass its --secret")?;
    let served = serve(endpoint.secret.context("the endpoint has no secret")?).await;
    client.open(client.request(Method::DELETE, &["endpoints", endpoint.id.as_str()])).await?;
    served
}

/// Verifies each request with the Standard Webhooks authors' own library, and lets `answer` see those that pass.
pub fn receiver(
    secret: &SigningSecret,
    answer: impl Fn(Received) -> StatusCode + Clone + Send + Sync + 'static,
) -> Result<Router> {
    let verifier = Arc::new(Webhook::new(&secret.expose())?);
    Ok(Router::new().fallback(async move |headers: HeaderMap, body: Bytes| {
        if let Err(cause) = verifier.verify(&body, &headers) {
            eprintln!("Refused a request: {cause}");
            return StatusCode::UNAUTHORIZED;
        }
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default().to_owned();
        let (attempt, body) = (header("webhook-attempt").parse().unwrap_or(1), String::from_utf8_lossy(&body).into());
        answer(Received { id: header("webhook-id"), event_type: header("webhook-event-type"), attempt, body })
    }))
}

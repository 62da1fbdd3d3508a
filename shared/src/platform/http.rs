//! The functions as HTTP services, for Cloud Run and anywhere else that is not Lambda.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{FromRequest, Request, State},
    http::StatusCode,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use serde::Deserialize;
use tokio::{
    net::{TcpListener, TcpSocket},
    time::Instant,
};

use super::Function;
use crate::{
    api::{self, Deadline, KeyDigests, LargeBody, bearer, with_problem_fallbacks},
    app::{App, Receipt},
    broker::{Message, PubSubMessage},
    config::Host,
    error::{Error, Result},
    outbound::Verifier,
    shift, telemetry,
};

/// Just past the time that a stopping shift takes.
const GRACE_ON_STOP: Duration = shift::GRACE_ON_STOP.saturating_add(Duration::from_secs(1));

struct Private {
    app: Arc<App>,
    keys: KeyDigests,
    invokers: Option<(Verifier, Vec<String>)>,
    function: Function,
}

pub(super) fn router(app: &Arc<App>, function: Function) -> Router {
    let router = if function == Function::Enqueue {
        super::front(app)
    } else {
        let config = &app.backend.config;
        let invokers = config.invokers.clone().map(|invokers| (Verifier::new(invokers.issuer), invokers.accounts));
        let private = Private { app: app.clone(), keys: KeyDigests::new(config), invokers, function };
        let routes = Router::new().route("/", post(invoke)).route("/ready", get(ready));
        with_problem_fallbacks(health().merge(routes.with_state(Arc::new(private))))
    };
    // Cloud Run takes the CPU away once a request is answered.
    let is_throttled = app.backend.config.host == Host::CloudRun;
    if is_throttled || function != Function::Enqueue { router.layer(middleware::from_fn(flush_logs)) } else { router }
}

pub(super) fn health() -> Router {
    Router::new().route("/health", get(api::health))
}

/// Opens the port that the settings name.
pub fn bind(app: &App) -> Result<TcpListener> {
    let address = app.backend.config.listen;
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(1024)?;
        std::io::Result::Ok((listener.local_addr()?, listener))
    };
    let (address, listener) = bind().map_err(|cause| Error::Setting {
        name: "PORT",
        cause: format!("is not usable: cannot listen on {address}: {cause}"),
        example: "8081",
    })?;
    tracing::info!(%address, "listening");
    Ok(listener)
}

pub(super) async fn serve(app: &App, listener: TcpListener, router: Router) -> Result<()> {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let serving = axum::serve(listener, router).with_graceful_shutdown(app.stopping.clone().cancelled_owned());
    let overdue = async {
        app.stopping.cancelled().await;
        tokio::time::sleep(GRACE_ON_STOP).await;
    };
    tokio::select! {
        served = serving => served.map_err(|cause| Error::Internal(format!("the server stopped: {cause}"))),
        () = overdue => Ok(()),
    }
}

async fn flush_logs(request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    telemetry::flush();
    response
}

/// For a start-up probe: a new Cloud Run instance may be without its network for a while.
async fn ready(State(private): State<Arc<Private>>) -> Result<StatusCode> {
    // Unlike any other use of the store, this never migrates it.
    private.app.backend.store.needs_migration().await.map(|_| StatusCode::OK)
}

async fn invoke(State(private): State<Arc<Private>>, request: Request) -> Result<Response> {
    private.admit(bearer(request.headers())?).await?;
    let task = request.headers().get("x-cloudtasks-taskname").and_then(|name| name.to_str().ok()).map(str::to_owned);
    let body = LargeBody::from_request(request, &()).await?;
    // A caller that hangs up must not cut a shift off in the middle.
    let work = tokio::spawn(async move { private.run(body, task).await });
    work.await.map_err(|panic| Error::Internal(panic.to_string()))?
}

impl Private {
    async fn admit(&self, token: &str) -> Result<()> {
        if self.keys.is_api_key(token) {
            return Ok(());
        }
        let Some((verifier, accounts)) = &self.invokers else {
            return Err(Error::Unauthorized("Authorization: expected the API key".into()));
        };
        match verifier.verify(token).await?.verified_email() {
            Some(email) if accounts.iter().any(|account| account == email) => Ok(()),
            _ => Err(Error::Forbidden("Authorization: this account is not in BULLHOOK_INVOKERS".into())),
        }
    }

    async fn run(&self, body: LargeBody, task: Option<String>) -> Result<Response> {
        let (app, deadline) = (&self.app, Instant::now() + self.app.backend.config.shift);
        Ok(match self.function {
            Function::Replay => {
                Json(app.replay(&body.parse()?, Deadline::well_before(deadline).0).await?).into_response()
            }
            Function::Deliver if app.deliver(&[message(body, task)], deadline).await == [Receipt::Forget] => {
                StatusCode::NO_CONTENT.into_response()
            }
            Function::Deliver => return Err(Error::Unavailable("the message was not stored; the log says why".into())),
            Function::Drain => Json(app.drain(deadline).await?).into_response(),
            Function::Enqueue => unreachable!("it has a router of its own"),
        })
    }
}

/// A Pub/Sub push wraps its message. A Cloud Task's body is the message, and an empty one is a wake-up.
fn message(body: LargeBody, task: Option<String>) -> Message {
    #[derive(Deserialize)]
    struct Push {
        message: PubSubMessage,
    }
    match serde_json::from_slice::<Push>(&body.bytes) {
        Ok(push) => push.message.into(),
        Err(_) => Message { id: task, body: body.bytes, ..Message::default() },
    }
}

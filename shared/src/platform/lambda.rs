//! The functions on AWS Lambda.

use std::{sync::Arc, time::Duration};

use lambda_runtime::{Context, Diagnostic, LambdaEvent, service_fn};
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::time::Instant;
use tower::ServiceExt;

use super::Function;
use crate::{
    api::{self, Deadline},
    app::App,
    error::{Error, Result},
    json, telemetry,
    time::Timestamp,
};

pub(super) async fn serve(app: Arc<App>, function: Function) -> Result<()> {
    let app = &app;
    let ended = match function {
        Function::Enqueue => serve_api(app).await,
        Function::Drain | Function::Deliver => invoke(app, async |_, deadline| app.drain(deadline).await).await,
        Function::Replay => {
            let replay = async |event: Box<RawValue>, deadline| {
                app.replay(&json::parse(event.get().as_bytes())?, Deadline::well_before(deadline).0).await
            };
            invoke(app, replay).await
        }
    };
    ended.map_err(|cause| Error::Internal(format!("Lambda's runtime stopped: {cause}")))
}

async fn invoke<T: Serialize, F: Future<Output = Result<T>>>(
    app: &App,
    handle: impl Fn(Box<RawValue>, Instant) -> F,
) -> Result<(), lambda_runtime::Error> {
    let handle = &handle;
    lambda_runtime::run(service_fn(|event: LambdaEvent<Box<RawValue>>| async move {
        let answer = handle(event.payload, deadline(app, &event.context)).await;
        let answer = answer.map_err(|error| {
            let problem = api::Problem::from(error);
            Diagnostic { error_type: format!("Bullhook{}", problem.status), error_message: problem.detail }
        });
        telemetry::flush();
        answer
    }))
    .await
}

async fn serve_api(app: &Arc<App>) -> Result<(), lambda_runtime::Error> {
    use lambda_http::RequestExt;
    let router = &api::router(app.clone());
    lambda_http::run(service_fn(|mut request: lambda_http::Request| async move {
        let deadline = Deadline::well_before(deadline(app, &request.lambda_context()));
        request.extensions_mut().insert(deadline);
        let response = router.clone().oneshot(request).await;
        telemetry::flush();
        response
    }))
    .await
}

/// cargo-lambda's emulator gives a deadline that is not a time of day, and so seems long past.
fn deadline(app: &App, context: &Context) -> Instant {
    let left = context.deadline.checked_sub(Timestamp::now().millis()).map(Duration::from_millis);
    Instant::now() + left.unwrap_or(app.backend.config.shift)
}

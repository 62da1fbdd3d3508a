//! The functions on AWS Lambda.

use std::{sync::Arc, time::Duration};

use aws_lambda_events::sqs::{SqsBatchResponse, SqsEvent, SqsMessage};
use lambda_http::RequestExt;
use lambda_runtime::{Context, Diagnostic, LambdaEvent, service_fn};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::{sync::RwLock, time::Instant};
use tower::ServiceExt;

use super::{Function, gateway};
use crate::{
    api::{self, Deadline},
    app::{App, Receipt},
    broker::Message,
    error::{Error, Result},
    json, telemetry,
    time::Timestamp,
};

struct Lambda<'a> {
    app: &'a Arc<App>,
    /// Held for reading while an invocation runs.
    busy: RwLock<()>,
}

pub(super) async fn serve(app: Arc<App>, function: Function) -> Result<()> {
    let app = &app;
    let lambda = Lambda { app, busy: RwLock::default() };
    let replay = async |event: Box<RawValue>, deadline| {
        app.replay(&json::parse(event.get().as_bytes())?, Deadline::well_before(deadline).0).await
    };
    let serving = async {
        match function {
            Function::Enqueue => Box::pin(lambda.serve_api()).await,
            Function::Drain => lambda.serve(async |_: Box<RawValue>, deadline| app.drain(deadline).await).await,
            Function::Deliver => lambda.serve(async |event, deadline| Ok(deliver(app, event, deadline).await)).await,
            Function::Replay => lambda.serve(replay).await,
        }
    };
    let stopped = async {
        app.stopping.cancelled().await;
        drop(lambda.busy.write().await);
        // For the answer to reach the runtime.
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    tokio::select! {
        ended = Box::pin(serving) => ended.map_err(|cause| Error::Internal(format!("Lambda's runtime stopped: {cause}"))),
        () = stopped => Ok(()),
    }
}

impl Lambda<'_> {
    async fn serve<E, T, F>(&self, handle: impl Fn(E, Instant) -> F) -> Result<(), lambda_runtime::Error>
    where
        E: DeserializeOwned,
        T: Serialize,
        F: Future<Output = Result<T>>,
    {
        let handle = &handle;
        lambda_runtime::run(service_fn(|event: LambdaEvent<E>| async move {
            let answer = async { handle(event.payload, self.deadline(&event.context)).await.map_err(diagnose) };
            self.invocation(Box::pin(answer)).await
        }))
        .await
    }

    async fn serve_api(&self) -> Result<(), lambda_runtime::Error> {
        let router = &super::front(self.app);
        lambda_http::run(service_fn(|mut request: lambda_http::Request| async move {
            let deadline = Deadline::well_before(self.deadline(&request.lambda_context()));
            request.extensions_mut().insert(deadline);
            gateway::restore_path(&mut request);
            self.invocation(router.clone().oneshot(request)).await
        }))
        .await
    }

    async fn invocation<T>(&self, work: impl Future<Output = T>) -> T {
        let _busy = self.busy.read().await;
        let answer = work.await;
        telemetry::flush();
        answer
    }

    /// cargo-lambda's emulator gives a deadline that is not a time of day, and so seems long past.
    fn deadline(&self, context: &Context) -> Instant {
        let left = context.deadline.checked_sub(Timestamp::now().millis()).map(Duration::from_millis);
        Instant::now() + left.unwrap_or(self.app.backend.config.shift)
    }
}

async fn deliver(app: &App, event: SqsEvent, deadline: Instant) -> SqsBatchResponse {
    let messages: Vec<_> = event.records.into_iter().map(message).collect();
    let receipts = app.deliver(&messages, deadline).await;
    let mut response = SqsBatchResponse::default();
    for (message, _) in messages.into_iter().zip(receipts).filter(|(_, receipt)| *receipt == Receipt::Redeliver) {
        response.add_failure(message.id.unwrap_or_default());
    }
    response
}

fn message(record: SqsMessage) -> Message {
    let number = |name| record.attributes.get(name).and_then(|value| value.parse::<u64>().ok());
    Message {
        sent: number("SentTimestamp").map(Timestamp::from_millis),
        deliveries: number("ApproximateReceiveCount").unwrap_or(1) as u32,
        id: record.message_id,
        body: record.body.unwrap_or_default().into(),
        receipt: record.receipt_handle.unwrap_or_default(),
    }
}

fn diagnose(error: Error) -> Diagnostic {
    let problem = api::Problem::from(error);
    Diagnostic { error_type: format!("Bullhook{}", problem.status), error_message: problem.detail }
}

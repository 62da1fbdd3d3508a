//! The same traffic through BullMQ's crate with nothing added: no record, no limits, no signing. It shows what a bare
//! job costs Redis under the load that the others are measured with.

use std::sync::Arc;

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use bullmq::{Job, Queue, QueueOptions, Worker, WorkerOptions, options::RedisConnectionOptions, types::RemoveOnFinish};
use serde_json::{Value, json};

pub async fn run(role: &str) {
    let setting = |name| std::env::var(name).unwrap();
    let connection = RedisConnectionOptions::new().url(setting("REDIS_URL"));
    if role == "api" {
        let queue = Queue::with_options("bare", QueueOptions::new().connection(connection)).await.unwrap();
        let add = async |State(queue): State<Arc<Queue>>, body: String| {
            (StatusCode::ACCEPTED, Json(json!({ "id": queue.add("job", body).await.unwrap().id() })))
        };
        let router =
            Router::new().route("/v1/events", post(add)).fallback(async || (StatusCode::CREATED, r#"{"id":""}"#));
        let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{}", setting("PORT"))).await.unwrap();
        return axum::serve(listener, router.with_state(Arc::new(queue))).await.unwrap();
    }
    let options =
        WorkerOptions::new().connection(connection).concurrency(100).remove_on_complete(RemoveOnFinish::Bool(true));
    if role == "noop" {
        let nothing = |_: Job, _| async { Ok(Value::Null) };
        let worker = Worker::with_options("jobs-noop", nothing, options.prefix("{bullhook}")).await.unwrap();
        while worker.next_event().await.is_some() {}
        return;
    }
    let (client, url) = (reqwest::Client::builder().no_proxy().build().unwrap(), setting("RECEIVER_URL"));
    let send = move |job: Job, _| {
        let request = client.post(&url).body(job.data().as_str().unwrap().to_owned());
        async move { Ok(Value::from(request.send().await.unwrap().status().as_u16())) }
    };
    let worker = Worker::with_options("bare", send, options).await.unwrap();
    while worker.next_event().await.is_some() {}
}

//! A worker of BullMQ's crate with nothing added, which shows the most that no-op jobs could reach.

use bullmq::{Job, Worker, WorkerOptions, options::RedisConnectionOptions, types::RemoveOnFinish};
use serde_json::Value;

pub async fn run() {
    let connection = RedisConnectionOptions::new().url(std::env::var("REDIS_URL").unwrap());
    let options = WorkerOptions::new().connection(connection).prefix("{bullhook}").concurrency(100);
    let nothing = |_: Job, _| async { Ok(Value::Null) };
    let worker = Worker::with_options("jobs-noop", nothing, options.remove_on_complete(RemoveOnFinish::Bool(true)));
    let worker = worker.await.unwrap();
    while worker.next_event().await.is_some() {}
}

//! As functions: starting cold, being woken, riding out an outage, and holding a rate under Lambda's emulator.

use std::time::{Duration, Instant};

use rig::{Answer, Deployment, Lambda, Moto, Process, Receiver, Redis, Reply, Signal, until, workspace};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{Options, contender::Side, load, median, payloads};

pub async fn measure(options: &Options) {
    if options.wants("cold-start") {
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..5 * options.runs {
            ours.push(cold_start(Side::Bullhook).await);
            theirs.push(cold_start(Side::Node).await);
        }
        let (ours, theirs) = (median(ours), median(theirs));
        println!("cold-start       {ours:.1} vs {theirs:.0} ms to the first 202 = {:.0}x quicker", theirs / ours);
    }
    if options.wants("idle-drain") {
        idle_drain().await;
    }
    if options.wants("lambda-zips") {
        for name in ["Enqueue", "Drain", "Deliver", "Replay"] {
            let (built, zip) = (
                workspace().join(format!(".aws-sam/build/{name}Function/bootstrap")),
                workspace().join("target/bench.zip"),
            );
            Process::run(Process::command("python3").args(["-m", "zipfile", "-c"]).arg(&zip).arg(built)).await.unwrap();
            println!("lambda-zips      {name}: {:.1} MB", zip.metadata().unwrap().len() as f64 / 1e6);
        }
    }
    if options.wants("lambda-wake") {
        Stack::start().await.wake_ups().await;
    }
    if options.wants("lambda-outage") {
        Stack::start().await.outage().await;
    }
    if options.wants("lambda-rate") {
        Stack::start().await.rate().await;
    }
}

fn ms(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

async fn cold_start(side: Side) -> f64 {
    let (deployment, request) = (Deployment::new().await, load::request("/v1/events", &payloads::event(0, "1")));
    let began = Instant::now();
    let (api, _process) = side.start(&deployment, "api");
    while std::net::TcpStream::connect(api.url.trim_start_matches("http://")).is_err() {
        std::thread::sleep(Duration::from_micros(200));
    }
    load::Connection::open(&api).await.post(&request).await;
    ms(began.elapsed())
}

async fn idle_drain() {
    let deployment = Deployment::new().await;
    let (api, drain) = (deployment.function("enqueue").await, deployment.function("drain").await);
    load::flood(&api, 16, &[load::request("/v1/endpoints", r#"{"url":"http://127.0.0.1:9/"}"#)], 10_000).await;
    let mut times = Vec::new();
    for _ in 0..21 {
        let began = Instant::now();
        drain.invoke("").await;
        times.push(ms(began.elapsed()));
    }
    println!(
        "idle-drain       with 10,000 endpoints: {:.1} ms when cold, then {:.1} ms",
        times[0],
        median(times.clone())
    );
}

/// Enqueue, two instances of deliver, and replay, with SQS between them and no drain.
struct Stack {
    deployment: Deployment,
    moto: Moto,
    receiver: Receiver,
    enqueue: std::sync::Arc<Lambda>,
    delivers: Vec<std::sync::Arc<Lambda>>,
    replay: std::sync::Arc<Lambda>,
}

impl Stack {
    async fn start() -> Self {
        let moto = Moto::start().await.expect("run `make tools` first");
        let (deployment, receiver) = (Deployment::on(Redis::with("appendonly yes").await), Receiver::ok());
        let settings = moto.as_broker_of(&deployment);
        let start = |name| Lambda::start(name, &settings, &moto, 120);
        let (enqueue, one, other, replay) =
            tokio::join!(start("enqueue"), start("deliver"), start("deliver"), start("replay"));
        let endpoint =
            json!({ "url": receiver.url, "retry_schedule": ["6s"], "rate_limit": 1_000_000, "concurrency": 1000 });
        enqueue.http("POST", "/v1/endpoints", endpoint, 201).await;
        Self { deployment, moto, receiver, enqueue, delivers: vec![one, other], replay }
    }

    async fn post(&self, path: &str, body: impl ToString) -> Value {
        self.enqueue.http("POST", path, body, 202).await
    }

    async fn quiet(&self) {
        until("the shifts to end", async || self.moto.depth(&self.moto.queue).await == 0).await;
    }

    /// Milliseconds that the emulator has billed for enqueue, and for deliver.
    fn billed(&self) -> [f64; 2] {
        let of = |lambda: &std::sync::Arc<Lambda>| -> f64 {
            let output = lambda.process.output();
            output
                .split("Billed Duration: ")
                .skip(1)
                .map(|rest| rest.split(' ').next().unwrap().parse::<f64>().unwrap())
                .sum()
        };
        [of(&self.enqueue), self.delivers.iter().map(of).sum()]
    }

    async fn wake_ups(self) {
        let (_trigger, messages) = self.moto.trigger(self.delivers.clone());
        let (event, mut slowest) = (json!({ "type": "a", "payload": 1 }), Duration::ZERO);
        for count in 1..=10 {
            let posted = Instant::now();
            self.post("/v1/events", &event).await;
            slowest = slowest.max(self.receiver.got(count).await[count - 1].at - posted);
            self.quiet().await;
        }
        let ([enqueue, deliver], each) = (self.billed().map(|total| total / 10.0), messages.lock().len() as f64 / 10.0);
        println!(
            "lambda-wake      a lone event: at most {:.0} ms; billed {enqueue:.0} + {deliver:.0} ms, with {each} messages",
            ms(slowest)
        );

        self.receiver.now_answer(500);
        let path = format!("/v1/events/{}", self.post("/v1/events", &event).await["id"].as_str().unwrap());
        let due = async || self.enqueue.http("GET", &path, "", 200).await["deliveries"][0].take();
        let retry =
            rig::eventually("a failure", async || Some(due().await).filter(|delivery| delivery["state"] == "delayed"))
                .await;
        let dead =
            rig::eventually("the retry", async || Some(due().await).filter(|delivery| delivery["state"] == "dead"))
                .await;
        let time = |text: &Value| chrono::DateTime::parse_from_rfc3339(text.as_str().unwrap()).unwrap();
        let late = time(&dead["attempts"][1]["at"]) - time(&retry["next_attempt_at"]);
        self.quiet().await;
        let replayed = Instant::now();
        self.replay.invoke(json!({ "all": true })).await;
        let replay_took = self.receiver.got(13).await[12].at - replayed;
        println!("lambda-wake      a retry: {} ms late; a replay: {:.0} ms", late.num_milliseconds(), ms(replay_took));
    }

    async fn outage(self) {
        let _trigger = self.moto.trigger(self.delivers.clone());
        let random = || (0..260_000).map(|_| rand::random_range('a'..='z')).collect::<String>();
        let batch =
            json!({ "events": (0..16).map(|_| json!({ "type": "a", "payload": random() })).collect::<Vec<_>>() })
                .to_string();
        let (with_broker, without) = (
            self.moto.as_broker_of(&self.deployment).function("enqueue").await,
            self.deployment.function("enqueue").await,
        );
        self.deployment.redis.process.signal(Signal::SIGSTOP);
        let timed = async |request: std::pin::Pin<Box<dyn Future<Output = Answer> + '_>>, status| {
            let began = Instant::now();
            request.await.expect(status);
            ms(began.elapsed())
        };
        let refused = timed(Box::pin(without.post("/v1/events/batch", &batch)), 503).await;
        let accepted = timed(Box::pin(with_broker.post("/v1/events/batch", &batch)), 202).await;
        sleep(Duration::from_secs(45)).await;
        self.deployment.redis.process.signal(Signal::SIGCONT);
        let ended = Instant::now();
        let delivered = self.receiver.got(16).await[15].at - ended;
        println!(
            "lambda-outage    4 MiB with Redis hung: 503 in {refused:.0} ms, or 202 by SQS in {accepted:.0} ms; delivered {:.1} s after it ended",
            delivered.as_secs_f64()
        );
    }

    async fn rate(mut self) {
        const A_MINUTE: u32 = 10_000;
        self.receiver = Receiver::with(|_| Reply::status(200)).only_counting();
        self.enqueue
            .http(
                "POST",
                "/v1/endpoints",
                json!({ "url": self.receiver.url, "tenant": "t0", "rate_limit": 1_000_000, "concurrency": 1000 }),
                201,
            )
            .await;
        let (_trigger, messages) = self.moto.trigger(self.delivers.clone());
        let (event, began, mut peaks) =
            (payloads::event(0, &payloads::orders(1024)[0]), tokio::time::Instant::now(), [0; 5]);
        for number in 0..5 * A_MINUTE {
            tokio::time::sleep_until(began + Duration::from_secs(60) * number / A_MINUTE).await;
            let peak = &mut peaks[(number / A_MINUTE) as usize];
            *peak = (number as usize - self.receiver.count()).max(*peak);
            self.post("/v1/events", &event).await;
        }
        self.receiver.got(5 * A_MINUTE as usize).await;
        let took = began.elapsed().as_secs();
        self.quiet().await;
        let (before, count) = (self.billed(), messages.lock().len());
        println!(
            "lambda-rate      50,000 in {took} s; the largest backlog in each minute {peaks:?}; billed {:.0} + {:.0} s, with {count} messages",
            before[0] / 1e3,
            before[1] / 1e3
        );

        let (batch, began) = (format!(r#"{{"events":[{}]}}"#, vec![event; 100].join(",")), Instant::now());
        for _ in 0..1000 {
            self.post("/v1/events/batch", &batch).await;
        }
        self.receiver.got(150_000).await;
        let a_minute = 100_000.0 / began.elapsed().as_secs_f64() * 60.0;
        self.quiet().await;
        let [enqueue, deliver] = [0, 1].map(|function| (self.billed()[function] - before[function]) / 1e3);
        println!(
            "lambda-rate      100,000 in batches of 100: {a_minute:.0} a minute; billed {enqueue:.1} + {deliver:.1} s"
        );
    }
}

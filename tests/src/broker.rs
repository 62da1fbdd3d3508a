//! A stand-in for Pub/Sub and Cloud Tasks that pushes to the deliver function, and can lose, double and delay wake-ups.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use parking_lot::Mutex;
use reqwest::Method;
use serde_json::{Value, json};

use crate::{Answer, Api, Receiver, Reply, Settings, millis};

pub struct Broker {
    /// Has every request that was made of it.
    pub server: Receiver,
    pub state: Arc<Mutex<BrokerState>>,
}

#[derive(Default)]
pub struct BrokerState {
    /// Each push goes to any one of these.
    pub targets: Vec<Api>,
    /// While set, each wake-up is lost, doubled or late.
    pub is_unreliable: bool,
    /// Requests that deliver has yet to accept.
    pub requests_held: usize,
}

impl Broker {
    pub fn start() -> Self {
        let state = Arc::<Mutex<BrokerState>>::default();
        let shared = state.clone();
        let server = Receiver::with(move |request| {
            let call = request.json();
            let (body, wait, is_request) = match &call["task"] {
                Value::Null => {
                    let mut message = call["messages"][0].clone();
                    message["messageId"] = rand::random::<u64>().to_string().into();
                    (
                        json!({ "message": message }).to_string().into_bytes(),
                        Duration::ZERO,
                        message["attributes"]["kind"] != "wake",
                    )
                }
                task => {
                    let due = chrono::DateTime::parse_from_rfc3339(task["scheduleTime"].as_str().unwrap()).unwrap();
                    let wait = (due.to_utc() - chrono::Utc::now()).to_std().unwrap_or_default();
                    (STANDARD.decode(task["httpRequest"]["body"].as_str().unwrap()).unwrap(), wait, false)
                }
            };
            let mut state = shared.lock();
            // A broker may repeat or delay a request that it has accepted, but never loses one.
            let copies = if state.is_unreliable { rand::random_range(usize::from(is_request)..=2) } else { 1 };
            for _ in 0..copies {
                let lateness = if state.is_unreliable { millis(rand::random_range(0..3000)) } else { Duration::ZERO };
                state.requests_held += usize::from(is_request);
                tokio::spawn(push(shared.clone(), body.clone(), wait + lateness, is_request));
            }
            Reply::status(200).body("{}")
        });
        Self { server, state }
    }

    pub fn as_broker_of(&self, settings: &Settings) -> Settings {
        let host = format!("127.0.0.1:{}", self.server.port);
        settings
            .with("BULLHOOK_PUBSUB_TOPIC", "projects/test/topics/bullhook")
            .with("PUBSUB_EMULATOR_HOST", &host)
            .with("BULLHOOK_TASKS_QUEUE", "projects/test/locations/here/queues/timers")
            .with("CLOUD_TASKS_EMULATOR_HOST", &host)
            .with("BULLHOOK_TASKS_ACCOUNT", "invoker@test.iam.gserviceaccount.com")
            .with("BULLHOOK_DELIVER_URL", "https://deliver.example.com")
    }

    pub fn push_to(&self, targets: &[&Api]) {
        self.state.lock().targets = targets.iter().map(|&target| target.clone()).collect();
    }
}

async fn push(state: Arc<Mutex<BrokerState>>, body: Vec<u8>, mut wait: Duration, is_request: bool) {
    loop {
        tokio::time::sleep(std::mem::replace(&mut wait, millis(500))).await;
        let Some(target) = rand::seq::IndexedRandom::choose(&state.lock().targets[..], &mut rand::rng()).cloned()
        else {
            continue;
        };
        let answer = Answer::try_to(target.request(Method::POST, "/").body(body.clone())).await;
        if !is_request || answer.is_ok_and(|answer| answer.status == 204) {
            return state.lock().requests_held -= usize::from(is_request);
        }
    }
}

//! Either side, started the same way: a fresh Redis, an API process and a worker process, logging to files.

use std::time::Duration;

use rig::{API_KEY, Answer, Api, Authority, Deployment, Process, Proxy, free_port, until, workspace};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Bullhook,
    Node,
    Bare,
}

pub struct Contender {
    pub side: Side,
    pub api: Api,
    pub processes: Vec<Process>,
    pub deployment: Deployment,
    _far_redis: Option<Proxy>,
    /// A process that starts later reads its file too.
    _trusted: Authority,
}

impl Contender {
    /// The API alone.
    pub async fn start(side: Side, receiver_url: &str, trusted: Authority, redis_round_trip: Option<Duration>) -> Self {
        let ca = trusted.file("ca.pem");
        let mut deployment = Deployment::new()
            .await
            .set("BULLHOOK_CA_FILE", ca.display())
            .set("NODE_EXTRA_CA_CERTS", ca.display())
            .set("RECEIVER_URL", receiver_url);
        let far_redis = redis_round_trip.map(|round_trip| {
            let proxy = Proxy::to(deployment.redis.port);
            proxy
                .now_with(move |_, is_reply| if is_reply { rig::Action::Delay(round_trip) } else { rig::Action::Pass });
            deployment.settings = deployment.with("REDIS_URL", proxy.redis_url());
            proxy
        });
        let (api, process) = side.start(&deployment, "api");
        until("the API", async || Answer::try_to(api.request(reqwest::Method::GET, "/health")).await.is_ok()).await;
        Self { side, api, processes: vec![process], deployment, _far_redis: far_redis, _trusted: trusted }
    }

    pub async fn add_worker(&mut self) {
        self.processes.push(self.side.start(&self.deployment, "worker").1);
        until("the worker", async || self.deployment.redis.info::<usize>("blocked_clients").await > 0).await;
    }

    pub fn cpu(&self) -> Duration {
        self.processes.iter().map(Process::cpu).sum()
    }
}

impl Side {
    pub fn start(self, deployment: &Deployment, role: &str) -> (Api, Process) {
        let port = free_port();
        let settings = deployment.with("API_KEY", API_KEY).with("PORT", port).with("NODE_ENV", "production");
        let process = match self {
            Self::Bullhook if role == "api" => Process::spawn(&mut settings.command("bullhook-enqueue")),
            Self::Bullhook => Process::spawn(settings.command("bullhook").args(["serve", "--only", role])),
            Self::Bare => Process::spawn(settings.command("bench").arg("--bare")),
            Self::Node => {
                Process::spawn(settings.command_for("node").arg(workspace().join("bench/peer/peer.mjs")).arg(role))
            }
        };
        (Api::at(format!("http://127.0.0.1:{port}")), process)
    }
}

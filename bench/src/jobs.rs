//! Jobs that do nothing, worked off a full queue, beside Node's BullMQ and the Rust crate with nothing added.

use std::{process::ExitCode, time::Instant};

use bullhook::{
    Settings,
    jobs::{Job, Outcome, Processor, ProcessorSettings, Processors},
    platform::{self, Role},
};
use rig::{Deployment, Process, Service, millis, workspace};

use crate::{Options, contender::Side, load, median};

const JOBS: usize = 60_000;
/// The clock starts once so many are done, which leaves start-up out.
const WARM_UP: usize = 5000;

struct Noop;

impl Processor for Noop {
    const NAME: &str = "noop";
    type Arguments = ();

    fn settings(&self) -> ProcessorSettings {
        ProcessorSettings { concurrency: 100, ..ProcessorSettings::default() }
    }

    async fn process(&self, _: Job<()>) -> Outcome {
        Outcome::done(())
    }
}

pub fn host(role: &str) -> ExitCode {
    platform::main(async {
        let app = platform::start(Settings::from_env(), Processors::new().with(Noop)).await?;
        platform::serve(app, if role == "api" { Role::Api } else { Role::Worker }).await
    })
}

pub async fn measure(options: &Options) {
    if !options.wants("jobs") {
        return;
    }
    let mut sides = [("Bullhook", Side::Bullhook), ("Node", Side::Node), ("the bare crate", Side::Bare)]
        .map(|(name, side)| (name, side, Vec::new()));
    for _ in 0..options.runs {
        for (_, side, runs) in &mut sides {
            runs.push(run(*side).await);
        }
    }
    for (name, _, runs) in sides {
        let [rate, cpu, redis] = [0, 1, 2].map(|figure| median(runs.iter().map(|run| run[figure])));
        println!("jobs             {name}: {rate:.0}/s | worker CPU {cpu:.1} µs | Redis {redis:.0} µs");
    }
}

/// Jobs a second, and microseconds of the worker's and of Redis's CPU for each.
async fn run(side: Side) -> [f64; 3] {
    let deployment = Deployment::new().await;
    let worker = if side != Side::Bullhook {
        let node = |arguments: &[&str]| {
            let mut command = deployment.with("NODE_ENV", "production").command_for("node");
            command.arg(workspace().join("bench/peer/noop.mjs")).args(arguments);
            command
        };
        Process::run(&mut node(&["fill", &JOBS.to_string()])).await.unwrap();
        match side {
            Side::Node => Process::spawn(&mut node(&["work"])),
            _ => Process::spawn(deployment.command("bench").arg("--bare")),
        }
    } else {
        let api = Service::start(deployment.command("bench").args(["--noop", "api"])).await;
        load::flood(&api, 64, &[load::request("/v1/jobs", r#"{"processor":"noop"}"#)], JOBS).await;
        Process::spawn(deployment.command("bench").args(["--noop", "worker"]))
    };
    let mut redis = deployment.redis.connect().await;
    let mut once_left = async |most: usize| loop {
        let left: usize = redis::Cmd::llen("{bullhook}:jobs-noop:wait").query_async(&mut redis).await.unwrap();
        if left <= most {
            break (left, Instant::now(), worker.cpu(), deployment.redis.cpu());
        }
        tokio::time::sleep(millis(10)).await;
    };
    let (before, after) = (once_left(JOBS - WARM_UP).await, once_left(0).await);
    let each = |time: std::time::Duration| time.as_secs_f64() * 1e6 / before.0 as f64;
    [1e6 / each(after.1 - before.1), each(after.2 - before.2), each(after.3 - before.3)]
}

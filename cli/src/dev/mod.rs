//! `bullhook dev`: `serve`, with everything that it needs made on the spot.

mod demo;
mod home;
mod redis;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use bullhook::{
    Settings,
    platform::{self, Role},
};

use self::{home::Home, redis::PrivateRedis};

/// Settings that could tie a local run to a real deployment.
const FOREIGN: &[&str] = &[
    "REDIS_PASSWORD",
    "REDIS_CA_FILE",
    "REDIS_CA_PEM",
    "REDIS_URL_SECRET",
    "REDIS_PASSWORD_SECRET",
    "BULLHOOK_SQS_URL",
    "BULLHOOK_PUBSUB_TOPIC",
];

#[derive(clap::Args)]
pub struct Options {
    /// Where the keys and Redis's data are kept
    #[arg(long, default_value = ".bullhook")]
    dir: PathBuf,
    /// Start a receiver too, and show a delivery and a retry
    #[arg(long)]
    demo: bool,
}

pub async fn run(options: Options) -> Result<()> {
    let home = Home::open(&options.dir)?;
    let redis = PrivateRedis::start(&home).await?;
    let mut settings = Settings::from_env();
    FOREIGN.iter().for_each(|name| settings.set(*name, ""));
    settings.set("REDIS_URL", &redis.url);
    for (name, default) in [
        ("BULLHOOK_API_KEY", home.keys.api_key.as_str()),
        ("BULLHOOK_ENCRYPTION_KEY", &home.keys.encryption_key),
        ("BULLHOOK_ALLOW_NETWORKS", "127.0.0.0/8,::1"),
    ] {
        if settings.text(name).is_none() {
            settings.set(name, default);
        }
    }
    let key =
        settings.text("BULLHOOK_API_KEY").and_then(|keys| keys.split(',').next()).unwrap_or_default().trim().to_owned();

    let outcome = async {
        let app = platform::start(settings, bullhook::jobs::built_in()).await?;
        let listener = platform::bind(&app)?;
        let url = format!("http://{}", listener.local_addr()?);
        let introduction = async {
            if options.demo {
                demo::run(&url, &key).await?;
            }
            // After the log lines that are on their way.
            tokio::time::sleep(Duration::from_millis(100)).await;
            greet(&url, &key, &options);
            std::future::pending().await
        };
        tokio::select! {
            served = platform::serve_on(app, Role::Both, Some(listener)) => Ok(served?),
            failed = introduction => failed,
        }
    };
    let outcome = outcome.await;
    redis.stop().await?;
    outcome
}

fn greet(url: &str, key: &str, options: &Options) {
    eprintln!(
        "\nBullhook is running at {url}, and keeps its data in {}. Send an event:\n\n  \
         curl {url}/v1/events -H 'Authorization: Bearer {key}' -d '{{\"type\":\"order.paid\",\"payload\":{{\"id\":42}}}}'\n",
        options.dir.display()
    );
}

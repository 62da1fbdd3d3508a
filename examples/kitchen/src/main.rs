//! A small food-ordering service on the Bullhook library. The README beside it has a walk through.

mod cart;
mod login;
mod menu;
mod orders;
mod push;
mod refusal;

use std::{process::ExitCode, sync::Arc};

use axum::{
    Router,
    routing::{get, post, put},
};
use bullhook::{
    App, Settings,
    jobs::Processors,
    local::PrivateRedis,
    platform::{self, Role},
    webhooks::EndpointChange,
};
use redis::aio::{ConnectionManager, ConnectionManagerConfig};

struct Kitchen {
    app: Arc<App>,
    /// For subscriptions, each of which needs a connection of its own.
    client: redis::Client,
    redis: ConnectionManager,
    menus: menu::Source,
}

type State = axum::extract::State<Arc<Kitchen>>;

fn main() -> ExitCode {
    platform::main(async {
        let (mut settings, folder) = (Settings::from_env(), tempfile::tempdir()?);
        if settings.text("REDIS_URL").is_some() {
            return run(settings).await;
        }
        let redis = PrivateRedis::start(folder.path()).await?;
        settings.set("REDIS_URL", &redis.url);
        settings.set("BULLHOOK_API_KEY", random_id());
        settings.set("BULLHOOK_ENCRYPTION_KEY", random_id());
        settings.set("BULLHOOK_ALLOW_NETWORKS", "127.0.0.0/8");
        run(settings).await.and(redis.stop().await.map_err(Into::into))
    })
}

async fn run(settings: Settings) -> anyhow::Result<()> {
    let app = platform::start(settings.clone(), Processors::new().with(push::Push)).await?;
    if let Some(url) = settings.text("ORDER_WEBHOOK_URL") {
        let secret = settings.text("ORDER_WEBHOOK_SECRET").map(str::parse).transpose().map_err(anyhow::Error::msg)?;
        let (url, external_id) = (Some(url.into()), Some("orders".parse().ok()));
        app.create_endpoint(EndpointChange { url, secret, external_id, ..Default::default() }).await?;
    }
    let client = redis::Client::open(settings.text("REDIS_URL").unwrap_or_default())?;
    let redis =
        client.get_connection_manager_with_config(ConnectionManagerConfig::new().set_number_of_retries(1)).await?;
    let kitchen = Kitchen { app: app.clone(), client, redis, menus: menu::Source::stocked() };
    let routes = Router::new()
        .route("/menus/{restaurant}", get(menu::read).put(menu::change))
        .route("/login", post(login::log_in))
        .route("/cart", get(cart::read))
        .route("/cart/{dish}", put(cart::set))
        .route("/menus/{restaurant}/orders", post(orders::place))
        .route("/orders/{id}/status", get(orders::follow).put(orders::advance))
        .with_state(Arc::new(kitchen));

    // The worker runs here too. Deployed as functions, the same `Processors` would go to `platform::run`.
    tokio::select! {
        served = axum::serve(platform::bind(&app)?, routes) => Ok(served?),
        worked = platform::serve_on(app.clone(), Role::Worker, None) => Ok(worked?),
    }
}

fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}

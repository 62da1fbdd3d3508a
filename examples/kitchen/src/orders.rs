//! Orders. Each change of status goes out three ways: live over pub/sub, as a push notification, and as a webhook.

use axum::{
    Json,
    extract::Path,
    http::StatusCode,
    response::{IntoResponse, Sse, sse::Event},
};
use bullhook::{
    jobs::{NewJob, Processor},
    webhooks::NewEvent,
};
use futures::{StreamExt, stream};
use redis::{AsyncCommands, ExistenceCheck, SetExpiry, SetOptions};
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;

use crate::{
    Kitchen, State,
    cart::{self, Cart},
    login::{Staff, User},
    menu,
    push::{Notification, Push},
    random_id,
    refusal::{Refusal, Result},
};

const KEPT_SECONDS: u64 = 24 * 60 * 60;
const STATUSES: [&str; 4] = ["placed", "cooking", "ready", "delivered"];
const NO_ORDER: Refusal = Refusal(StatusCode::NOT_FOUND, "no such order");

#[derive(Serialize, Deserialize)]
pub struct Order {
    id: String,
    user: u32,
    address: String,
    dishes: Cart,
    cents: u64,
    status: String,
}

#[derive(Deserialize)]
pub struct Checkout {
    address: String,
}

pub async fn place(
    kitchen: State,
    User(user): User,
    Path(restaurant): Path<u32>,
    Json(Checkout { address }): Json<Checkout>,
) -> Result<Json<Order>> {
    // A double click must not order one cart twice.
    let (mut redis, lock) = (kitchen.redis.clone(), format!("checkout:{user}:lock"));
    let once = SetOptions::default().conditional_set(ExistenceCheck::NX).with_expiration(SetExpiry::EX(30));
    if !redis.set_options::<_, _, bool>(&lock, 1, once).await? {
        return Err(Refusal(StatusCode::CONFLICT, "this cart is being ordered already"));
    }
    let order = order_cart(&kitchen, user, restaurant, address).await;
    redis.del::<_, ()>(lock).await?;
    order.map(Json)
}

async fn order_cart(kitchen: &State, user: u32, restaurant: u32, address: String) -> Result<Order> {
    let (menu, Json(dishes)) = (menu::of(kitchen, restaurant).await?, cart::read(kitchen.clone(), User(user)).await?);
    let price = |(dish, &quantity)| Some(u64::from(*menu.get::<String>(dish)?) * u64::from(quantity));
    let cents = dishes.iter().map(price).sum::<Option<u64>>().filter(|_| !dishes.is_empty());
    let cents =
        cents.ok_or(Refusal(StatusCode::CONFLICT, "the cart is empty, or has a dish that is not on this menu"))?;
    let order = Order { id: random_id(), user, address, dishes, cents, status: "placed".into() };
    announce(kitchen, &order).await?;
    kitchen.redis.clone().del::<_, ()>(cart::key(user)).await?;
    Ok(order)
}

pub async fn advance(kitchen: State, _: Staff, Path(id): Path<String>, status: String) -> Result<()> {
    let order = load(&kitchen, &id).await?;
    if !STATUSES.iter().skip_while(|&&earlier| earlier != order.status).any(|&later| later == status) {
        return Err(Refusal(StatusCode::UNPROCESSABLE_ENTITY, "expected cooking, ready or delivered, in that order"));
    }
    announce(&kitchen, &Order { status, ..order }).await
}

/// Server-sent events: the status now, and then each change.
pub async fn follow(kitchen: State, User(user): User, Path(id): Path<String>) -> Result<impl IntoResponse> {
    // Subscribing comes before reading, so that no change falls between the two.
    let mut changes = kitchen.client.get_async_pubsub().await?;
    changes.subscribe(channel(&id)).await?;
    let order = Some(load(&kitchen, &id).await?).filter(|order| order.user == user).ok_or(NO_ORDER)?;
    let statuses = stream::iter([Ok(order.status)]).chain(changes.into_on_message().map(|change| change.get_payload()));
    Ok(Sse::new(statuses.map(|status| status.map(|status: String| Event::default().data(status)))))
}

/// The idempotency keys make it safe to set a status again after a failure half way.
async fn announce(kitchen: &Kitchen, order: &Order) -> Result<()> {
    let Order { id, user, status, .. } = order;
    let (mut redis, idempotency_key) = (kitchen.redis.clone(), format!("{id} {status}").parse().ok());
    // It holds an address, so it is encrypted with the deployment's key.
    redis.set_ex::<_, _, ()>(key(id), kitchen.app.vault().seal_json(&key(id), order), KEPT_SECONDS).await?;

    let (payload, event_type) = (to_raw_value(order)?, format!("order.{status}").parse().expect("a known status"));
    let event = NewEvent { idempotency_key: idempotency_key.clone(), ..NewEvent::new(event_type, &payload) };
    kitchen.app.publish(event, None).await?;

    let notification = to_raw_value(&Notification { user: *user, text: format!("Your order is {status}") })?;
    let job =
        NewJob { processor: Push::NAME.into(), arguments: Some(&notification), idempotency_key, ..NewJob::default() };
    kitchen.app.add_job(job, None).await?;
    Ok(redis.publish(channel(id), status).await?)
}

async fn load(kitchen: &Kitchen, id: &str) -> Result<Order> {
    let sealed: Option<Vec<u8>> = kitchen.redis.clone().get(key(id)).await?;
    Ok(kitchen.app.vault().open_json(&key(id), sealed.ok_or(NO_ORDER)?)?)
}

fn key(id: &str) -> String {
    format!("order:{id}:details")
}

fn channel(id: &str) -> String {
    format!("order:{id}:status")
}

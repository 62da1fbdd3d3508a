//! A user's cart: a hash from dish to quantity, kept for a day after its last change.

use std::collections::BTreeMap;

use axum::{Json, extract::Path};
use redis::AsyncCommands;

use crate::{State, login::User, refusal::Result};

const KEPT_SECONDS: i64 = 24 * 60 * 60;

pub type Cart = BTreeMap<String, u8>;

pub async fn read(kitchen: State, User(user): User) -> Result<Json<Cart>> {
    Ok(Json(kitchen.redis.clone().hgetall(key(user)).await?))
}

pub async fn set(kitchen: State, User(user): User, Path(dish): Path<String>, Json(quantity): Json<u8>) -> Result<()> {
    let mut change = redis::pipe();
    match quantity {
        0 => change.hdel(key(user), dish),
        _ => change.hset(key(user), dish, quantity),
    };
    Ok(change.expire(key(user), KEPT_SECONDS).atomic().exec_async(&mut kitchen.redis.clone()).await?)
}

pub fn key(user: u32) -> String {
    format!("cart:{user}:items")
}

//! Logging in, five tries a minute. Every user's password is `demo`: the limit is what this shows.

use std::sync::Arc;

use axum::{
    Json,
    extract::FromRequestParts,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};
use redis::AsyncCommands;
use serde::Deserialize;

use crate::{
    Kitchen, State, random_id,
    refusal::{Refusal, Result},
};

const TRIES_A_MINUTE: u32 = 5;
const SESSION_SECONDS: u64 = 24 * 60 * 60;
const STAFF: u32 = 0;

#[derive(Deserialize)]
pub struct Credentials {
    user: u32,
    password: String,
}

/// Answers a bearer token.
pub async fn log_in(kitchen: State, Json(Credentials { user, password }): Json<Credentials>) -> Result<String> {
    let (mut redis, key) = (kitchen.redis.clone(), format!("login:{user}:attempts"));
    // One transaction, so that no try goes uncounted and no counter is left without a TTL.
    let mut count = redis::pipe();
    count.atomic().incr(&key, 1).cmd("EXPIRE").arg((&key, 60, "NX")).ignore();
    let (tries,): (u32,) = count.query_async(&mut redis).await?;
    if tries > TRIES_A_MINUTE {
        return Err(Refusal(StatusCode::TOO_MANY_REQUESTS, "too many tries: wait a minute"));
    } else if password != "demo" {
        return Err(Refusal(StatusCode::UNAUTHORIZED, "wrong password"));
    }
    let token = random_id();
    redis.set_ex::<_, _, ()>(session_key(&token), user, SESSION_SECONDS).await?;
    Ok(token)
}

fn session_key(token: &str) -> String {
    format!("session:{token}:user")
}

pub struct User(pub u32);

/// User 0, who changes menus and moves orders on.
pub struct Staff;

impl FromRequestParts<Arc<Kitchen>> for User {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, kitchen: &Arc<Kitchen>) -> Result<Self> {
        let token = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let user: Option<u32> = kitchen.redis.clone().get(session_key(token.unwrap_or_default())).await?;
        user.map(Self).ok_or(Refusal(StatusCode::UNAUTHORIZED, "log in first"))
    }
}

impl FromRequestParts<Arc<Kitchen>> for Staff {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, kitchen: &Arc<Kitchen>) -> Result<Self> {
        match User::from_request_parts(parts, kitchen).await? {
            User(STAFF) => Ok(Self),
            _ => Err(Refusal(StatusCode::FORBIDDEN, "only staff may")),
        }
    }
}

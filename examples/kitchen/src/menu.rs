//! Menus, behind a cache-aside that lasts five minutes.

use std::{collections::BTreeMap, time::Duration};

use axum::{Json, extract::Path, http::StatusCode};
use tokio::sync::RwLock;

use crate::{
    Kitchen, State,
    login::Staff,
    refusal::{Refusal, Result},
};

const CACHED_FOR: Duration = Duration::from_secs(5 * 60);

/// Prices in cents, by dish.
pub type Menu = BTreeMap<String, u32>;

/// Stands where a database would.
pub struct Source(RwLock<BTreeMap<u32, Menu>>);

impl Source {
    pub fn stocked() -> Self {
        Self(RwLock::new([(1, [("soup".into(), 650), ("dumplings".into(), 900)].into())].into()))
    }

    async fn load(&self, restaurant: u32) -> Result<Menu> {
        tracing::info!(restaurant, "menu read from its source");
        self.0.read().await.get(&restaurant).cloned().ok_or(Refusal(StatusCode::NOT_FOUND, "no such restaurant"))
    }
}

/// With Redis down, this goes to the source.
pub async fn of(kitchen: &Kitchen, restaurant: u32) -> Result<Menu> {
    kitchen.app.cache().get_or_load(&key(restaurant), CACHED_FOR, kitchen.menus.load(restaurant)).await
}

pub async fn read(kitchen: State, Path(restaurant): Path<u32>) -> Result<Json<Menu>> {
    of(&kitchen, restaurant).await.map(Json)
}

pub async fn change(kitchen: State, _: Staff, Path(restaurant): Path<u32>, Json(menu): Json<Menu>) -> Result<()> {
    kitchen.menus.0.write().await.insert(restaurant, menu);
    Ok(kitchen.app.cache().invalidate(&key(restaurant)).await?)
}

fn key(restaurant: u32) -> String {
    format!("menu:{restaurant}:items")
}

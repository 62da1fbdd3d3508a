//! Which of a tenant's endpoints want which event types.

use std::{collections::HashMap, sync::Arc};

use moka::{future::Cache, ops::compute::Op};

use crate::{
    error::{Error, Result},
    id::{Target, Tenant, TypePattern},
    store::Store,
    time::{MINUTE, Timestamp},
};

/// Across all tenants.
const ROUTES_CACHED: u64 = 200_000;

/// A cache that may be stale but cannot mislead: the script that stores an event checks the version it was matched by.
pub(super) struct Routes {
    store: Arc<Store>,
    cache: Cache<Tenant, Arc<Table>>,
}

#[derive(Default)]
pub(super) struct Table {
    pub version: Arc<str>,
    endpoints: Vec<Route>,
    /// Positions in `endpoints`, by an exact type, by a prefix with its dot, or by the empty prefix.
    by_type: HashMap<String, Vec<usize>>,
    by_prefix: HashMap<String, Vec<usize>>,
    /// Patterns with a `*` anywhere else, which are tried one by one.
    by_pattern: HashMap<TypePattern, Vec<usize>>,
}

pub(super) struct Route {
    pub target: Target,
    pub created: Timestamp,
}

impl Routes {
    pub fn new(store: Arc<Store>) -> Self {
        let weigh = |_: &Tenant, table: &Arc<Table>| table.endpoints.len() as u32 + 4;
        Self {
            store,
            cache: Cache::builder().max_capacity(ROUTES_CACHED).weigher(weigh).time_to_live(5 * MINUTE).build(),
        }
    }

    pub async fn cached(&self, tenant: &Tenant) -> Result<Arc<Table>> {
        if let Some(table) = self.cache.get(tenant).await {
            return Ok(table);
        }
        Box::pin(self.cache.try_get_with_by_ref(tenant, self.load(tenant))).await.map_err(Arc::unwrap_or_clone)
    }

    /// A table at least as new as every change that was made before this call.
    pub async fn fresh(&self, tenant: &Tenant) -> Result<Arc<Table>> {
        let version = self.version(tenant).await?;
        let refresh = async |cached: Option<moka::Entry<Tenant, Arc<Table>>>| match cached {
            Some(cached) if cached.value().version == version => Ok(Op::Nop),
            _ => self.load(tenant).await.map(Op::Put),
        };
        let computed = self.cache.entry_by_ref(tenant).and_try_compute_with(refresh).await?;
        computed
            .into_entry()
            .map(moka::Entry::into_value)
            .ok_or_else(|| Error::Internal("no routes were cached".into()))
    }

    async fn version(&self, tenant: &Tenant) -> Result<Arc<str>> {
        let version: Option<String> =
            self.store.query(&redis::Cmd::get(self.store.keys.tenant_routes_version(tenant))).await?;
        Ok(version.as_deref().unwrap_or("none").into())
    }

    async fn load(&self, tenant: &Tenant) -> Result<Arc<Table>> {
        // The version is read first, so a change during the scan shows as a stale table.
        let mut table = Table { version: self.version(tenant).await?, ..Table::default() };
        let routes: HashMap<Target, String> = self.store.scan("HSCAN", &self.store.keys.tenant_routes(tenant)).await?;
        for (target, route) in routes {
            table.add(target, &route);
        }
        Ok(Arc::new(table))
    }
}

impl Table {
    /// A route is stored as its endpoint's time of creation, then its patterns, with spaces between.
    fn add(&mut self, target: Target, route: &str) {
        let mut words = route.split(' ');
        let created = Timestamp(words.next().and_then(|time| time.parse().ok()).unwrap_or_default());
        for pattern in words {
            let positions = match pattern.split_once('*') {
                None => self.by_type.entry(pattern.into()).or_default(),
                Some((prefix, "")) if prefix.is_empty() || prefix.ends_with('.') => {
                    self.by_prefix.entry(prefix.into()).or_default()
                }
                Some(_) => {
                    let Ok(pattern) = pattern.parse() else { continue };
                    self.by_pattern.entry(pattern).or_default()
                }
            };
            positions.push(self.endpoints.len());
        }
        self.endpoints.push(Route { target, created });
    }

    pub fn is_empty(&self) -> bool {
        self.endpoints.is_empty()
    }

    /// Each endpoint that wants this type, once. `order.*` wants `order.paid` and `order.item.added`, but not `order`.
    pub fn matching(&self, event_type: &str) -> Vec<&Route> {
        let prefixes = event_type.match_indices('.').map(|(dot, _)| &event_type[..=dot]).chain([""]);
        let lists = prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).chain(self.by_type.get(event_type));
        let others = self.by_pattern.iter().filter(|(pattern, _)| pattern.matches(event_type)).map(|(_, list)| list);
        let mut positions: Vec<usize> = lists.chain(others).flatten().copied().collect();
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|position| &self.endpoints[position]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_segments_and_an_endpoint_matches_once() {
        let mut table = Table::default();
        for (target, route) in
            [("all", "1 *"), ("orders", "1 order.* order.paid"), ("bare", "1 order"), ("items", "1 order.item.*")]
        {
            table.add(target.parse().unwrap(), route);
        }
        let matching = |name| table.matching(name).iter().map(|route| route.target.to_string()).collect::<Vec<_>>();
        assert_eq!(matching("order.paid"), ["all", "orders"]);
        assert_eq!(matching("order.item.added"), ["all", "orders", "items"]);
        assert_eq!(matching("order"), ["all", "bare"]);
        assert_eq!(matching("orders.paid"), ["all"]);
    }
}

//! Finds the tenants whose names begin with another's and go on with `/` or `?`, which a gateway can confuse with it.

use redis::{
    FromRedisValue,
    cluster_routing::{Route, RoutingInfo, SingleNodeRoutingInfo, SlotAddr},
};
use tokio::time::Instant;

use super::{Store, connection::Connection};
use crate::{
    error::{Error, Result},
    id::Tenant,
};

const PAGE: usize = 5000;

impl Store {
    /// Among the tenants that have an event or a job. Its cost grows with the number of tenants.
    pub async fn tenants_with_records_extending(&self, tenant: &Tenant) -> Result<Vec<Tenant>> {
        let mut found = Vec::new();
        for index in [self.keys.usage(), self.keys.history_size()] {
            let mut cursor = 0;
            loop {
                let scan = (&index, cursor, "MATCH", pattern(tenant), "COUNT", PAGE);
                let (next, page): (u64, Vec<(Tenant, f64)>) = self.query(redis::cmd("ZSCAN").arg(scan)).await?;
                found.extend(page.into_iter().map(|(tenant, _)| tenant));
                cursor = next;
                if cursor == 0 {
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Among the tenants that have anything stored. No index lists those, so its cost grows with the number of keys.
    pub async fn tenants_extending(&self, tenant: &Tenant, deadline: Instant) -> Result<Vec<Tenant>> {
        let prefix = format!("{}tenant:", self.keys.prefix());
        let (mut found, mut cursor) = (Vec::new(), 0);
        while Instant::now() < deadline {
            let mut scan = redis::cmd("SCAN");
            scan.arg((cursor, "MATCH", format!("{prefix}{}", pattern(tenant)), "COUNT", PAGE));
            let (next, keys): (u64, Vec<String>) = self.query_our_node(&scan).await?;
            // The mark of an erasure is not data, and outlasts the tenant.
            let names = keys.iter().filter_map(|key| key.strip_prefix(&prefix)?.rsplit_once(':'));
            found.extend(names.filter(|(_, kind)| *kind != "erased").filter_map(|(name, _)| name.parse().ok()));
            cursor = next;
            if cursor == 0 {
                return Ok(found);
            }
        }
        Err(Error::Malformed(
            "there are too many keys to rule out a similar name: call /v1/tenant with ?id=NAME".into(),
        ))
    }

    /// For a command with no key, which a cluster would send anywhere.
    async fn query_our_node<T: FromRedisValue>(&self, command: &redis::Cmd) -> Result<T> {
        let node = SingleNodeRoutingInfo::SpecificNode(Route::with_key(self.keys.prefix(), SlotAddr::Master));
        let routing = &RoutingInfo::SingleNode(node);
        self.attempt(|session| async move {
            match session.connection() {
                Connection::Single(mut connection) => command.query_async(&mut connection).await,
                Connection::Cluster(mut connection) => {
                    let reply = connection.route_command(command.clone(), routing.clone()).await?;
                    Ok(T::from_redis_value(reply.extract_error()?)?)
                }
            }
        })
        .await
    }
}

fn pattern(tenant: &Tenant) -> String {
    let literal: String = tenant.as_str().chars().flat_map(|character| ['\\', character]).collect();
    literal + "[/?]*"
}

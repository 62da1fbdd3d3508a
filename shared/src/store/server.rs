//! What the Redis server says of itself, and whether Bullhook can trust it with data.

use redis::{FromRedisValue, InfoDict, ParsingError, Value};

use crate::error::{Error, Result};

/// The layout of keys and values that this version reads and writes.
pub(crate) const FORMAT: u32 = 1;

pub(super) const CHECK: &str = include_str!("lua/server.lua");

/// Read from `INFO`, since managed services block `CONFIG`.
#[derive(Debug)]
pub(crate) struct Server {
    format: String,
    info: InfoDict,
}

impl Server {
    pub fn fact<T: FromRedisValue>(&self, name: &str) -> Option<T> {
        self.info.get(name)
    }

    /// The share of `maxmemory` in use; zero if there is no limit.
    pub fn memory_share(&self) -> f64 {
        match (self.fact::<f64>("used_memory"), self.fact::<f64>("maxmemory")) {
            (Some(used), Some(limit)) if limit > 0.0 => used / limit,
            _ => 0.0,
        }
    }

    pub(super) fn check(&self) -> Result<()> {
        let refusal = if self.format != FORMAT.to_string() {
            format!(
                "Redis holds data in format {}, and this version reads format {FORMAT}: upgrade Bullhook",
                self.format
            )
        } else if let Some(policy) = self.fact::<String>("maxmemory_policy").filter(|name| name.starts_with("allkeys"))
        {
            format!("Redis evicts by {policy}, which would drop pending work: set its maxmemory-policy to noeviction")
        } else if self.fact::<String>("role").is_some_and(|role| role == "slave") {
            "Redis is a read-only replica: wait for the failover to end, or point REDIS_URL at the primary".into()
        } else {
            return Ok(());
        };
        Err(Error::Unavailable(refusal))
    }
}

impl FromRedisValue for Server {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        let (format, info) = FromRedisValue::from_redis_value(value)?;
        Ok(Self { format, info })
    }
}

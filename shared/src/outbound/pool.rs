//! Reuses connections without running out of descriptors.
//!
//! A client bounds idle sockets for each host but not in all. So each origin gets a client of its own, which reserves a
//! socket for every request that it has had in flight at once. Dropping the client closes them.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use url::Url;

use super::{
    Failure,
    client::{Client, Clients},
};

/// The URL up to its path, and the timeout, which a client divides among a host's addresses.
type Origin = (String, Duration);

pub(super) struct Pool {
    clients: Clients,
    origins: Mutex<Origins>,
}

struct Origins {
    by_name: HashMap<Origin, Pooled>,
    unreserved: usize,
}

struct Pooled {
    /// Each lease holds a clone, so the count of references says how many requests are in flight.
    client: Arc<Client>,
    reserved: usize,
    last_used: Instant,
}

impl Pool {
    pub fn new(clients: Clients, sockets: usize) -> Self {
        Self { clients, origins: Mutex::new(Origins { by_name: HashMap::new(), unreserved: sockets }) }
    }

    /// A client for one request, to be held until its reply has been read.
    pub fn lease(&self, url: &Url, timeout: Duration) -> Result<Arc<Client>, Failure> {
        let origin = (url[..url::Position::BeforePath].to_owned(), timeout);
        let mut origins = self.origins.lock();
        let has_spare = origins.by_name.get(&origin).is_some_and(|pooled| pooled.in_flight() < pooled.reserved);
        if !has_spare && !origins.make_room() {
            return self.unpooled(url, timeout);
        }
        let Origins { by_name, unreserved } = &mut *origins;
        let pooled = match by_name.entry(origin) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let client = Arc::new(self.clients.make(url, timeout, usize::MAX)?);
                new.insert(Pooled { client, reserved: 0, last_used: Instant::now() })
            }
        };
        *unreserved -= usize::from(!has_spare);
        pooled.reserved += usize::from(!has_spare);
        pooled.last_used = Instant::now();
        Ok(pooled.client.clone())
    }

    /// A client that opens a connection for one request, and closes it.
    pub fn unpooled(&self, url: &Url, timeout: Duration) -> Result<Arc<Client>, Failure> {
        self.clients.make(url, timeout, 0).map(Arc::new)
    }

    pub fn close_idle(&self) {
        let mut origins = self.origins.lock();
        let closed = origins.by_name.extract_if(|_, pooled| pooled.in_flight() == 0);
        origins.unreserved += closed.map(|(_, pooled)| pooled.reserved).sum::<usize>();
    }
}

impl Origins {
    /// Whether the budget has a socket left, once the longest idle origin has been closed if it must be.
    fn make_room(&mut self) -> bool {
        if self.unreserved == 0 {
            let idle = self.by_name.iter().filter(|(_, pooled)| pooled.in_flight() == 0);
            let oldest = idle.min_by_key(|(_, pooled)| pooled.last_used).map(|(origin, _)| origin.clone());
            self.unreserved =
                oldest.and_then(|origin| self.by_name.remove(&origin)).map_or(0, |pooled| pooled.reserved);
        }
        self.unreserved > 0
    }
}

impl Pooled {
    fn in_flight(&self) -> usize {
        Arc::strong_count(&self.client) - 1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outbound::Guard;

    #[test]
    fn reserved_sockets_never_pass_the_budget() {
        let pool = Pool::new(Clients::new(Arc::new(Guard::open()), None), 10);
        let lease =
            |host: usize| pool.lease(&format!("http://host{host}/").parse().unwrap(), crate::time::MINUTE).unwrap();
        let reserved = || pool.origins.lock().by_name.values().map(|pooled| pooled.reserved).sum::<usize>();
        let busy: Vec<_> = (0..30).map(|request| lease(request % 3)).collect();
        assert_eq!(reserved(), 10);
        drop(busy);
        (3..100).for_each(|host| drop(lease(host)));
        assert_eq!((reserved(), pool.origins.lock().by_name.len()), (10, 10));
        assert!(Arc::ptr_eq(&lease(99), &lease(99)), "a recent origin keeps its client");
        pool.close_idle();
        assert_eq!((reserved(), pool.origins.lock().unreserved), (0, 10));
    }
}

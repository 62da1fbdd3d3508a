//! Connections that wait to be used again. General clients bound them for each host; a shift's descriptors are shared
//! by all its hosts.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use url::Url;

use super::connector::Connection;

/// Just under the 5 s after which Node and Apache hang up, so that we never write into a closing connection.
const KEEP_IDLE: Duration = Duration::from_secs(4);

pub(super) struct Pool {
    capacity: usize,
    idle: Arc<Mutex<Idle>>,
}

#[derive(Default)]
struct Idle {
    /// Each with its last moment, the oldest first.
    connections: VecDeque<(Connection, Instant)>,
    has_reaper: bool,
}

impl Pool {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, idle: Arc::default() }
    }

    /// The one that was used last, so that those that a burst left over run out.
    pub fn take(&self, url: &Url) -> Option<Connection> {
        let connections = &mut self.idle.lock().connections;
        let position = connections.iter().rposition(|(connection, _)| connection.can_take(url))?;
        connections.remove(position).map(|(connection, _)| connection)
    }

    pub fn put(&self, connection: Connection) {
        let mut idle = self.idle.lock();
        if idle.connections.len() == self.capacity {
            idle.connections.pop_front();
        }
        idle.connections.push_back((connection, Instant::now() + KEEP_IDLE));
        if !std::mem::replace(&mut idle.has_reaper, true) {
            tokio::spawn(reap(self.idle.clone()));
        }
    }

    pub fn close_all(&self) {
        self.idle.lock().connections.clear();
    }
}

async fn reap(idle: Arc<Mutex<Idle>>) {
    let close_expired = || {
        let (mut idle, now) = (idle.lock(), Instant::now());
        idle.connections.retain(|(_, expires)| *expires > now);
        idle.has_reaper = !idle.connections.is_empty();
        idle.connections.front().map(|(_, expires)| *expires)
    };
    while let Some(next) = close_expired() {
        sleep_until(next).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncReadExt, net::TcpListener};

    use super::*;
    use crate::outbound::{Guard, connector::Connector};

    #[tokio::test]
    async fn the_longest_idle_connection_makes_room_and_the_rest_expire() {
        let (connector, pool) = (Connector::new(Arc::new(Guard::open()), None), Pool::new(3));
        let mut servers = Vec::new();
        for _ in 0..4 {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url: Url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
            let mut connection = connector.open(&url, KEEP_IDLE).await.unwrap();
            connection.requests.ready().await.unwrap();
            pool.put(connection);
            servers.push((url, listener.accept().await.unwrap().0));
        }
        let is_kept = |server: usize| pool.take(&servers[server].0).map(|connection| pool.put(connection)).is_some();
        assert_eq!([0, 1, 2, 3].map(is_kept), [false, true, true, true]);

        let began = Instant::now();
        for (_, socket) in &mut servers {
            assert_eq!(socket.read(&mut [0]).await.unwrap(), 0, "closed");
        }
        assert!(began.elapsed() > KEEP_IDLE / 2);
    }
}

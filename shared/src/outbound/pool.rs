//! Reuses connections without running out of descriptors.
//!
//! reqwest bounds idle sockets for each host but not in all. So each origin gets a client of its own, which reserves a
//! socket for every request that it has had in flight at once. Dropping the client closes them.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::Mutex;
use reqwest::{Client, ClientBuilder, Url};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio::time::Instant;

use super::{
    Failure,
    guard::{Guard, GuardedResolver},
};

/// Just under the 5 s after which Node and Apache hang up, so that we never write into a closing connection.
const KEEP_IDLE: Duration = Duration::from_secs(4);

/// The URL up to its path, and the timeout, which a client divides among a host's addresses.
type Origin = (String, Duration);

pub(super) struct Pool {
    guard: Arc<Guard>,
    ca: Option<Vec<u8>>,
    /// Reading the system's roots takes milliseconds, so it waits for the first HTTPS request.
    tls: OnceLock<ClientConfig>,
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
    pub fn new(guard: Arc<Guard>, ca: Option<Vec<u8>>, sockets: usize) -> Self {
        Self {
            guard,
            ca,
            tls: OnceLock::new(),
            origins: Mutex::new(Origins { by_name: HashMap::new(), unreserved: sockets }),
        }
    }

    /// A client for one request, to be held until its reply has been read.
    pub fn lease(&self, url: &Url, timeout: Duration) -> Result<Arc<Client>, Failure> {
        let origin = (url[..url::Position::BeforePath].to_owned(), timeout);
        let build = |builder: ClientBuilder| {
            builder
                .build()
                .map(Arc::new)
                .map_err(|cause| Failure::new("connection", format!("no HTTP client: {cause}")))
        };
        let mut origins = self.origins.lock();
        let has_spare = origins.by_name.get(&origin).is_some_and(|pooled| pooled.in_flight() < pooled.reserved);
        if !has_spare && !origins.reserve_one() {
            drop(origins);
            return build(self.builder(url, timeout).pool_max_idle_per_host(0));
        }
        let pooled = match origins.by_name.entry(origin) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Pooled {
                client: build(self.builder(url, timeout))?,
                reserved: 0,
                last_used: Instant::now(),
            }),
        };
        pooled.reserved += usize::from(!has_spare);
        pooled.last_used = Instant::now();
        Ok(pooled.client.clone())
    }

    pub fn close_idle(&self) {
        let mut origins = self.origins.lock();
        let closed = origins.by_name.extract_if(|_, pooled| pooled.in_flight() == 0);
        origins.unreserved += closed.map(|(_, pooled)| pooled.reserved).sum::<usize>();
    }

    fn builder(&self, url: &Url, timeout: Duration) -> ClientBuilder {
        let is_secure = url.scheme() == "https";
        let tls = if is_secure {
            self.tls.get_or_init(|| trusting(self.roots())).clone()
        } else {
            trusting(RootCertStore::empty())
        };
        Client::builder()
            .tls_backend_preconfigured(tls)
            .dns_resolver(GuardedResolver { guard: self.guard.clone(), is_secure })
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(timeout)
            .pool_idle_timeout(KEEP_IDLE)
    }

    fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        roots.add_parsable_certificates(
            CertificateDer::pem_slice_iter(self.ca.as_deref().unwrap_or_default()).flatten(),
        );
        roots
    }
}

fn trusting(roots: RootCertStore) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("the default provider has them");
    builder.with_root_certificates(roots).with_no_client_auth()
}

impl Origins {
    /// Takes a socket from the budget, closing the longest idle origin if it must.
    fn reserve_one(&mut self) -> bool {
        if self.unreserved == 0 {
            let idle = self.by_name.iter().filter(|(_, pooled)| pooled.in_flight() == 0);
            let oldest = idle.min_by_key(|(_, pooled)| pooled.last_used).map(|(origin, _)| origin.clone());
            self.unreserved =
                oldest.and_then(|origin| self.by_name.remove(&origin)).map_or(0, |pooled| pooled.reserved);
        }
        self.unreserved.checked_sub(1).map(|left| self.unreserved = left).is_some()
    }
}

impl Pooled {
    fn in_flight(&self) -> usize {
        Arc::strong_count(&self.client) - 1
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;

    fn pool(sockets: usize) -> Pool {
        Pool::new(Arc::new(Guard::new(Vec::new())), None, sockets)
    }

    #[tokio::test]
    async fn a_host_succeeds_on_its_one_live_address() {
        let live = TcpListener::bind("127.0.0.1:0").await.unwrap();
        // A listener whose queue is full drops connections silently, as a dead machine does.
        let [refusing, silent] = [(); 2].map(|()| TcpSocket::new_v4().unwrap());
        for socket in [&refusing, &silent] {
            socket.bind(SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
        }
        let addresses = [refusing.local_addr().unwrap(), silent.local_addr().unwrap(), live.local_addr().unwrap()];
        let (_silent, _queued) = (silent.listen(0).unwrap(), TcpStream::connect(addresses[1]).await.unwrap());
        tokio::spawn(axum::serve(live, axum::Router::new().fallback(async || "live")).into_future());

        let (url, timeout) = ("http://three.test/".parse().unwrap(), Duration::from_secs(3));
        let client = pool(1).builder(&url, timeout).resolve_to_addrs("three.test", &addresses).build().unwrap();
        assert_eq!(client.get(url).timeout(timeout).send().await.unwrap().text().await.unwrap(), "live");
    }

    #[test]
    fn reserved_sockets_never_pass_the_budget() {
        let pool = pool(10);
        let lease = |host: usize| pool.lease(&format!("http://host{host}/").parse().unwrap(), KEEP_IDLE).unwrap();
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

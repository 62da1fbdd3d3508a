//! Makes HTTP clients that connect only where the guard permits. They are hyper's: the layers that reqwest adds, for
//! proxies, redirects and retries, would all be turned off and still take their time.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        self,
        connect::{HttpConnector, dns::Name},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rustls::ClientConfig;
use tokio::{net::TcpStream, sync::Semaphore};
use tower::{BoxError, ServiceExt, service_fn, util::BoxCloneSyncService};
use url::Url;

use super::{Failure, Guard, connection::Watched, request::TimedBody, tls::trusting};

/// Just under the 5 s after which Node and Apache hang up, so that we seldom write into a closing connection.
const KEEP_IDLE: Duration = Duration::from_secs(4);
/// Keeps a NAT from forgetting a long call, and finds a peer that has gone.
const PROBE_EVERY: Duration = Duration::from_secs(15);
/// For each origin. If a request takes a connection that comes free, the one that it was opening goes on without it.
const OPENING_AT_ONCE: usize = 100;

pub(super) type Client = legacy::Client<Connector, TimedBody>;
type Connector = BoxCloneSyncService<Uri, TokioIo<Watched<Stream>>, BoxError>;
type Stream = TokioIo<MaybeHttpsStream<TokioIo<TcpStream>>>;

pub(super) struct Clients {
    guard: Arc<Guard>,
    ca: Option<Vec<u8>>,
    /// Reading the system's roots takes milliseconds, so it waits for the first HTTPS request.
    tls: OnceLock<Arc<ClientConfig>>,
}

impl Clients {
    pub fn new(guard: Arc<Guard>, ca: Option<Vec<u8>>) -> Self {
        Self { guard, ca, tls: OnceLock::new() }
    }

    /// A client for this URL's origin alone. It divides the timeout among the host's addresses.
    pub fn make(&self, url: &Url, timeout: Duration, idle_sockets: usize) -> Result<Client, Failure> {
        // A resolver never sees an IP literal.
        self.guard.check_literal(url)?;
        let (guard, is_secure) = (self.guard.clone(), url.scheme() == "https");
        let resolver = service_fn(move |name: Name| {
            let guard = guard.clone();
            async move { guard.resolve(name.as_str(), is_secure).await.map(Vec::into_iter) }
        });
        let tls = match is_secure {
            true => self.tls.get_or_init(|| self.tls_config()).clone(),
            false => trusting(&[], Vec::new()),
        };
        let opening = Arc::new((HttpsConnector::from((tcp(resolver, timeout), tls)), Semaphore::new(OPENING_AT_ONCE)));
        let connector = service_fn(move |address: Uri| {
            let opening = opening.clone();
            let open = async move {
                let (https, room) = &*opening;
                let _place = room.acquire().await?;
                https.clone().oneshot(address).await.map(|stream| TokioIo::new(Watched::new(TokioIo::new(stream))))
            };
            async move { tokio::time::timeout(timeout, open).await? }
        });
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_IDLE).pool_max_idle_per_host(idle_sockets);
        builder
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true);
        Ok(builder.build(Connector::new(connector)))
    }

    fn tls_config(&self) -> Arc<ClientConfig> {
        trusting(self.ca.as_deref().unwrap_or_default(), rustls_native_certs::load_native_certs().certs)
    }
}

fn tcp<R>(resolver: R, timeout: Duration) -> HttpConnector<R> {
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(timeout));
    tcp.set_keepalive(Some(PROBE_EVERY));
    tcp.set_keepalive_interval(Some(PROBE_EVERY));
    // Without it, a receiver that answers and never reads would hold the socket and the payload for good.
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(timeout + PROBE_EVERY));
    tcp
}

#[cfg(test)]
mod tests {
    use std::{future::ready, io, net::SocketAddr};

    use tokio::net::{TcpListener, TcpSocket, TcpStream};

    use super::*;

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

        let resolver = service_fn(move |_: Name| ready(io::Result::Ok(addresses.into_iter())));
        let stream = tcp(resolver, Duration::from_secs(3)).oneshot("http://three.test".parse().unwrap()).await.unwrap();
        assert_eq!(stream.inner().peer_addr().unwrap(), addresses[2]);
    }
}

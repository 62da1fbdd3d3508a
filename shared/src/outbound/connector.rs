//! Opens connections to receivers, at addresses that the guard permits.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::{HttpConnector, dns::Name};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_util::task::AbortOnDropHandle;
use tower::{BoxError, ServiceExt, service_fn};
use url::{Position, Url};

use super::Guard;

/// One socket, which carries one request at a time. Dropping it closes the socket.
pub(super) struct Connection {
    pub requests: SendRequest<Full<Bytes>>,
    origin: String,
    _driver: AbortOnDropHandle<hyper::Result<()>>,
}

pub(super) struct Connector {
    guard: Arc<Guard>,
    ca: Option<Vec<u8>>,
    /// Reading the system's roots takes milliseconds, so it waits for the first HTTPS request.
    tls: OnceLock<ClientConfig>,
}

impl Connector {
    pub fn new(guard: Arc<Guard>, ca: Option<Vec<u8>>) -> Self {
        Self { guard, ca, tls: OnceLock::new() }
    }

    /// The timeout is divided among the host's addresses.
    pub async fn open(&self, url: &Url, timeout: Duration) -> Result<Connection, BoxError> {
        // The connector asks its resolver about names only.
        self.guard.check_literal(url)?;
        let (guard, is_secure) = (self.guard.clone(), url.scheme() == "https");
        let resolver = service_fn(move |name: Name| {
            let guard = guard.clone();
            async move { guard.resolve(name.as_str(), is_secure).await.map(Vec::into_iter) }
        });
        let tls = if is_secure {
            self.tls.get_or_init(|| trusting(self.roots())).clone()
        } else {
            trusting(RootCertStore::empty())
        };
        let address = format!("{}://{}", url.scheme(), host_and_port(url)).parse()?;
        let stream = HttpsConnector::from((tcp(resolver, timeout), tls)).oneshot(address).await?;
        let (requests, driver) = http1::handshake(stream).await?;
        Ok(Connection { requests, origin: origin(url).into(), _driver: AbortOnDropHandle::new(tokio::spawn(driver)) })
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

impl Connection {
    /// Whether it leads to this URL's server, and has done with its last request.
    pub fn can_take(&self, url: &Url) -> bool {
        self.origin == origin(url) && self.requests.is_ready()
    }
}

pub(super) fn host_and_port(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

fn origin(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

fn tcp<R>(resolver: R, timeout: Duration) -> HttpConnector<R> {
    let mut tcp = HttpConnector::new_with_resolver(resolver);
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(timeout));
    tcp
}

fn trusting(roots: RootCertStore) -> ClientConfig {
    let builder = ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().expect("the default provider has them");
    builder.with_root_certificates(roots).with_no_client_auth()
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

//! TLS to a Redis whose own certificate is listed in `REDIS_CA_FILE`, such as the one that `openssl req -x509` makes.
//!
//! The `redis` crate refuses it, and neither that crate nor BullMQ's takes another verifier. So both connect to a port
//! of this process on loopback, and the TLS is ours. It adds no login, so the port gives nobody more than Redis's does.

use std::{collections::BTreeMap, io, net::Ipv4Addr, sync::Arc};

use rustls::{ClientConfig, pki_types::ServerName};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Mutex,
    task::JoinHandle,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::outbound::tls;

type Node = (String, u16);
/// A server, and the certificates that it is checked against.
type Route = (Node, Vec<u8>);

/// They stay open, since a client that reconnects must never find another program on the port.
static TUNNELS: Mutex<BTreeMap<Route, (u16, JoinHandle<()>)>> = Mutex::const_new(BTreeMap::new());

/// The address on loopback that leads to `node`, once a handshake with it has succeeded.
pub(super) async fn open(node: &Node, listed: &[u8]) -> io::Result<Node> {
    let trust = tls::trusting(listed, Vec::new());
    connect(node, trust.clone()).await?;
    let (mut tunnels, route) = (TUNNELS.lock().await, (node.clone(), listed.to_vec()));
    if tunnels.get(&route).is_none_or(|(_, task)| task.is_finished()) {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let port = listener.local_addr()?.port();
        tunnels.insert(route.clone(), (port, tokio::spawn(forward(listener, node.clone(), trust))));
    }
    Ok((Ipv4Addr::LOCALHOST.to_string(), tunnels[&route].0))
}

async fn forward(mut listener: TcpListener, node: Node, trust: Arc<ClientConfig>) {
    loop {
        // Unlike the listener's own, this waits out a lack of descriptors.
        let (mut client, _) = axum::serve::Listener::accept(&mut listener).await;
        let (node, trust) = (node.clone(), trust.clone());
        tokio::spawn(async move {
            client.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut connect(&node, trust).await?).await
        });
    }
}

async fn connect((host, port): &Node, trust: Arc<ClientConfig>) -> io::Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
    let socket = TcpStream::connect((host.as_str(), *port)).await?;
    socket.set_nodelay(true)?;
    TlsConnector::from(trust).connect(name, socket).await
}

//! Posts requests as cheaply as it can, since it shares two cores with what it measures.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures::future::join_all;
use rig::{API_KEY, Api};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

pub struct Connection {
    socket: TcpStream,
    buffer: Vec<u8>,
}

pub fn request(path: &str, body: &str) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {API_KEY}\r\ncontent-type: application/json"
    );
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).into_bytes()
}

impl Connection {
    pub async fn open(api: &Api) -> Self {
        let socket = TcpStream::connect(api.url.trim_start_matches("http://")).await.unwrap();
        socket.set_nodelay(true).unwrap();
        Self { socket, buffer: Vec::with_capacity(4096) }
    }

    /// Every answer is one small JSON object, written at once.
    pub async fn post(&mut self, request: &[u8]) {
        self.socket.write_all(request).await.unwrap();
        self.buffer.clear();
        while !self.buffer.ends_with(b"}") {
            assert!(self.socket.read_buf(&mut self.buffer).await.unwrap() > 0, "the API hung up");
        }
        assert!(self.buffer.starts_with(b"HTTP/1.1 20"), "{}", String::from_utf8_lossy(&self.buffer));
    }
}

/// Posts `count` requests, going round `requests`, each connection sending its next as soon as it has an answer.
pub async fn flood(api: &Api, connections: usize, requests: &[Vec<u8>], count: usize) {
    let next = Cell::new(0);
    let work = async |_| {
        let mut connection = Connection::open(api).await;
        while next.get() < count {
            connection.post(&requests[next.replace(next.get() + 1) % requests.len()]).await;
        }
    };
    join_all((0..connections).map(work)).await;
}

/// Posts at a steady rate, and says when each request was sent.
pub async fn steady(api: &Api, per_second: u32, count: usize, request: impl Fn(usize) -> Vec<u8>) -> Vec<Instant> {
    const CONNECTIONS: usize = 50;
    let began = tokio::time::Instant::now() + Duration::from_millis(100);
    let sent = vec![Cell::new(began.into_std()); count];
    let work = async |first| {
        let mut connection = Connection::open(api).await;
        for number in (first..count).step_by(CONNECTIONS) {
            let request = request(number);
            tokio::time::sleep_until(began + Duration::from_secs(number as u64) / per_second).await;
            sent[number].set(Instant::now());
            connection.post(&request).await;
        }
    };
    join_all((0..CONNECTIONS).map(work)).await;
    sent.iter().map(Cell::get).collect()
}

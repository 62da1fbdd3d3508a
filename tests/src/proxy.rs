//! A TCP relay that sees every exchange with a server, and can cause a fault in the middle of one.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

/// What to do with some bytes.
pub enum Action {
    Pass,
    Delay(Duration),
    /// Drop them, and close the connection.
    Cut,
}

/// Is given the bytes, and whether they are the server's.
type Rule = Box<dyn FnMut(&[u8], bool) -> Action + Send>;

pub struct Proxy {
    pub port: u16,
    /// `None` once dropped.
    rule: Arc<Mutex<Option<Rule>>>,
}

impl Proxy {
    pub fn to(server: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), rule: Arc::default() };
        proxy.now_with(|_, _| Action::Pass);
        let rule = proxy.rule.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| rule.lock().is_some()) {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", server)) {
                    relay(&client, &server, rule.clone(), false);
                    relay(&server, &client, rule.clone(), true);
                }
            }
        });
        proxy
    }

    pub fn now_with(&self, rule: impl FnMut(&[u8], bool) -> Action + Send + 'static) {
        *self.rule.lock() = Some(Box::new(rule));
    }

    pub fn redis_url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

/// One thread reads and one writes, so that a delay is latency and not a limit on throughput.
fn relay(from: &TcpStream, to: &TcpStream, rule: Arc<Mutex<Option<Rule>>>, is_reply: bool) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    let (sender, chunks) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1024);
    thread::spawn(move || {
        let mut buffer = vec![0; 256 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let action = rule.lock().as_mut().map_or(Action::Cut, |rule| rule(&buffer[..length], is_reply));
            let due = match action {
                Action::Pass => Instant::now(),
                Action::Delay(delay) => Instant::now() + delay,
                Action::Cut => break,
            };
            if sender.send((due, buffer[..length].into())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        let _ = to.set_nodelay(true);
        for (due, bytes) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}

impl Drop for Proxy {
    fn drop(&mut self) {
        *self.rule.lock() = None;
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

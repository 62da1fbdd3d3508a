//! Redis: the connection, the keys, and the scripts' common ground.

mod batcher;
mod capacity;
mod clock;
mod connection;
mod index;
mod keys;
mod place;
mod record;
mod script;
mod server;

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use redis::{Cmd, FromRedisValue, Pipeline, RedisError, RedisResult};
use tokio::time::{Instant, timeout};

use self::connection::Connection;
pub(crate) use self::{
    batcher::Batcher,
    capacity::{Capacity, DELIVERY_BYTES},
    clock::RedisClock,
    index::{RecordFilter, Window},
    keys::Keys,
    place::Place,
    record::{Header, Record, Snapshot, is_sealed_field},
    script::{Call, Due, Module, Packed, Script, pack_fields},
    server::Server,
};
pub use self::{
    index::{Cursor, Page},
    record::{Attempt, State},
};
use crate::{
    config::RedisTarget,
    error::{Error, Result},
    time::{MINUTE, Timestamp},
};

/// Leaves time to use the broker instead, and still answer within two seconds.
pub(crate) const TIMEOUT: Duration = Duration::from_millis(1200);
/// Connecting goes on past a caller's timeout, so that a slow first handshake still ends.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// After a timeout, callers that were queued behind it fail at once instead of each waiting in turn.
const FAIL_FAST: Duration = Duration::from_millis(250);

/// A namespace in Redis. It connects on first use and again after any fault, so a function can start during an outage.
pub(crate) struct Store {
    pub keys: Keys,
    target: RedisTarget,
    /// Asks the server what [`Server`] holds.
    check: Cmd,
    link: Mutex<Link>,
}

#[derive(Default)]
struct Link {
    session: Option<Connecting>,
    fail_until: Option<Instant>,
}

type Connecting = Shared<BoxFuture<'static, Result<Arc<Session>>>>;

/// One checked connection, for as long as it works.
pub(crate) struct Session {
    /// The server or cluster that is really connected to.
    pub target: RedisTarget,
    connection: Connection,
    last_used: AtomicI64,
}

impl Session {
    pub fn connection(&self) -> Connection {
        self.connection.clone()
    }

    async fn open(target: RedisTarget, check: Cmd) -> Result<Arc<Self>> {
        let (connection, target) = connection::open(&target).await.map_err(unavailable)?;
        let session = Self { target, connection, last_used: Timestamp::now().0.into() };
        check.query_async::<Server>(&mut session.connection()).await.map_err(unavailable)?.check()?;
        Ok(Arc::new(session))
    }

    /// While a function is frozen or idle, the network may drop its sockets without a word.
    fn may_have_died(&self) -> bool {
        let now = Timestamp::now();
        now.since(Timestamp(self.last_used.swap(now.0, Relaxed))) > MINUTE * 3 / 2
    }
}

impl Store {
    pub fn new(target: RedisTarget, namespace: &str, key_ids: Vec<String>) -> Self {
        let (keys, mut check) = (Keys::new(namespace), redis::cmd("EVAL"));
        check.arg((server::CHECK, 2, keys.format(), keys.key_ids(), server::FORMAT, key_ids));
        Self { keys, check, target, link: Mutex::default() }
    }

    pub fn call(&self, script: &'static Script) -> Call<'_> {
        Call::new(self, script)
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T> {
        self.attempt(|session| async move { command.query_async(&mut session.connection()).await }).await
    }

    pub async fn pipeline<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T> {
        self.attempt(|session| async move { commands.query_async(&mut session.connection()).await }).await
    }

    pub async fn server(&self) -> Result<Server> {
        self.query(&self.check).await
    }

    pub async fn session(&self) -> Result<Arc<Session>> {
        self.attempt(|session| async { Ok(session) }).await
    }

    /// Runs `operation` within the timeout. If the connection broke, it runs once more on a new one, so it must be safe
    /// to repeat.
    pub async fn attempt<T, F>(&self, operation: impl Fn(Arc<Session>) -> F) -> Result<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let mut in_use = None;
        let tries = async {
            let mut may_repeat = true;
            loop {
                let (connecting, session) = self.connect().await?;
                let connecting = in_use.insert(connecting);
                match operation(session).await {
                    Ok(reply) => return Ok(reply),
                    Err(error) if is_broken(&error) => {
                        self.forget(connecting);
                        in_use = None;
                        if !std::mem::take(&mut may_repeat) {
                            return Err(unavailable(error));
                        }
                    }
                    Err(error) if is_transient(&error) => return Err(unavailable(error)),
                    Err(error) => return Err(Error::Internal(format!("Redis refused a command: {error}"))),
                }
            }
        };
        timeout(TIMEOUT, tries).await.unwrap_or_else(|_| {
            in_use.inspect(|connecting| self.forget(connecting));
            self.link.lock().fail_until = Some(Instant::now() + FAIL_FAST);
            Err(timed_out())
        })
    }

    async fn connect(&self) -> Result<(Connecting, Arc<Session>)> {
        loop {
            let connecting = {
                let mut link = self.link.lock();
                if link.fail_until.is_some_and(|until| Instant::now() < until) {
                    return Err(timed_out());
                }
                link.session.get_or_insert_with(|| self.start_connecting()).clone()
            };
            match connecting.clone().await {
                Ok(session) if session.may_have_died() => self.forget(&connecting),
                Ok(session) => return Ok((connecting, session)),
                Err(error) => {
                    self.forget(&connecting);
                    return Err(error);
                }
            }
        }
    }

    fn start_connecting(&self) -> Connecting {
        let opening = timeout(CONNECT_TIMEOUT, Session::open(self.target.clone(), self.check.clone()));
        opening.map(|opened| opened.unwrap_or_else(|_| Err(timed_out()))).boxed().shared()
    }

    fn forget(&self, connecting: &Connecting) {
        self.link.lock().session.take_if(|current| current.ptr_eq(connecting));
    }
}

/// The connection is lost, or leads to a server that is no longer the primary.
fn is_broken(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_cluster_error()
        || error.is_connection_dropped()
        || error.kind() == redis::ErrorKind::ClusterConnectionNotFound
        || matches!(error.code(), Some("READONLY" | "MASTERDOWN" | "NOAUTH"))
}

fn is_transient(error: &RedisError) -> bool {
    matches!(error.code(), Some("OOM" | "LOADING" | "BUSY" | "MISCONF" | "NOREPLICAS"))
}

fn unavailable(cause: RedisError) -> Error {
    Error::Unavailable(format!("Redis is unavailable: {cause}"))
}

fn timed_out() -> Error {
    Error::Unavailable("Redis is unavailable: it did not answer in time".into())
}

/// Repeats an operation through a short outage, for work that would otherwise have to be done again.
pub(crate) async fn persist<T, F: Future<Output = Result<T>>>(operation: impl Fn() -> F) -> Result<T> {
    let give_up = Instant::now() + Duration::from_secs(20);
    loop {
        match operation().await {
            Err(Error::Unavailable(_)) if Instant::now() < give_up => tokio::time::sleep(FAIL_FAST).await,
            result => return result,
        }
    }
}

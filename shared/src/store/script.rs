//! Lua scripts, put together from modules that `require` each other.

use std::sync::{Arc, OnceLock};

use redis::{Arg, Cmd, FromRedisValue, ParsingError, RedisResult, RedisWrite, ToRedisArgs, Value};
use serde::{Serialize, de::DeserializeOwned};

use super::{Session, Snapshot, Store, connection::Connection, keys};
use crate::{error::Result, id::DeliveryId, time::Timestamp};

/// A Lua module's name and source.
pub(crate) type Module = (&'static str, &'static str);

const EVERYWHERE: &[Module] = &[
    ("keys", keys::LUA),
    ("script", include_str!("lua/script.lua")),
    ("record", include_str!("lua/record.lua")),
    ("deliveries", include_str!("lua/deliveries.lua")),
    ("erasure", include_str!("lua/erasure.lua")),
    ("claims", include_str!("lua/claims.lua")),
    ("shifts", include_str!("lua/shifts.lua")),
];

/// Redis has no `require`. This one runs a module on its first use in a call. Nothing outlasts a call, so a busy script
/// requires what it seldom needs only where it needs it.
const REQUIRE: &str = "local loaded, run = {}, nil
local function require(name)
  loaded[name] = loaded[name] or run(name)
  return loaded[name]
end
";

pub(crate) struct Script {
    libraries: &'static [&'static [Module]],
    main: &'static str,
    assembled: OnceLock<(String, String)>,
}

impl Script {
    /// `main` may require the modules of `store/lua` and of `libraries`.
    pub const fn new(libraries: &'static [&'static [Module]], main: &'static str) -> Self {
        Self { libraries, main, assembled: OnceLock::new() }
    }

    fn source_and_hash(&self) -> &(String, String) {
        self.assembled.get_or_init(|| {
            let modules = EVERYWHERE.iter().chain(self.libraries.iter().copied().flatten());
            let modules: String =
                modules.map(|(name, source)| format!("if name == '{name}' then\n{source}\nend\n")).collect();
            let source = format!("{REQUIRE}function run(name)\n{modules}end\n{}", self.main);
            let hash = redis::Script::new(&source).get_hash().to_owned();
            (source, hash)
        })
    }
}

/// One run of a script, while its arguments are gathered.
pub(crate) struct Call<'a> {
    store: &'a Store,
    script: &'static Script,
    command: Cmd,
}

impl<'a> Call<'a> {
    pub(super) fn new(store: &'a Store, script: &'static Script) -> Self {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&script.source_and_hash().1).arg(1).arg(store.keys.prefix());
        Self { store, script, command }
    }

    /// A tuple or a slice adds one argument for each element.
    pub fn arg(&mut self, value: impl ToRedisArgs) -> &mut Self {
        self.command.arg(value);
        self
    }

    pub async fn run<T: FromRedisValue>(&self) -> Result<T> {
        self.store.attempt(|session| async move { self.run_on(&mut session.connection()).await }).await
    }

    /// Runs the script and then reads these deliveries, in one round trip. Bodies cost Redis less outside Lua.
    pub async fn run_then_read<T: FromRedisValue>(
        &self,
        reads: &[&DeliveryId],
    ) -> Result<(T, Vec<Option<Box<Snapshot>>>)> {
        let mut all = redis::Pipeline::with_capacity(1 + reads.len());
        all.add_command(self.command.clone());
        for id in reads {
            all.add_command(Snapshot::command(&self.store.keys, id));
        }
        let all = &all;
        let run = |session: Arc<Session>| async move {
            let mut replies: Vec<Value> = match all.query_async(&mut session.connection()).await {
                Err(error) if lacks_script(&error) => {
                    let mut loading = redis::pipe();
                    loading.add_command(self.with_source());
                    all.cmd_iter().skip(1).for_each(|read| _ = loading.add_command(read.clone()));
                    loading.query_async(&mut session.connection()).await?
                }
                replies => replies?,
            };
            let snapshots = replies.split_off(1).into_iter().map(Snapshot::unpack).collect();
            Ok((T::from_redis_value(replies.remove(0))?, snapshots))
        };
        self.store.attempt(run).await
    }

    async fn run_on<T: FromRedisValue>(&self, connection: &mut Connection) -> RedisResult<T> {
        match self.command.query_async(connection).await {
            Err(error) if lacks_script(&error) => self.with_source().query_async(connection).await,
            reply => reply,
        }
    }

    /// Unlike SCRIPT LOAD, EVAL needs only the one node of a cluster that holds our keys.
    fn with_source(&self) -> Cmd {
        let mut command = redis::cmd("EVAL");
        command.arg(&self.script.source_and_hash().0);
        for argument in self.command.args_iter().skip(2) {
            if let Arg::Simple(bytes) = argument {
                command.arg(bytes);
            }
        }
        command
    }
}

fn lacks_script(error: &redis::RedisError) -> bool {
    error.code() == Some("NOSCRIPT")
}

/// An argument or a reply as MessagePack, with structs as lists. One value costs both sides less than its parts would.
pub(crate) struct Packed<T>(pub T);

impl<T: Serialize> ToRedisArgs for Packed<T> {
    fn write_redis_args<W: ?Sized + RedisWrite>(&self, out: &mut W) {
        rmp_serde::encode::write(&mut out.writer_for_next_arg(), &self.0).expect("plain values");
    }
}

impl<T: DeserializeOwned> FromRedisValue for Packed<T> {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        rmp_serde::from_slice(&Vec::from_redis_value(value)?).map(Self).map_err(|cause| cause.to_string().into())
    }
}

/// A struct's fields packed one after another, for `script.fields`. Lua reads them without building a table.
pub(crate) fn pack_fields(value: &impl Serialize) -> Vec<u8> {
    let mut packed = rmp_serde::to_vec(value).expect("plain values");
    let list_marker = packed.remove(0);
    debug_assert_eq!(list_marker >> 4, 0b1001, "a struct of up to 15 fields");
    packed
}

/// When something is due, by this machine's clock. Scripts answer a wait, so the two clocks need not agree.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Due(pub Option<Timestamp>);

impl FromRedisValue for Due {
    fn from_redis_value(value: Value) -> Result<Self, ParsingError> {
        Ok(Self(Option::<i64>::from_redis_value(value)?.map(|wait| Timestamp(Timestamp::now().0 + wait))))
    }
}

//! A Redis that belongs to one process, and ends with it.

use std::{env, fs, io, net::TcpListener, os::unix::fs::OpenOptionsExt, path::Path, process::Stdio, time::Duration};

use tokio::process::{Child, Command};

const LOG: &str = "redis.log";
/// The pipe closes however we end, even by `kill -9`, and the shell then stops the server.
const SUPERVISOR: &str = r#"exec 3<&0; "$0" redis.conf & server=$!; (read -r _ <&3; kill $server) & wait $server"#;

/// A persistent `redis-server` or `valkey-server` from `PATH`, on a free port of 127.0.0.1.
pub struct PrivateRedis {
    /// For `REDIS_URL`, with its password.
    pub url: String,
    supervisor: Child,
}

impl PrivateRedis {
    /// Its data is in `folder`, which no other server may be using.
    pub async fn start(folder: &Path) -> io::Result<Self> {
        let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let mut candidates =
            folders.iter().flat_map(|folder| ["redis-server", "valkey-server"].map(|name| folder.join(name)));
        let missing =
            || io::Error::other("neither redis-server nor valkey-server is on PATH: install version 7 or later");
        let server = candidates.find(|path| path.is_file()).ok_or_else(missing)?;

        let (port, password) =
            (TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(), format!("{:x}", rand::random::<u128>()));
        let config = format!(
            "bind 127.0.0.1\nport {port}\nrequirepass {password}\nlogfile {LOG}\nsave \"\"\n\
             appendonly yes\nappendfsync always\nmaxmemory 1gb\nmaxmemory-policy noeviction\n"
        );
        let mut file =
            fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(folder.join("redis.conf"))?;
        io::Write::write_all(&mut file, config.as_bytes())?;
        fs::write(folder.join(LOG), "")?;
        let mut command = Command::new("sh");
        command.args(["-c", SUPERVISOR]).arg(std::path::absolute(server)?).current_dir(folder);
        // In a group of its own, it outlives Ctrl-C for long enough to record the last attempts.
        let mut supervisor = command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn()?;
        loop {
            let log = fs::read_to_string(folder.join(LOG))?;
            if log.contains("Ready to accept connections") {
                return Ok(Self { url: format!("redis://:{password}@127.0.0.1:{port}"), supervisor });
            } else if supervisor.try_wait()?.is_some() {
                return Err(io::Error::other(format!("Redis did not start:\n{log}")));
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Returns once its data is safe. Dropping it stops it too, without waiting.
    pub async fn stop(mut self) -> io::Result<()> {
        drop(self.supervisor.stdin.take());
        self.supervisor.wait().await.map(drop)
    }
}

//! A Redis that belongs to one `bullhook dev`, and ends with it.

use std::{env, net::TcpListener, process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use tokio::process::{Child, Command};

use super::home::{Home, write_private};

const LOG: &str = "redis.log";
/// The pipe closes however we end, even by `kill -9`, and the shell then stops the server.
const SUPERVISOR: &str = r#"exec 3<&0; "$0" redis.conf & server=$!; (read -r _ <&3; kill $server) & wait $server"#;

pub struct PrivateRedis {
    pub url: String,
    supervisor: Child,
}

impl PrivateRedis {
    pub async fn start(home: &Home) -> Result<Self> {
        let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
        let mut candidates =
            folders.iter().flat_map(|folder| ["redis-server", "valkey-server"].map(|name| folder.join(name)));
        let server = candidates.find(|path| path.is_file());
        let server = server.context("neither redis-server nor valkey-server is on PATH: install version 7 or later")?;

        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let password = &home.keys.redis_password;
        let config = format!(
            "bind 127.0.0.1\nport {port}\nrequirepass {password}\nlogfile {LOG}\nsave \"\"\n\
             appendonly yes\nappendfsync always\nmaxmemory-policy noeviction\n"
        );
        write_private(&home.path.join("redis.conf"), &config)?;
        write_private(&home.path.join(LOG), "")?;
        let mut command = Command::new("sh");
        command.args(["-c", SUPERVISOR]).arg(std::path::absolute(server)?).current_dir(&home.path);
        // In a group of its own, it outlives Ctrl-C for long enough to record the last attempts.
        let mut supervisor = command.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn()?;
        loop {
            let log = std::fs::read_to_string(home.path.join(LOG))?;
            if log.contains("Ready to accept connections") {
                return Ok(Self { url: format!("redis://:{password}@127.0.0.1:{port}"), supervisor });
            } else if supervisor.try_wait()?.is_some() {
                bail!("Redis did not start:\n{log}");
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn stop(mut self) -> Result<()> {
        drop(self.supervisor.stdin.take());
        self.supervisor.wait().await?;
        Ok(())
    }
}

//! A child process with a clean environment and its output in a file.

use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Once,
    time::Duration,
};

pub use nix::sys::signal::Signal;
use nix::{sys::signal, unistd::Pid};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::eventually;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// One of the workspace's programs, built as this one was.
pub fn binary(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    let ours = std::env::current_exe().unwrap();
    // A test is in `build/PACKAGE/HASH/out`, and for one of those Cargo builds no other package's binaries.
    let Some(folder) = ours.ancestors().nth(4).filter(|folder| folder.ends_with("build")).and_then(Path::parent) else {
        return ours.with_file_name(name);
    };
    BUILD.call_once(|| {
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--workspace"]).args(folder.ends_with("release").then_some("--release"));
        // These describe the running package, and would make build scripts run again.
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
        {
            build.env_remove(name);
        }
        let built = build.current_dir(workspace()).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    });
    folder.join(name)
}

pub struct Process {
    child: Child,
    output: NamedTempFile,
}

impl Process {
    /// A command that inherits nothing but `PATH`, and whose SDKs can find no cloud.
    pub fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
        let tools = workspace().join(".tools/bin");
        let mut command = Command::new(program);
        command.env_clear().env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
        command.envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_REGION", "us-east-1"),
        ]);
        command
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_reading(command, Stdio::null())
    }

    pub fn spawn_reading(command: &mut Command, input: Stdio) -> Self {
        let output = NamedTempFile::new().unwrap();
        let appender = || fs::File::options().append(true).open(output.path()).unwrap();
        command.stdin(input).stdout(appender()).stderr(appender()).process_group(0);
        let child = command.spawn().unwrap_or_else(|cause| panic!("cannot start {:?}: {cause}", command.get_program()));
        Self { child, output }
    }

    /// Runs to its end, and gives its output if it succeeded.
    pub async fn run(command: &mut Command) -> Result<String, String> {
        let mut process = Self::spawn(command);
        if process.exit().await.success() { Ok(process.output()) } else { Err(process.output()) }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    pub fn output_bytes(&self) -> u64 {
        self.output.as_file().metadata().unwrap().len()
    }

    /// The lines that are JSON.
    pub fn logs(&self) -> Vec<Value> {
        self.output().lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The rest of the first line that has this text.
    pub async fn printed(&mut self, text: &str) -> String {
        eventually(text, async || {
            let (has_ended, output) = (self.has_ended(), self.output());
            let rest = output.split_once(text).and_then(|(_, rest)| Some(rest.split_once('\n')?.0.to_owned()));
            assert!(rest.is_some() || !has_ended, "it ended without printing {text}:\n{output}");
            rest
        })
        .await
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn exit(&mut self) -> ExitStatus {
        eventually("a process to end", async || self.child.try_wait().unwrap()).await
    }

    pub fn signal(&self, signal: Signal) {
        signal::kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// To it and whatever it started.
    pub fn signal_all(&self, signal: Signal) {
        signal::killpg(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// SIGKILL, for it and whatever it started.
    pub fn kill(&mut self) {
        if !self.has_ended() {
            let _ = signal::killpg(Pid::from_raw(self.id() as i32), Signal::SIGKILL);
            self.child.wait().unwrap();
        }
    }

    /// User and system time of its live threads. Linux only, as are the two below.
    pub fn cpu(&self) -> Duration {
        let threads = fs::read_dir(format!("/proc/{}/task", self.id())).unwrap().flatten();
        let on_cpu = |thread: fs::DirEntry| {
            fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse::<u64>().ok()
        };
        Duration::from_nanos(threads.filter_map(on_cpu).sum())
    }

    pub fn peak_memory_mib(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let output = self.output();
            let last: Vec<_> = output.lines().rev().take(6).collect();
            eprintln!("--- process {} ended with:", self.id());
            last.iter().rev().for_each(|line| eprintln!("{line:.300}"));
        }
    }
}

//! The documented deploys, rehearsed as far as emulators go. They take minutes: `make deploys` and `make image` run them.

mod aws;
mod google;
mod image;
mod sam;

use std::{path::Path, process::Command};

use rig::{Moto, Process, workspace};
use tempfile::TempDir;

/// A git repository of the templates as they are now, in which tools may leave their files.
async fn checkout() -> TempDir {
    let folder = TempDir::new().unwrap();
    let copy = "git ls-files -co --exclude-standard infra template.yaml samconfig.yaml Cargo.toml Dockerfile \
        | tar -cT - | tar -xC \"$0\" && cd \"$0\" && git init -q && git add . \
        && git -c user.name=test -c user.email=test@example.com commit -qm templates";
    run(Process::command("sh").args(["-c", copy]).arg(folder.path()).current_dir(workspace())).await.unwrap();
    folder
}

/// A shell command whose tools reach only moto, and whose `cargo lambda build` is a stand-in.
fn shell(folder: &Path, moto: Option<&Moto>, script: &str) -> Command {
    let (home, root) = (folder.join(".home"), workspace().display());
    std::fs::create_dir_all(home.join(".aws-sam")).unwrap();
    // Or the SAM CLI would ask PyPI for its latest version.
    std::fs::write(home.join(".aws-sam/metadata.json"), r#"{"lastVersionCheck": 99999999999}"#).unwrap();
    let plugins = ["terraform", "terraform-time"].map(|name| format!("-plugin-dir={root}/.tools/{name}/plugins"));
    let mut command = Process::command("sh");
    command.args(["-c", &format!("PATH={root}/tests/fixtures/builder:$PATH; {script}")]).current_dir(folder);
    command.env("HOME", home).env("TF_CLI_ARGS_init", plugins.join(" ")).envs([
        ("SAM_CLI_TELEMETRY", "0"),
        ("CHECKPOINT_DISABLE", "1"),
        ("TF_CLI_ARGS", "-no-color"),
        ("AWS_DEFAULT_REGION", "us-east-1"),
    ]);
    // moto's S3 needs the name, not the address.
    command.envs(moto.map(|moto| ("AWS_ENDPOINT_URL", format!("http://localhost:{}", moto.port))));
    command
}

/// As `Process::run`, for what takes longer than its patience.
async fn run(command: &mut Command) -> Result<String, String> {
    finish(Process::spawn(command)).await
}

async fn finish(mut process: Process) -> Result<String, String> {
    let began = std::time::Instant::now();
    while !process.has_ended() {
        assert!(began.elapsed() < 6 * rig::PATIENCE, "gave up waiting");
        tokio::time::sleep(rig::millis(100)).await;
    }
    if process.exit().await.success() { Ok(process.output()) } else { Err(process.output()) }
}

/// The line of a page that starts with these words, without its comment.
fn documented(page: &str, start: &str) -> String {
    let text = crate::templates::read(page);
    let line = text.lines().find(|line| line.starts_with(start)).unwrap_or_else(|| panic!("{page} lacks {start}"));
    line.split(" #").next().unwrap().trim().into()
}

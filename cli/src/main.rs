//! The `bullhook` command.

mod dev;

use std::process::ExitCode;

use bullhook::{
    Settings,
    platform::{self, Role},
};
use clap::{Parser, Subcommand, ValueEnum};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A job queue and webhook sender on BullMQ and Redis.
#[derive(Parser)]
#[command(name = "bullhook", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run on this machine, with a private Redis and keys that are made once and kept
    Dev(dev::Options),
    /// Run the API, a worker and the upkeep in one process, with settings from the environment
    Serve {
        /// Run one part alone
        #[arg(long)]
        only: Option<Part>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Api,
    Worker,
}

fn main() -> ExitCode {
    platform::main(run(Cli::parse()))
}

async fn run(cli: Cli) -> anyhow::Result<()> {
    match cli.command {
        Command::Dev(options) => dev::run(options).await,
        Command::Serve { only } => {
            let role = match only {
                Some(Part::Api) => Role::Api,
                Some(Part::Worker) => Role::Worker,
                None => Role::Both,
            };
            Ok(platform::serve(platform::start(Settings::from_env(), bullhook::jobs::built_in()).await?, role).await?)
        }
    }
}

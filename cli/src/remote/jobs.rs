//! `bullhook jobs`

use anyhow::Result;
use bullhook::{Label, RecordId, Span, Tenant, jobs::JobStatus};
use serde::Serialize;
use serde_json::value::RawValue;

use super::{
    Client,
    client::{Limit, Scope, raw_json},
    output::{attempts, facts, or_blank, when, word},
    send::Created,
};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    list: List,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List jobs (the default)
    List(List),
    /// Post a job
    Add(Add),
    /// Show a job's state, attempts and result
    Show { id: RecordId },
    /// Cancel a job that has not started, or erase one that has finished
    #[command(visible_alias = "delete")]
    Cancel { id: RecordId },
}

#[derive(clap::Args, Serialize)]
struct List {
    #[command(flatten)]
    #[serde(flatten)]
    scope: Scope,
    /// Only this processor's
    #[arg(long)]
    processor: Option<String>,
    /// waiting, active, delayed, completed, dead or cancelled
    #[arg(long)]
    state: Option<String>,
    /// Only the one that was posted with this key
    #[arg(long)]
    idempotency_key: Option<Label>,
    #[command(flatten)]
    #[serde(skip)]
    most: Limit,
}

#[derive(clap::Args, Serialize)]
struct Add {
    processor: String,
    /// Any JSON
    #[arg(value_parser = raw_json, allow_negative_numbers = true)]
    arguments: Option<Box<RawValue>>,
    /// Whose it is
    #[arg(long)]
    tenant: Option<Tenant>,
    /// Attempts in all
    #[arg(long)]
    retry: Option<u32>,
    /// How long to wait first, such as 10m
    #[arg(long)]
    delay: Option<Span>,
    /// Jobs with none go first, then 1, 2 and so on
    #[arg(long)]
    priority: Option<u32>,
    /// Posting it again under this key does nothing
    #[arg(long)]
    idempotency_key: Option<Label>,
}

pub async fn run(client: &Client, options: Options) -> Result<()> {
    match options.action.unwrap_or(Action::List(options.list)) {
        Action::List(list) => {
            client
                .list("jobs", &list, list.most.limit, ["id", "processor", "tenant", "state", "posted", "error"], row)
                .await
        }
        Action::Add(job) => {
            client.show(client.post(&["jobs"]).json(&job), |job: &Created| job.id.to_string()).await.map(drop)
        }
        Action::Show { id } => client.show(client.get(&["jobs", id.as_str()]), describe).await.map(drop),
        Action::Cancel { id } => {
            client.delete(&["jobs", id.as_str()], "Cancelled, or erased if it had finished.").await
        }
    }
}

fn row(job: JobStatus) -> [String; 6] {
    [
        job.id.to_string(),
        job.processor,
        job.tenant.to_string(),
        word(job.state),
        when(job.created_at),
        or_blank(job.error),
    ]
}

fn describe(job: &JobStatus) -> String {
    let summary = facts([
        ("processor", job.processor.clone()),
        ("tenant", job.tenant.to_string()),
        ("state", word(job.state)),
        ("next attempt", or_blank(job.next_attempt_at.map(when))),
        ("error", or_blank(job.error.as_ref())),
        ("arguments", job.arguments.to_string()),
        ("result", job.result.to_string()),
    ]);
    format!("{summary}\n\n{}", attempts(&job.attempts))
}

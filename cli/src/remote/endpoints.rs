//! `bullhook endpoints`

use std::path::PathBuf;

use anyhow::{Context, Result};
use bullhook::{
    EndpointId, Label, SigningSecret, Span, Tenant, TypePattern,
    webhooks::{Endpoint, IfExists, parse_headers},
};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};

use super::{
    Client,
    client::Limit,
    output::{facts, or_blank, when, word},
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
    /// List endpoints (the default)
    List(List),
    /// Add an endpoint, and print its secret
    Add {
        url: String,
        /// Whose it is
        #[arg(long)]
        tenant: Option<Tenant>,
        /// If its --external-id is known, leave that endpoint as it is
        #[arg(long, requires = "external_id")]
        keep_existing: bool,
        #[command(flatten)]
        settings: Settings,
    },
    /// Show an endpoint, its backlog and its health
    Show { id: EndpointId },
    /// Change the settings that are given
    Update {
        id: EndpointId,
        /// Its new address
        #[arg(long)]
        url: Option<String>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Stop sending; it goes on collecting events
    Pause { id: EndpointId },
    /// Send again
    Resume { id: EndpointId },
    /// Send it a test event
    Test { id: EndpointId },
    /// Make a new secret; the old one signs as well for a day
    RotateSecret { id: EndpointId },
    /// Delete it, and cancel its backlog
    Delete { id: EndpointId },
}

#[derive(clap::Args)]
struct List {
    /// Only this tenant's
    #[arg(long)]
    tenant: Option<Tenant>,
    /// Only those with this name of yours
    #[arg(long)]
    external_id: Option<Label>,
    #[command(flatten)]
    most: Limit,
}

#[derive(clap::Args, Serialize)]
struct Settings {
    /// Types, in which * stands for any text, such as 'order.*,*.created'
    #[arg(long, value_delimiter = ',')]
    event_types: Option<Vec<TypePattern>>,
    /// Requests a second
    #[arg(long)]
    rate_limit: Option<serde_json::Number>,
    /// Requests in flight
    #[arg(long)]
    concurrency: Option<u32>,
    /// For the whole request, such as 15s
    #[arg(long)]
    timeout: Option<Span>,
    /// Waits between attempts, such as 30s,2m,10m
    #[arg(long, value_delimiter = ',')]
    retry_schedule: Option<Vec<Span>>,
    /// Your own name for it; adding it again then updates it
    #[arg(long)]
    external_id: Option<Label>,
    /// What it is for
    #[arg(long)]
    description: Option<String>,
    /// A JSON object of your own
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.into()))]
    metadata: Option<Box<RawValue>>,
    /// How its requests are signed
    #[arg(long, value_name = "SCHEME", value_parser = ["standard", "svix", "github", "stripe", "ed25519"])]
    #[serde(skip)]
    signature: Option<String>,
    /// Another name for the header of github or stripe
    #[arg(long, value_name = "NAME", requires = "signature")]
    #[serde(skip)]
    signature_header: Option<String>,
    /// A file that holds the secret that its receiver already has
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    secret_file: Option<PathBuf>,
    /// 'Name: value', to send with every request. Those given replace all others; 'Name: ***' keeps one
    #[arg(long = "header", short = 'H', value_name = "HEADER")]
    #[serde(skip)]
    headers: Vec<String>,
    /// Remove its headers
    #[arg(long, conflicts_with = "headers")]
    #[serde(skip)]
    no_headers: bool,
}

#[derive(Deserialize)]
struct Rotated {
    secret: SigningSecret,
}

impl Settings {
    /// Only what is given, since null would reset a setting.
    fn with(&self, url: Option<String>, tenant: Option<Tenant>) -> Result<Value> {
        let mut change = json!(self);
        (change["url"], change["tenant"]) = (json!(url), json!(tenant));
        change.as_object_mut().expect("a struct").retain(|_, value| !value.is_null());
        if self.no_headers || !self.headers.is_empty() {
            change["headers"] = json!(parse_headers(self.headers.iter().map(String::as_str))?);
        }
        if let Some(scheme) = &self.signature {
            change["signature"] = json!({ "scheme": scheme, "header": self.signature_header });
        }
        if let Some(path) = &self.secret_file {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            change["secret"] = text.trim_end_matches(['\r', '\n']).into();
        }
        Ok(change)
    }
}

pub async fn run(client: &Client, options: Options) -> Result<()> {
    let one = |method, id: &EndpointId| client.request(method, &["endpoints", id.as_str()]);
    let act = |id: &EndpointId, verb| client.post(&["endpoints", id.as_str(), verb]);
    let request = match options.action.unwrap_or(Action::List(options.list)) {
        Action::Add { url, tenant, keep_existing, settings } => {
            let mut endpoint = settings.with(Some(url), tenant)?;
            if keep_existing {
                endpoint["if_exists"] = json!(IfExists::Keep);
            }
            client.post(&["endpoints"]).json(&endpoint)
        }
        Action::Update { id, url, settings } => one(Method::PATCH, &id).json(&settings.with(url, None)?),
        Action::Show { id } => one(Method::GET, &id),
        Action::Pause { id } => act(&id, "pause"),
        Action::Resume { id } => act(&id, "resume"),
        Action::Test { id } => {
            return client.show(act(&id, "test"), |event: &Created| event.id.to_string()).await.map(drop);
        }
        Action::RotateSecret { id } => {
            return client.show(act(&id, "rotate-secret"), |rotated: &Rotated| rotated.secret.expose()).await.map(drop);
        }
        Action::Delete { id } => return client.delete(&["endpoints", id.as_str()], "Deleted.").await,
        Action::List(List { tenant, external_id, most }) => {
            let headings = ["id", "tenant", "status", "health", "backlog", "url"];
            let filters = (("tenant", tenant), ("external_id", external_id));
            return client.list("endpoints", &filters, most.limit, headings, row).await;
        }
    };
    client.show(request, describe).await.map(drop)
}

fn row(endpoint: Endpoint) -> [String; 6] {
    let Endpoint { id, tenant, status, health, backlog, url, .. } = endpoint;
    [id.to_string(), tenant.to_string(), word(status), word(health.state), backlog.to_string(), url]
}

fn describe(endpoint: &Endpoint) -> String {
    let Endpoint { health, rate_limit, concurrency, timeout, .. } = endpoint;
    let failures = health
        .last_failure
        .as_ref()
        .map(|code| format!("{} in a row, the last with {code}", health.consecutive_failures));
    facts([
        ("id", endpoint.id.to_string()),
        ("url", endpoint.url.clone()),
        ("tenant", endpoint.tenant.to_string()),
        ("external id", or_blank(endpoint.external_id.as_ref())),
        ("description", or_blank(endpoint.description.as_ref())),
        ("metadata", or_blank(endpoint.metadata.as_ref())),
        ("status", word(endpoint.status)),
        ("health", word(health.state)),
        ("failures", or_blank(failures)),
        ("held until", or_blank(health.held_until.map(when))),
        ("backlog", endpoint.backlog.to_string()),
        ("event types", endpoint.event_types.iter().map(TypePattern::as_str).collect::<Vec<_>>().join(", ")),
        ("headers", endpoint.headers.keys().map(String::as_str).collect::<Vec<_>>().join(", ")),
        ("limits", format!("{rate_limit} a second, {concurrency} at once, {timeout} each")),
        ("signature", word(endpoint.signature.scheme)),
        ("signature header", or_blank(endpoint.signature.header.as_ref())),
        ("public key", or_blank(endpoint.public_key.as_ref())),
        ("secret", or_blank(endpoint.secret.as_ref().map(SigningSecret::expose))),
    ])
}

//! The settings of the broker, and of whose tokens are trusted.

use url::Url;

use super::Settings;
use crate::error::Result;

#[derive(Clone, Debug)]
#[cfg_attr(not(all(feature = "aws", feature = "gcp")), allow(dead_code))]
pub(crate) enum BrokerConfig {
    Sqs { url: Url, dead_url: Option<Url> },
    PubSub(Box<PubSubConfig>),
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "gcp"), allow(dead_code))]
pub(crate) struct PubSubConfig {
    pub topic: String,
    pub dead_topic: Option<String>,
    pub dead_subscription: Option<String>,
    pub emulator: Option<String>,
    pub timers: Option<TasksConfig>,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "gcp"), allow(dead_code))]
pub(crate) struct TasksConfig {
    pub queue: String,
    pub deliver_url: String,
    pub account: String,
    pub emulator: Option<String>,
}

/// An OpenID Connect provider, and the audiences that its tokens must be for.
#[derive(Clone, Debug)]
pub(crate) struct Issuer {
    pub url: String,
    pub audiences: Vec<String>,
}

/// The service accounts that may invoke a private function.
#[derive(Clone, Debug)]
pub(crate) struct Invokers {
    pub issuer: Issuer,
    pub accounts: Vec<String>,
}

impl BrokerConfig {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Sqs { .. } => "sqs",
            Self::PubSub(_) => "pubsub",
        }
    }
}

const ACCOUNT: &str = "invoker@my-project.iam.gserviceaccount.com";

pub(super) fn broker(settings: &Settings) -> Result<Option<BrokerConfig>> {
    let sqs = settings.get("BULLHOOK_SQS_URL", "https://sqs.us-east-1.amazonaws.com/123456789012/bullhook");
    let topic = settings.get("BULLHOOK_PUBSUB_TOPIC", "projects/my-project/topics/bullhook");
    let resource = |name, example: &'static str| {
        // Every second segment is a fixed word, such as `projects`.
        let words = |path: &str| (path.split('/').count(), path.split('/').step_by(2).collect::<String>());
        let check = |path: &str| {
            if words(path) == words(example) { Ok(path.to_owned()) } else { Err("expected the full name") }
        };
        settings.get(name, example).parse_with(check)
    };
    match (sqs.optional::<Url>()?, resource("BULLHOOK_PUBSUB_TOPIC", "projects/my-project/topics/bullhook")?) {
        (None, None) => Ok(None),
        (Some(_), Some(_)) => Err(topic.wrong("BULLHOOK_SQS_URL is set too, and there can be one broker")),
        (Some(_), None) if !cfg!(feature = "aws") => Err(sqs.wrong("this build lacks the aws feature")),
        (None, Some(_)) if !cfg!(feature = "gcp") => Err(topic.wrong("this build lacks the gcp feature")),
        (Some(url), None) if url.path().ends_with(".fifo") => {
            Err(sqs.wrong("a FIFO queue cannot delay single messages"))
        }
        (Some(url), None) => {
            let dead_url = settings
                .get("BULLHOOK_SQS_DEAD_URL", "https://sqs.us-east-1.amazonaws.com/123456789012/dead")
                .optional()?;
            Ok(Some(BrokerConfig::Sqs { url, dead_url }))
        }
        (None, Some(topic)) => {
            let timers = resource("BULLHOOK_TASKS_QUEUE", "projects/my-project/locations/us-central1/queues/bullhook")?
                .map(|queue| {
                    Ok(TasksConfig {
                        queue,
                        deliver_url: settings
                            .get("BULLHOOK_DELIVER_URL", "https://deliver-123.us-central1.run.app")
                            .required()?,
                        account: settings.get("BULLHOOK_TASKS_ACCOUNT", ACCOUNT).required()?,
                        emulator: settings.text("CLOUD_TASKS_EMULATOR_HOST").map(Into::into),
                    })
                });
            Ok(Some(BrokerConfig::PubSub(Box::new(PubSubConfig {
                topic,
                dead_topic: resource("BULLHOOK_PUBSUB_DEAD_TOPIC", "projects/my-project/topics/dead")?,
                dead_subscription: resource(
                    "BULLHOOK_PUBSUB_DEAD_SUBSCRIPTION",
                    "projects/my-project/subscriptions/dead",
                )?,
                emulator: settings.text("PUBSUB_EMULATOR_HOST").map(Into::into),
                timers: timers.transpose()?,
            }))))
        }
    }
}

pub(super) fn invokers(settings: &Settings) -> Result<Option<Invokers>> {
    let accounts: Vec<String> = settings.get("BULLHOOK_INVOKERS", ACCOUNT).list()?;
    if accounts.is_empty() {
        return Ok(None);
    }
    let url = settings.get("BULLHOOK_INVOKER_ISSUER", "https://accounts.google.com").or_example();
    let issuer = issuer(url, settings.get("BULLHOOK_INVOKER_AUDIENCE", "https://deliver-123.us-central1.run.app"))?;
    Ok(issuer.map(|issuer| Invokers { issuer, accounts }))
}

pub(super) fn users(settings: &Settings) -> Result<Option<Issuer>> {
    let url = settings.get("BULLHOOK_OIDC_ISSUER", "https://securetoken.google.com/my-project");
    issuer(url, settings.get("BULLHOOK_OIDC_AUDIENCE", "my-project"))
}

fn issuer(url: super::Setting, audience: super::Setting) -> Result<Option<Issuer>> {
    match (url.optional::<Url>()?, audience.list()?) {
        (None, audiences) if audiences.is_empty() => Ok(None),
        (None, _) => Err(url.missing()),
        (Some(_), audiences) if audiences.is_empty() => Err(audience.missing()),
        (Some(parsed), _)
            if parsed.scheme() != "https" && !matches!(parsed.host_str(), Some("127.0.0.1" | "localhost")) =>
        {
            Err(url.wrong("it must start with https://"))
        }
        // As typed, since a token's issuer is compared as text.
        (Some(_), audiences) => Ok(Some(Issuer { url: url.required()?, audiences })),
    }
}

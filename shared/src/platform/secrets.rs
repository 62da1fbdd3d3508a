//! Reads settings from AWS Secrets Manager, so that no key is a plain setting of a function. Cloud Run does this itself.

use aws_sdk_secretsmanager::Client;
use futures::future::try_join_all;

use crate::{
    config::Settings,
    error::{Error, Result, with_causes},
};

/// The setting that names a secret, and the setting that the secret's text becomes.
const SECRETS: [(&str, &str); 5] = [
    ("BULLHOOK_API_KEY_SECRET", "BULLHOOK_API_KEY"),
    ("BULLHOOK_SEND_KEY_SECRET", "BULLHOOK_SEND_KEY"),
    ("BULLHOOK_ENCRYPTION_KEY_SECRET", "BULLHOOK_ENCRYPTION_KEY"),
    ("REDIS_URL_SECRET", "REDIS_URL"),
    ("REDIS_PASSWORD_SECRET", "REDIS_PASSWORD"),
];

pub(super) async fn resolve(mut settings: Settings) -> Result<Settings> {
    let wanted: Vec<_> =
        SECRETS.iter().filter_map(|&(name, target)| Some((name, target, settings.text(name)?.to_owned()))).collect();
    if wanted.is_empty() {
        return Ok(settings);
    }
    let client = &Client::new(&Box::pin(aws_config::load_from_env()).await);
    let read = async |(name, target, id): (&'static str, &'static str, String)| {
        let unreadable = |cause| Error::Setting {
            name,
            cause,
            example: "arn:aws:secretsmanager:us-east-1:123456789012:secret:key-AbCdEf",
        };
        let secret = client.get_secret_value().secret_id(id).send().await;
        let secret = secret
            .map_err(|cause| unreadable(format!("names a secret that cannot be read: {}", with_causes(&cause))))?;
        Ok::<_, Error>((
            target,
            secret.secret_string.ok_or_else(|| unreadable("names a secret that is not text".into()))?,
        ))
    };
    for (name, value) in Box::pin(try_join_all(wanted.into_iter().map(read))).await? {
        settings.set(name, value);
    }
    Ok(settings)
}

//! Many settings in one, since a CloudFormation template cannot turn a parameter into variables of any name.

use serde_json::{Map, Value};

use crate::{
    config::Settings,
    error::{Error, Result},
};

const NAME: &str = "BULLHOOK_SETTINGS";

pub(super) fn unpack(mut settings: Settings) -> Result<Settings> {
    let wrong = |cause: String| Error::Setting {
        name: NAME,
        cause: format!("is not valid: {cause}"),
        example: r#"{"BULLHOOK_RETENTION": "30d"}"#,
    };
    let bundle: Map<String, Value> =
        serde_json::from_str(settings.text(NAME).unwrap_or("{}")).map_err(|cause| wrong(cause.to_string()))?;
    for (name, value) in bundle {
        if !name.starts_with("BULLHOOK_") && !name.starts_with("REDIS_") {
            return Err(wrong(format!("{name} is not one of Bullhook's settings")));
        }
        if settings.text(&name).is_some() {
            return Err(wrong(format!("{name} is also set on its own, which is where to change it")));
        }
        match value {
            Value::String(text) => settings.set(name, text),
            Value::Number(_) | Value::Object(_) => settings.set(name, value.to_string()),
            _ => return Err(wrong(format!("give {name} as text, with commas between a list's items"))),
        }
    }
    Ok(settings)
}

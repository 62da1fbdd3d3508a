//! The fields of a query or a form. A browser sends the empty ones too; here they count as left out.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::{
    error::{Error, Result},
    json::{brief, field_at},
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Fields(BTreeMap<String, String>);

impl Fields {
    pub fn read(encoded: &[u8]) -> Self {
        url::form_urlencoded::parse(encoded).fold(Self::default(), |fields, (name, value)| fields.with(&name, value))
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        match value.to_string().trim() {
            "" => self.0.remove(name),
            value => self.0.insert(name.into(), value.into()),
        };
        self
    }

    pub fn only(&self, names: &[&str]) -> Self {
        Self(self.iter().filter(|(name, _)| names.contains(name)).map(|(n, v)| (n.into(), v.into())).collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.get(name).unwrap_or_default().parse().map_err(|cause| Error::invalid(name, cause))
    }

    /// As the JSON of an API request. A browser's time has no zone, and may have no seconds; the forms say it is UTC.
    pub fn to_json(&self) -> Map<String, Value> {
        let value = |name, text: &str| match (name, text.len()) {
            ("since", 16) => format!("{text}:00Z"),
            ("until", 16) => format!("{text}:59.999999Z"),
            ("since" | "until", 19) => format!("{text}Z"),
            _ => text.into(),
        };
        self.iter().map(|(name, text)| (name.into(), value(name, text).into())).collect()
    }

    pub fn query(&self) -> String {
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(self.iter()).finish()
    }

    /// A relative address.
    pub fn at(&self, page: &str) -> String {
        if self.is_empty() { page.into() } else { format!("{page}?{}", self.query()) }
    }
}

/// Reads a request as the API would, so that the two refuse the same things in the same words.
pub(super) fn request<T: DeserializeOwned>(fields: Map<String, Value>) -> Result<T> {
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| Error::invalid(field_at(error.path(), "form"), brief(error.inner())))
}

/// The address of a page with one field.
pub(super) fn address(page: &str, name: &str, value: impl ToString) -> String {
    Fields::default().with(name, value).at(page)
}

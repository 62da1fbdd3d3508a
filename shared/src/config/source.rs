//! Reads single settings, with errors that give the name, the cause and an example.

use std::{collections::HashMap, fmt::Display, str::FromStr};

use secrecy::SecretString;

use crate::error::{Error, Result};

/// Settings by name, as yet unchecked.
#[derive(Clone, Default)]
pub struct Settings(HashMap<String, String>);

impl Settings {
    /// The process's environment.
    pub fn from_env() -> Self {
        std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
            .collect()
    }

    /// Adds a setting, or replaces it.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    /// A setting's text. Templates pass an unset parameter as empty text, so that counts as unset.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn get(&self, name: &'static str, example: &'static str) -> Setting<'_> {
        Setting { name, example, text: self.text(name) }
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    name: &'static str,
    example: &'static str,
    pub text: Option<&'a str>,
}

impl Setting<'_> {
    pub fn missing(self) -> Error {
        Error::Setting { name: self.name, cause: "is not set".into(), example: self.example }
    }

    pub fn wrong(self, cause: impl Display) -> Error {
        Error::Setting { name: self.name, cause: format!("is not valid: {cause}"), example: self.example }
    }

    pub fn parse_with<T, E: Display>(self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<Option<T>> {
        self.text.map(parse).transpose().map_err(|cause| self.wrong(cause))
    }

    pub fn optional<T: FromStr<Err: Display>>(self) -> Result<Option<T>> {
        self.parse_with(str::parse)
    }

    /// For a setting whose example is its default.
    pub fn or_example(self) -> Self {
        Self { text: self.text.or(Some(self.example)), ..self }
    }

    pub fn required<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.optional()?.ok_or_else(|| self.missing())
    }

    pub fn list_with<T, E: Display>(self, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>> {
        if self
            .text
            .is_some_and(|text| ['"', '\''].iter().any(|&quote| text.starts_with(quote) && text.ends_with(quote)))
        {
            return Err(self.wrong("its quotes have become part of it, as in a Docker env file: leave them out"));
        }
        let items = self.text.unwrap_or_default().split(',').map(str::trim).filter(|item| !item.is_empty());
        items.map(|item| parse(item).map_err(|cause| self.wrong(cause))).collect()
    }

    pub fn list<T: FromStr<Err: Display>>(self) -> Result<Vec<T>> {
        self.list_with(|item| item.parse().map_err(|cause| format!("{item}: {cause}")))
    }

    pub fn keys(self) -> Result<Vec<SecretString>> {
        self.list_with(|key| if key.len() < 32 { Err("a key needs 32 or more characters") } else { Ok(key.into()) })
    }

    pub fn required_keys(self) -> Result<Vec<SecretString>> {
        Some(self.keys()?).filter(|keys| !keys.is_empty()).ok_or_else(|| self.missing())
    }
}

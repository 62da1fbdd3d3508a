//! Reads single settings, with errors that give the name, the cause and an example.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    str::FromStr,
    sync::Arc,
};

use parking_lot::Mutex;
use secrecy::SecretString;

use crate::error::{Error, Result};

/// Settings by name, as yet unchecked.
#[derive(Clone, Default)]
pub struct Settings {
    values: HashMap<String, String>,
    /// The names that have been looked for, each with its example.
    known: Arc<Mutex<BTreeMap<&'static str, &'static str>>>,
}

impl Settings {
    /// The process's environment.
    pub fn from_env() -> Self {
        std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
            .collect()
    }

    /// Adds a setting, or replaces it.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.values.insert(name.into(), value.into());
    }

    /// A setting's text. Templates pass an unset parameter as empty text, so that counts as unset.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(super) fn get(&self, name: &'static str, example: &'static str) -> Setting<'_> {
        self.known.lock().insert(name, example);
        Setting { name, example, text: self.text(name) }
    }

    /// Refuses a name that is nearly that of a setting which is unset. Other unknown names may be another program's.
    pub(super) fn check_spelling(&self) -> Result<()> {
        let known = self.known.lock();
        let is_unknown =
            |name: &&String| name.split('_').next() == Some("BULLHOOK") && !known.contains_key(name.as_str());
        for given in self.values.keys().filter(is_unknown) {
            // Short names are near too many others.
            let is_meant = |name: &str| name.len() > 15 && strsim::osa_distance(name, given) <= 2;
            if let Some((&name, &example)) = known.iter().find(|(name, _)| is_meant(name) && self.text(name).is_none())
            {
                return Err(Error::Setting { name, cause: format!("is misspelt as {given}"), example });
            }
        }
        Ok(())
    }
}

impl<N: Into<String>, V: Into<String>> FromIterator<(N, V)> for Settings {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        Self { values: pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect(), ..Self::default() }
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
        self.check_unquoted()?;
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

    pub fn number<T: FromStr>(self, range: &str) -> Result<T> {
        let parse = |text: &str| text.parse().map_err(|_| format!("expected a whole number, {range}"));
        self.parse_with(parse)?.ok_or_else(|| self.missing())
    }

    fn check_unquoted(self) -> Result<()> {
        if self
            .text
            .is_some_and(|text| ['"', '\''].iter().any(|&quote| text.starts_with(quote) && text.ends_with(quote)))
        {
            return Err(self.wrong("its quotes have become part of it, as in a Docker env file: leave them out"));
        }
        Ok(())
    }

    pub fn list_with<T, E: Display>(self, parse: impl Fn(&str) -> Result<T, E>) -> Result<Vec<T>> {
        self.check_unquoted()?;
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

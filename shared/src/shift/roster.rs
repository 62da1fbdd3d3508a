//! Who is taking work. The gate sizes itself by the roster, and nobody rings the broker while it has a name on it.

use crate::{
    error::Result,
    id,
    store::{Script, Store},
};

static SIGN: Script = Script::new(&[], include_str!("roster.lua"));

pub(super) struct Roster<'a> {
    store: &'a Store,
    id: String,
    is_on: bool,
}

pub(super) struct Company {
    /// This one included.
    pub shifts: u32,
    /// Another shift will outlast this one.
    pub has_successor: bool,
    pub was_called: bool,
}

impl<'a> Roster<'a> {
    /// Ids sort by when a shift will end, as near as can be told: later starts last, and residents after those.
    pub fn new(store: &'a Store, is_resident: bool) -> Self {
        Self { store, id: format!("{}{}", u8::from(is_resident), id::unique()), is_on: false }
    }

    pub async fn sign(&mut self) -> Result<Company> {
        let (shifts, has_successor, was_called) = self.store.call(&SIGN).arg((&self.id, !self.is_on)).run().await?;
        self.is_on = true;
        Ok(Company { shifts, has_successor, was_called })
    }

    pub async fn leave(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_on) {
            self.store.query::<()>(&redis::Cmd::zrem(self.store.keys.shifts(), &self.id)).await?;
        }
        Ok(())
    }
}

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
}

impl<'a> Roster<'a> {
    /// Ids sort by when a shift will end, as near as can be told: later starts last, and residents after those.
    pub fn new(store: &'a Store, is_resident: bool) -> Self {
        Self { store, id: format!("{}{}", u8::from(is_resident), id::unique()), is_on: false }
    }

    /// Nothing if enough shifts are on. That is one for a wake-up, or `most_shifts` if it answers a call.
    pub async fn sign(&mut self, most_shifts: Option<u32>) -> Result<Option<Company>> {
        let mut sign = self.store.call(&SIGN);
        let signed: Option<_> = sign.arg((&self.id, !self.is_on, most_shifts.unwrap_or_default())).run().await?;
        self.is_on = signed.is_some();
        Ok(signed.map(|(shifts, has_successor)| Company { shifts, has_successor }))
    }

    pub async fn leave(&mut self) -> Result<()> {
        if std::mem::take(&mut self.is_on) {
            self.store.query::<()>(&redis::Cmd::zrem(self.store.keys.shifts(), &self.id)).await?;
        }
        Ok(())
    }
}

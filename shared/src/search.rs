//! Finds events and jobs.

use crate::{
    backend::Backend,
    error::Result,
    id::{Kind, Label, RecordId, Tenant},
    store::{Page, RecordFilter, Window},
};

pub(crate) struct Search<'a> {
    pub kind: Kind,
    pub tenant: Option<&'a Tenant>,
    /// One that the backend posted with. The few records that it names are left for the caller to filter.
    pub key: Option<&'a Label>,
    pub window: Window,
    pub filter: &'a RecordFilter<'a>,
}

impl Backend {
    pub async fn search(&self, Search { kind, tenant, key, window, filter }: Search<'_>) -> Result<Page<RecordId>> {
        let keys = &self.store.keys;
        let index = match (kind, tenant) {
            (Kind::Event, None) => keys.events(),
            (Kind::Event, Some(tenant)) => keys.tenant_events(tenant),
            (Kind::Job, None) => keys.jobs(),
            (Kind::Job, Some(tenant)) => keys.tenant_jobs(tenant),
        };
        let Some(key) = key else { return self.store.find(&index, window, filter).await };
        // Keys are not stored, but each gives one id within a tenant.
        let tenants = match tenant {
            Some(tenant) => vec![tenant.clone()],
            None => self.store.tenants().await?,
        };
        let ids: Vec<_> = tenants.iter().map(|tenant| self.id_for_key(kind, tenant, "", key)).collect();
        self.store.page_among(&index, &window, &ids).await
    }
}

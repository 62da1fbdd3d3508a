//! Stores endpoints, and caches them for workers.

use std::{sync::Arc, time::Duration};

use moka::future::Cache;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    endpoint::{Endpoint, EndpointStatus, LaneState},
    pacing::{LUA, Pacer},
    settings::{Destination, EndpointChange, IfExists, Settings},
};
use crate::{
    backend::Backend,
    error::{Error, Result},
    id::{EndpointId, Label, Tenant, TypePattern},
    outbound::{Guard, SigningSecret},
    store::{Cursor, Packed, Page, Script, Window},
    time::{MINUTE, Timestamp},
};

const CACHED_BYTES: u64 = 12 * 1024 * 1024;
/// The most endpoints that a tenant may have and still add one with its own token.
const CUSTOMER_ENDPOINTS: u32 = 20;
/// How often a change starts again because another came first.
const TRIES: usize = 20;

static SAVE: Script = Script::new(LUA, include_str!("lua/save_endpoint.lua"));
static DELETE: Script = Script::new(LUA, include_str!("lua/delete_endpoints.lua"));

/// Wherever a method takes an `owner`, another tenant's endpoint does not exist.
pub(crate) struct Registry {
    backend: Arc<Backend>,
    pacer: Arc<Pacer>,
    guard: Arc<Guard>,
    destinations: Cache<EndpointId, Arc<Destination>>,
}

/// Which endpoints to list.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EndpointQuery {
    tenant: Option<Tenant>,
    #[param(value_type = Option<String>)]
    cursor: Option<Cursor>,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<usize>,
}

struct Loaded {
    id: EndpointId,
    settings: Settings,
    lane: LaneState,
}

/// What a save needs besides the settings.
#[derive(Default)]
struct Saving {
    status: Option<EndpointStatus>,
    most_endpoints: Option<u32>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Saved,
    /// Another change came first.
    Outdated,
    /// Another endpoint has its external id.
    Taken,
    TooMany,
}

impl Registry {
    pub(super) fn new(backend: Arc<Backend>, pacer: Arc<Pacer>, guard: Arc<Guard>) -> Self {
        let weigh = |_: &_, destination: &Arc<Destination>| {
            let headers: usize = destination.headers.values().map(|value| value.len() + 128).sum();
            (640 + destination.url.as_str().len() + headers) as u32
        };
        let destinations = Cache::builder().max_capacity(CACHED_BYTES).weigher(weigh).time_to_live(5 * MINUTE).build();
        Self { backend, pacer, guard, destinations }
    }

    /// Creates an endpoint, or updates the one that has its external id. The answer holds the secret.
    pub async fn create(&self, owner: Option<&Tenant>, change: EndpointChange) -> Result<Endpoint> {
        let (change, config) = (&change.made_by(owner)?, &self.backend.config);
        let url = self.checked_url(change).await?.ok_or_else(|| Error::invalid("url", "it is required"))?;
        let tenant = change.tenant.clone().unwrap_or_default();
        let saving = Saving { status: change.status, most_endpoints: owner.map(|_| CUSTOMER_ENDPOINTS) };
        let (new_id, new) = (EndpointId::random(), Settings::new(url, change, config));
        for _ in 0..TRIES {
            let stored = match self.by_external_id(&tenant, change.external_id.clone().flatten().as_ref()).await? {
                Some(id) if change.if_exists == Some(IfExists::Keep) => self.load_one(&id, None).await?,
                Some(id) => self.modify(&id, None, &saving, |known| known.import(change, owner, config)).await?,
                // "Outdated" can only mean that our own first try was stored and its reply lost.
                None if self.save(&new_id, None, new.clone()?, &saving).await? == Verdict::Taken => continue,
                None => self.load_one(&new_id, None).await?,
            };
            let secret = Some(stored.settings.secrets.current.clone());
            return Ok(Endpoint { secret, ..stored.into() });
        }
        Err(contended())
    }

    pub async fn update(&self, id: &EndpointId, owner: Option<&Tenant>, change: EndpointChange) -> Result<Endpoint> {
        let change = &change.made_by(owner)?;
        self.checked_url(change).await?;
        let saving = Saving { status: change.status, ..Saving::default() };
        self.modify(id, owner, &saving, |settings| settings.update(change, owner, &self.backend.config))
            .await
            .map(Into::into)
    }

    pub async fn rotate_secret(
        &self,
        id: &EndpointId,
        owner: Option<&Tenant>,
        grace: Duration,
    ) -> Result<SigningSecret> {
        let secret = SigningSecret::random();
        let rotate = |settings: &mut Settings| {
            settings.secrets.rotate(secret.clone(), grace, Timestamp::now());
            Ok(())
        };
        self.modify(id, owner, &Saving::default(), rotate).await?;
        Ok(secret)
    }

    pub async fn get(&self, id: &EndpointId, owner: Option<&Tenant>) -> Result<Endpoint> {
        self.load_one(id, owner).await.map(Into::into)
    }

    pub async fn list(&self, owner: Option<&Tenant>, query: EndpointQuery) -> Result<Page<Endpoint>> {
        let tenant = Tenant::within(owner, query.tenant)?;
        self.page(tenant.as_ref(), &Window::new(None, None, query.cursor, query.limit)?).await
    }

    pub async fn page(&self, tenant: Option<&Tenant>, window: &Window) -> Result<Page<Endpoint>> {
        let keys = &self.backend.store.keys;
        let index = tenant.map_or_else(|| keys.endpoints(), |tenant| keys.tenant_endpoints(tenant));
        let Page { data: ids, next_cursor } = self.backend.store.page(&index, window).await?;
        Ok(Page { data: self.get_all(&ids).await?, next_cursor })
    }

    /// Those that exist, in this order.
    pub async fn get_all(&self, ids: &[EndpointId]) -> Result<Vec<Endpoint>> {
        Ok(self.load(ids).await?.into_iter().map(Into::into).collect())
    }

    pub async fn delete(&self, id: &EndpointId, owner: Option<&Tenant>) -> Result<()> {
        let endpoint = self.get(id, owner).await?;
        self.delete_all(&endpoint.tenant.clone(), &[endpoint]).await
    }

    /// Deletes endpoints of one tenant, which cancels their backlogs.
    pub async fn delete_all(&self, tenant: &Tenant, endpoints: &[Endpoint]) -> Result<()> {
        let mut call = self.backend.store.call(&DELETE);
        call.arg(tenant);
        for endpoint in endpoints {
            call.arg((&endpoint.id, or_empty(&endpoint.external_id)));
        }
        self.pacer.apply(&call).await
    }

    /// Where to send, as of `revision` or later. Nothing once the endpoint is deleted.
    pub(super) async fn destination(&self, id: &EndpointId, revision: u64) -> Result<Option<Arc<Destination>>> {
        match self.destinations.get(id).await {
            Some(cached) if cached.revision >= revision => Ok(Some(cached)),
            _ => Box::pin(self.load_destination(id, revision)).await,
        }
    }

    async fn load_destination(&self, id: &EndpointId, revision: u64) -> Result<Option<Arc<Destination>>> {
        let Backend { store, vault, .. } = &*self.backend;
        let load = async || {
            let sealed: Option<_> = store.query(&redis::Cmd::get(store.keys.endpoint(id))).await?;
            let settings: Settings = vault.open_json(id.as_str(), sealed.ok_or(Error::NotFound(String::new()))?)?;
            settings.into_destination().map(Arc::new)
        };
        loop {
            match self.destinations.try_get_with_by_ref(id, load()).await.map_err(Arc::unwrap_or_clone) {
                Ok(cached) if cached.revision < revision => self.destinations.invalidate(id).await,
                Ok(destination) => return Ok(Some(destination)),
                Err(Error::NotFound(_)) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    async fn checked_url(&self, change: &EndpointChange) -> Result<Option<url::Url>> {
        let url = change.parsed_url()?;
        if let Some(url) = &url {
            self.guard.check(url).await.map_err(|refusal| Error::invalid("url", refusal))?;
        }
        Ok(url)
    }

    async fn by_external_id(&self, tenant: &Tenant, external_id: Option<&Label>) -> Result<Option<EndpointId>> {
        let Some(external_id) = external_id else { return Ok(None) };
        let store = &self.backend.store;
        store.query(&redis::Cmd::hget(store.keys.tenant_external_ids(tenant), external_id.as_str())).await
    }

    async fn modify(
        &self,
        id: &EndpointId,
        owner: Option<&Tenant>,
        saving: &Saving,
        edit: impl Fn(&mut Settings) -> Result<()>,
    ) -> Result<Loaded> {
        for _ in 0..TRIES {
            let before = self.load_one(id, owner).await?.settings;
            let mut settings = before.clone();
            edit(&mut settings)?;
            match self.save(id, Some(&before), settings, saving).await? {
                Verdict::Saved => return self.load_one(id, owner).await,
                Verdict::Taken => {
                    return Err(Error::Conflict("external_id: another endpoint of this tenant has it".into()));
                }
                Verdict::Outdated | Verdict::TooMany => {
                    tokio::time::sleep(Duration::from_millis(rand::random_range(0..20))).await
                }
            }
        }
        Err(contended())
    }

    async fn save(
        &self,
        id: &EndpointId,
        before: Option<&Settings>,
        mut settings: Settings,
        saving: &Saving,
    ) -> Result<Verdict> {
        let based_on = settings.revision;
        settings.revision += 1;
        let patterns = settings.event_types.iter().map(TypePattern::as_str).collect::<Vec<_>>().join(" ");
        let most_endpoints = saving.most_endpoints.unwrap_or(u32::MAX);
        let mut call = self.backend.store.call(&SAVE);
        call.arg((id, &settings.tenant, self.backend.vault.seal_json(id.as_str(), &settings), patterns));
        call.arg(saving.status.map_or("", EndpointStatus::as_str));
        call.arg((or_empty(&settings.external_id), before.map_or("", |before| or_empty(&before.external_id))));
        call.arg((based_on, settings.rate_limit, settings.concurrency, most_endpoints));
        call.arg(before.is_some_and(|before| before.url != settings.url));
        let (Packed(verdict), admitted) = call.run().await?;
        self.pacer.dispatch(admitted).await;
        if verdict == Verdict::TooMany {
            return Err(Error::Forbidden(format!(
                "a tenant's token may add endpoints until there are {most_endpoints}"
            )));
        }
        Ok(verdict)
    }

    async fn load_one(&self, id: &EndpointId, owner: Option<&Tenant>) -> Result<Loaded> {
        let stored = self.load(std::slice::from_ref(id)).await?.pop();
        let is_owners = |stored: &Loaded| owner.is_none_or(|owner| *owner == stored.settings.tenant);
        stored.filter(is_owners).ok_or_else(|| Error::NotFound(id.to_string()))
    }

    async fn load(&self, ids: &[EndpointId]) -> Result<Vec<Loaded>> {
        let Backend { store, vault, .. } = &*self.backend;
        let keys: Vec<_> = ids.iter().flat_map(|id| [store.keys.endpoint(id), store.keys.lane(id)]).collect();
        let values: Vec<Option<Vec<u8>>> =
            if ids.is_empty() { Vec::new() } else { store.query(&redis::Cmd::mget(keys)).await? };
        let mut found = Vec::new();
        for (id, pair) in ids.iter().zip(values.chunks(2)) {
            if let [Some(sealed), Some(lane)] = pair {
                let lane = rmp_serde::from_slice(lane)
                    .map_err(|cause| Error::Unreadable(format!("the lane of {id}: {cause}")))?;
                found.push(Loaded { id: id.clone(), settings: vault.open_json(id.as_str(), sealed.clone())?, lane });
            }
        }
        Ok(found)
    }
}

impl From<Loaded> for Endpoint {
    fn from(stored: Loaded) -> Self {
        Self::new(stored.id, stored.settings, stored.lane)
    }
}

fn or_empty(label: &Option<Label>) -> &str {
    label.as_ref().map_or("", Label::as_str)
}

fn contended() -> Error {
    Error::Conflict("the endpoint kept changing during this request; send it again".into())
}

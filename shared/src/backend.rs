//! What everything else runs on, made once for a process.

use std::sync::Arc;

use crate::{
    broker::Waker,
    config::Config,
    queue::{Quarantine, Queues},
    store::Store,
    vault::Vault,
};

pub(crate) struct Backend {
    pub config: Config,
    pub vault: Vault,
    pub store: Arc<Store>,
    pub queues: Queues,
    pub waker: Waker,
    pub quarantine: Quarantine,
}

impl Backend {
    pub fn new(config: Config) -> Self {
        let store = Arc::new(Store::new(config.redis.clone(), &config.namespace));
        Self {
            vault: Vault::new(&config.encryption_keys),
            queues: Queues::new(store.clone()),
            waker: Waker::new(store.clone(), None),
            quarantine: Quarantine::default(),
            store,
            config,
        }
    }
}

//! The cache that programs get with the library.

use std::{collections::BTreeMap, convert::Infallible, future::ready, time::Duration};

use bullhook::{jobs, local::Kit};

const TTL: Duration = Duration::from_secs(60);

#[tokio::test]
async fn a_load_that_began_before_a_change_is_not_kept() {
    let kit = Kit::start(jobs::built_in()).await.unwrap();
    let cache = kit.app.cache();
    let get = async |loaded: u32| cache.get_or_load("price", TTL, ready(Ok::<_, Infallible>(loaded))).await.unwrap();

    let overtaken = async { cache.invalidate("price").await.map(|()| 1) };
    assert_eq!(cache.get_or_load("price", TTL, overtaken).await.unwrap(), 1);
    assert_eq!([get(2).await, get(3).await], [2, 2]);
}

#[tokio::test]
async fn a_value_that_is_not_json_is_loaded_each_time() {
    let kit = Kit::start(jobs::built_in()).await.unwrap();
    for stock in [1, 2] {
        let by_shelf = BTreeMap::from([((1, 1), stock)]);
        let got = kit.app.cache().get_or_load("stock", TTL, ready(Ok::<_, Infallible>(by_shelf.clone()))).await;
        assert_eq!(got, Ok(by_shelf));
    }
}

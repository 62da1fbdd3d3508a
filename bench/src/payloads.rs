//! What the benchmarks send.

use rand::{
    RngExt, SeedableRng,
    distr::{Alphanumeric, SampleString},
    rngs::StdRng,
};
use serde_json::{Value, json};

/// Orders of about this many bytes, whose values are random so that they compress no better than real ones.
pub fn orders(bytes: usize) -> Vec<String> {
    let mut random = StdRng::seed_from_u64(8);
    let mut order = |_| {
        let mut items = Vec::new();
        for _ in 0..bytes / 128 {
            let (sku, name) =
                (Alphanumeric.sample_string(&mut random, 24), Alphanumeric.sample_string(&mut random, 52));
            items.push(json!({ "sku": sku, "name": name, "quantity": random.random_range(1..10), "price": random.random_range(10_000..99_999) }));
        }
        json!({ "items": items }).to_string()
    };
    (0..32).map(&mut order).collect()
}

/// GitHub's own, which average 8 KB.
pub fn real() -> Vec<String> {
    let payloads = rig::github_payloads().expect("run `npm ci` first");
    payloads.iter().map(|(_, payload)| payload.get().parse::<Value>().unwrap().to_string()).collect()
}

pub fn event(tenant: usize, payload: &str) -> String {
    format!(r#"{{"type":"order.paid","tenant":"t{tenant}","payload":{payload}}}"#)
}

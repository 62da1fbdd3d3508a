//! Other senders' signatures, verified by those senders' own libraries.

use rig::{Receiver, optional_tool};
use serde_json::{Value, json};

use crate::{AWKWARD, interop::node, serving, text};

/// The first key of RFC 8032's test vectors: its seed with its public key, and its public key alone.
const PRIVATE_KEY: &str =
    "whsk_nWGxne/9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2DXWpgBgrEKt9VL/tPJZAc6DuFy89qmIyWvAhpo9wdRGg==";
const PUBLIC_KEY: &str = "whpk_11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo=";

#[tokio::test]
async fn each_vendors_library_verifies_its_scheme_through_a_rotation() {
    if optional_tool("node_modules/svix").is_none() {
        return;
    }
    let (deployment, api) = serving().await;
    let (mut cases, mut expected) = (Vec::new(), Vec::new());
    for (tenant, (scheme, header, secret)) in [
        ("svix", None, None),
        ("github", None, Some("a secret, café")),
        // Hexadecimal is base64 too, and must stay the text that it is.
        ("github", Some("X-Shop-Signature"), Some("0123456789abcdef0123456789abcdef01234567")),
        ("stripe", None, Some("whsec_0123456789abcdefghijABCDEFGHIJ01")),
        ("stripe", Some("Shop-Signature"), Some("plain")),
        ("ed25519", None, None),
        ("ed25519", None, Some(PRIVATE_KEY)),
    ]
    .into_iter()
    .enumerate()
    {
        let (receiver, signature) = (Receiver::ok(), json!({ "scheme": scheme, "header": header }));
        let new =
            json!({ "url": receiver.url, "tenant": tenant.to_string(), "signature": signature, "secret": secret });
        let created = api.post("/v1/endpoints", new).await.expect(201);
        assert!(secret.is_none_or(|secret| created["secret"] == secret));
        assert_eq!(created["public_key"] == PUBLIC_KEY, secret == Some(PRIVATE_KEY));
        let id = text(&created["id"]);
        let mut keys = vec![created[if scheme == "ed25519" { "public_key" } else { "secret" }].clone()];
        for (round, grace) in [None, Some("1h"), Some("0s")].into_iter().enumerate() {
            if let Some(grace) = grace {
                let rotated = api.post(&format!("/v1/endpoints/{id}/rotate-secret"), json!({ "grace": grace })).await;
                let public_key = api.read_endpoint(id).await["public_key"].clone();
                keys.push(if scheme == "ed25519" { public_key } else { rotated.expect(200)["secret"].clone() });
            }
            api.post("/v1/events", format!(r#"{{"type":"a","tenant":"{tenant}","payload":{AWKWARD}}}"#))
                .await
                .expect(202);
            receiver.got(round + 1).await;
        }
        // Before, during and after a grace, for the first, second and third key.
        let verdicts = [[true, false, false], [true, scheme != "github", false], [false, false, true]];
        for (request, verdicts) in receiver.received().iter().zip(verdicts) {
            let headers: Value =
                request.headers.keys().map(|name| (name.as_str(), request.header(name.as_str()))).collect();
            let body = str::from_utf8(&request.body).unwrap();
            cases.push(json!({ "scheme": scheme, "header": header, "headers": headers, "body": body, "keys": keys }));
            expected.push(
                json!({ "scheme": scheme, "verdicts": verdicts, "standard": verdicts[0] && scheme != "ed25519" }),
            );
        }
    }
    assert_eq!(node(&deployment.settings, "vendors.mjs", &[&json!(cases).to_string()]).await, Some(expected.into()));
}

#[tokio::test]
async fn a_scheme_must_agree_with_the_secret_and_the_headers() {
    let (_deployment, api) = serving().await;
    let settings = json!({ "signature": { "scheme": "github" }, "secret": "plain", "headers": { "X-Key": "1" } });
    let path = format!("/v1/endpoints/{}", api.endpoint("http://127.0.0.1:9/in", settings).await);
    for (change, words) in [
        (json!({ "signature": null }), "cannot use the endpoint's secret"),
        (json!({ "signature": { "scheme": "svix" }, "secret": "plain" }), "expected whsec_"),
        (json!({ "signature": { "scheme": "ed25519" }, "secret": "whsk_AAAA" }), "Ed25519 private key"),
        (json!({ "signature": { "scheme": "svix", "header": "A" } }), "only for github and stripe"),
        (json!({ "signature": { "scheme": "github", "header": "Webhook-Id" } }), "sets this header itself"),
        (json!({ "signature": { "scheme": "github", "header": "a b" } }), "no space"),
        (json!({ "signature": { "scheme": "github", "header": "x-key" } }), "signature sets this header"),
        (json!({ "headers": { "X-Hub-Signature-256": "1" } }), "signature sets this header"),
    ] {
        api.patch(&path, change).await.expect_problem(422, words);
    }
    api.post(&format!("{path}/rotate-secret"), "").await.expect(200);
    let plain = api.patch(&path, json!({ "signature": null })).await.expect(200);
    assert_eq!(plain["signature"], json!({ "scheme": "standard" }));
}

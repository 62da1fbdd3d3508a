//! Bodies that are not JSON.

use rig::Receiver;
use serde_json::json;

use crate::{serving, text};

#[tokio::test]
async fn a_body_is_sent_and_signed_byte_for_byte_under_its_content_type() {
    let ((_deployment, api), receiver) = (serving().await, Receiver::ok());
    let secret = &api.post("/v1/endpoints", json!({ "url": receiver.url })).await.expect(201)["secret"];
    let (xml, large) = ("<a b=\"\\\">café\u{0}</a>\r\n", "a,b\n".repeat(20_000));
    for (number, (content_type, payload, body)) in [
        ("application/xml; charset=utf-8", json!(xml), xml),
        ("text/csv", json!(large), &large),
        ("text/plain", json!(""), ""),
        ("application/cloudevents+JSON; charset=utf-8", json!("a"), "\"a\""),
    ]
    .into_iter()
    .enumerate()
    {
        let id = api.send(json!({ "content_type": content_type, "payload": payload })).await;
        let request = receiver.got(number + 1).await.pop().unwrap();
        assert_eq!((request.header("content-type"), &*request.body), (content_type, body.as_bytes()));
        assert!(request.is_signed_by(secret));
        let event = api.event(&id).await;
        assert_eq!((text(&event["content_type"]), &event["payload"]), (content_type, &payload));
    }
}

#[tokio::test]
async fn a_content_type_is_checked_and_is_part_of_what_a_key_names() {
    let (_deployment, api) = serving().await;
    let post = |content_type, payload| {
        let event = json!({ "type": "a", "idempotency_key": "k", "content_type": content_type, "payload": payload });
        api.post("/v1/events", event)
    };
    post("text/plain", json!({})).await.expect_problem(422, "expected a string");
    for wrong in ["xml", "text/", "text/plain; a=b\r\nc: d"] {
        post(wrong, json!("a")).await.expect_problem(422, "expected a media type");
    }
    assert_eq!(post("text/plain", json!("a")).await.expect(202), post("text/plain", json!("a")).await.expect(202));
    post("text/csv", json!("a")).await.expect_problem(409, "different request");
}

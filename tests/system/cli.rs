//! The operator's commands, against a running API.

use rig::{Deployment, Process, Receiver, Reply, Settings, Signal, until};
use serde_json::{Value, json};

use crate::{AWKWARD, column, serving, text};

pub struct Cli(pub Settings);

impl Cli {
    pub fn of(deployment: &Deployment, api: &rig::Api) -> Self {
        Self(deployment.with("BULLHOOK_URL", &api.url))
    }

    pub async fn run(&self, arguments: &[&str]) -> Result<String, String> {
        Process::run(self.0.command("bullhook").args(arguments)).await
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--json"]].concat()).await.unwrap().parse().unwrap()
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::spawn(self.0.command("bullhook").args(arguments))
    }
}

#[tokio::test]
async fn an_operator_finds_what_failed_and_replays_it() {
    let ((deployment, api), receiver) = (serving().await, Receiver::with(|_| Reply::status(500).body("\u{1b}[2Joops")));
    let cli = Cli::of(&deployment, &api);
    let added =
        cli.json(&["endpoints", "add", &receiver.url, "--retry-schedule", "10ms", "--event-types", "order.*"]).await;
    let updated = cli.json(&["endpoints", "update", text(&added["id"]), "--rate-limit", "50"]).await;
    assert_eq!((&updated["rate_limit"], &updated["event_types"]), (&json!(50), &json!(["order.*"])));
    let event = cli.run(&["send", "order.paid", AWKWARD]).await.unwrap();
    let other = api.send(json!({})).await;
    let (letter, other) = tokio::join!(api.delivery_in("dead", event.trim()), api.delivery_in("dead", &other));
    assert!(receiver.received()[0].body == AWKWARD && receiver.received()[0].is_signed_by(&added["secret"]));

    for (arguments, words) in [
        (&["endpoints"][..], "degraded"),
        (&["events", "--state", "dead", "--since", "1h"], event.trim()),
        (&["events", "show", event.trim()], r"\u{1b}[2Joops"),
        (&["dead", "list"], "http_500"),
        (&["dead", "show", text(&letter["id"])], AWKWARD),
        (&["dead", "show", text(&letter["id"]), "--json"], AWKWARD),
        (&["dead", "delete", "--since", "1h", "--dry-run"], "2 matched, 0 deleted"),
        (&["dead", "delete", "--tenant", "other"], "0 matched"),
        (&["dead", "delete", text(&other["id"])], "1 matched, 1 deleted"),
        (&["dead", "replay", "--all", "--dry-run"], "1 matched, 0 replayed"),
        (&["stats"], "2 retried"),
        (&["portal", "shop"], "/ui#token=bht_"),
        (&["completions", "zsh"], "rotate-secret"),
    ] {
        let output = cli.run(arguments).await.unwrap();
        assert!(output.contains(words) && !output.contains('\u{1b}'), "{arguments:?}: {output}");
    }
    for (arguments, words) in [
        (&["dead", "replay"][..], "say what to replay"),
        (&["dead", "delete"], "say what to delete"),
        (&["dead", "replay", text(&other["id"])], "not dead letters"),
        (&["dead", "--tenant", "shop", "replay", "--all"], "before `replay`, and not --tenant"),
        (&["send", "a", "{not json"], "expected JSON"),
        (&["jobs", "add", "nobody"], "there are: log"),
        (&["stats", "--api", &format!("http://127.0.0.1:{}", rig::free_port())], "no answer from"),
    ] {
        assert!(cli.run(arguments).await.unwrap_err().contains(words), "{arguments:?}");
    }
    cli.run(&["dead", "replay", "--dry-run", event.trim(), event.trim(), text(&letter["id"])]).await.unwrap();
    receiver.now_answer(200);
    assert_eq!(cli.json(&["dead", "replay", "--endpoint", text(&added["id"])]).await["replayed"], 1);
    api.delivery_in("completed", event.trim()).await;

    let job: Value = cli.run(&["jobs", "--json", "add", "log", "[1]", "--delay", "1h"]).await.unwrap().parse().unwrap();
    cli.json(&["jobs", "cancel", text(&job["id"])]).await;
    assert_eq!(column(&cli.json(&["jobs"]).await["data"], "state"), json!(["cancelled"]));
}

#[tokio::test]
async fn a_file_is_sent_however_it_was_saved_or_not_at_all() {
    let ((deployment, api), file) = (serving().await, tempfile::NamedTempFile::new().unwrap());
    let cli = Cli::of(&deployment, &api);
    let send = async |content: String| {
        std::fs::write(&file, content).unwrap();
        cli.run(&["send", "--file", file.path().to_str().unwrap()]).await
    };
    let line = format!(r#"{{"type":"a","payload":[{AWKWARD},"{}"]}}"#, "x".repeat(5000));
    assert!(send(format!("{line}\n{line}\n{{\"type\":\"a\"}}")).await.unwrap_err().contains("line 3"));
    let keyed = |payload| json!({ "type": "a", "payload": payload, "idempotency_key": "k" });
    assert!(send(format!("{0}\n{0}\n{1}", keyed(1), keyed(2))).await.unwrap_err().contains("lines 1 and 3"));
    std::fs::write(&file, &line).unwrap();
    let skipping = cli.run(&["send", "--file", file.path().to_str().unwrap(), "--skip", "2"]).await;
    assert!(skipping.unwrap_err().contains("past the end"));
    assert!(Cli(cli.0.with("BULLHOOK_URL", "")).run(&["completions", "bash"]).await.is_ok());
    assert_eq!(api.list("/v1/events?").await.len(), 0);
    assert!(send(format!("\u{feff}{}\r\n {line}", format!("{line}\r\n").repeat(1499))).await.unwrap().contains("1500"));
    assert_eq!(cli.json(&["events", "--limit", "2000"]).await["data"].as_array().unwrap().len(), 1500);
}

#[tokio::test]
async fn a_file_may_be_an_array_or_indented_or_in_utf_16_and_no_match_is_warned_of() {
    let ((deployment, api), receiver) = (serving().await, Receiver::ok());
    let (cli, file) = (Cli::of(&deployment, &api), tempfile::NamedTempFile::new().unwrap());
    let send = async |content: &[u8]| {
        std::fs::write(&file, content).unwrap();
        cli.run(&["send", "--file", file.path().to_str().unwrap()]).await
    };
    let event = "{\n  \"type\": \"a\",\n  \"payload\": [\n\"é\"]\n}";
    assert!(cli.run(&["send", "a", "1"]).await.unwrap().contains("matched no endpoint: tenant default had none"));
    assert!(send(event.as_bytes()).await.unwrap().contains("matched no endpoint"));

    api.fast_endpoint(&receiver.url, json!({})).await;
    let in_utf_16 = format!("\u{feff}{event}{event}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [format!("[{event},\n{event}]\n").into_bytes(), format!("{event}\n{event}").into(), in_utf_16] {
        assert_eq!(send(&content).await.unwrap(), "Events sent: 2\n");
    }
    assert!(receiver.got(6).await.iter().all(|request| request.body == "[\n\"é\"]"));
    for (content, words) in [
        (format!("[{event},").as_bytes(), "cut short"),
        (format!("[{event},\n7]").as_bytes(), "line 6: expected an event"),
        (b"\n{\"type\":\"a\",\"payload\":\"\xe9\"}", "line 2 is not valid JSON: not UTF-8"),
    ] {
        let refusal = send(content).await.unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[tokio::test]
async fn listen_verifies_and_tail_follows() {
    let (deployment, api) = serving().await;
    let cli = Cli::of(&deployment, &api);
    let (mut listen, mut tail) = (cli.spawn(&["listen", "--port", "0"]), cli.spawn(&["tail"]));
    let (url, _) = tokio::join!(listen.printed("Listening at "), tail.printed("Following"));
    let event = api.send(json!({ "payload": "hello" })).await;
    assert_eq!(listen.printed(&event).await, r#" order.paid, attempt 1, verified: "hello""#);
    tail.printed(&format!("completed {event}")).await;
    rig::Api::at(url).post("", "{}").await.expect(401);
    listen.signal(Signal::SIGINT);
    assert!(listen.exit().await.success() && api.list("/v1/endpoints?").await.is_empty());
}

#[tokio::test]
async fn listen_removes_its_endpoint_when_its_reader_has_had_enough() {
    let (deployment, api) = serving().await;
    let mut pipeline = Cli::of(&deployment, &api).0.command_for("sh");
    let mut listen =
        Process::spawn(pipeline.args(["-c", r#""$0" listen --port 0 | head -1"#]).arg(rig::binary("bullhook")));
    listen.printed("Listening at ").await;
    let is_gone = async || {
        api.send(json!({})).await;
        api.list("/v1/endpoints?").await.is_empty()
    };
    until("its endpoint to go", is_gone).await;
    assert!(listen.exit().await.success());
}

#[tokio::test]
async fn a_file_is_sent_as_it_is_to_an_endpoint_that_keeps_its_old_secret() {
    let ((deployment, api), receiver) = (serving().await, Receiver::ok());
    let (cli, file) = (Cli::of(&deployment, &api), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "a,b\r\n").unwrap();
    let path = file.path().to_str().unwrap();
    let signing = ["--signature", "github", "--signature-header", "X-Signed", "--secret-file", path];
    let notes = ["--external-id", "shop", "--description", "Shop", "--metadata", r#"{"a":1}"#];
    assert_eq!(cli.json(&[&["endpoints", "add", &receiver.url][..], &signing, &notes].concat()).await["secret"], "a,b");
    api.endpoint(&receiver.url, json!({ "tenant": "other" })).await;
    let found = cli.json(&["endpoints", "--external-id", "shop"]).await;
    assert_eq!(column(&found["data"], "metadata"), json!([{ "a": 1 }]));

    assert!(cli.run(&["send", "a", "--body", path]).await.unwrap_err().contains("give its --content-type"));
    cli.run(&["send", "a", "--body", path, "--content-type", "text/csv"]).await.unwrap();
    let request = &receiver.got(1).await[0];
    assert!(request.body == "a,b\r\n" && request.header("x-signed").starts_with("sha256="));
}

//! `bullhook dev`, as a new user meets it.

use rig::{Api, Process, Signal, binary, until};
use tempfile::TempDir;

#[tokio::test]
async fn dev_shows_a_retry_prints_a_working_curl_line_and_keeps_its_data() {
    let folder = TempDir::new().unwrap();
    let dev = |arguments: &[&str]| {
        let mut command = Process::command(binary("bullhook"));
        // A shell that is set up for a real deployment must not lend its keys.
        command.env("BULLHOOK_API_KEY_SECRET", "production").env("AWS_ENDPOINT_URL", "http://127.0.0.1:9");
        Process::spawn(command.arg("dev").args(arguments).env("PORT", "0").current_dir(&folder))
    };
    let connect = async |process: &mut Process| {
        let curl = process.printed("  curl ").await;
        let key = curl.split_once("Bearer ").unwrap().1.split('\'').next().unwrap().to_owned();
        (Api::at(curl.split("/v1").next().unwrap().into()).with_key(&key), key, format!("curl -sS {curl}"))
    };

    let mut first = dev(&["--demo"]);
    let (api, key, curl) = connect(&mut first).await;
    assert!(first.output().contains("attempt 1: 503") && first.output().contains("attempt 2: 200"));
    let stored: serde_json::Value =
        Process::run(Process::command("sh").args(["-c", &curl])).await.unwrap().parse().unwrap();
    let event = crate::text(&stored["id"]);
    api.delivery_in("completed", event).await;

    let mut second = dev(&[]);
    assert!(!second.exit().await.success() && second.output().contains("another `bullhook dev`"));

    first.kill();
    let log = folder.path().join(".bullhook/redis.log");
    until("its Redis to end too", async || std::fs::read_to_string(&log).unwrap().contains("bye bye")).await;
    let mut third = dev(&[]);
    let (api, kept_key, _) = connect(&mut third).await;
    assert_eq!(kept_key, key);
    assert_eq!(api.event(event).await["payload"]["id"], 42);
    third.signal(Signal::SIGINT);
    assert!(third.exit().await.success());
}

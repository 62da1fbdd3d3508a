//! The AWS module, from a git URL, applied to moto. The functions then run with what it gave them.

use std::sync::Arc;

use rig::{Lambda, Moto, Receiver, Redis, Settings, sample_event, until};
use serde_json::{Value, json};

use super::{checkout, run, shell};
use crate::text;

/// moto has no recursion setting, and would run the trigger's function in Docker. The rig plays the trigger.
const FOR_MOTO: &str = r#"
resource "aws_lambda_function_recursion_config" "deliver" { count = 0 }
resource "aws_lambda_event_source_mapping" "deliver" { enabled = false }
"#;

/// moto has no cache parameter groups, so both bring their own Redis.
const ROOT: &str = r#"
provider "aws" { skip_metadata_api_check = true }
module "production" {
  source    = "git::file://CHECKOUT//infra/aws"
  redis_url = "REDIS"
  settings  = { BULLHOOK_ALLOW_NETWORKS = "127.0.0.1/32" }
}
module "staging" {
  source        = "git::file://CHECKOUT//infra/aws"
  name          = "staging"
  redis_url     = "REDIS"
  fixed_address = true
}
output "production" { value = module.production }
output "staging" { value = module.staging }
"#;

#[tokio::test]
#[ignore = "make deploys"]
async fn an_event_and_a_replay_go_through_what_the_module_made() {
    let (folder, mut moto) = (checkout().await, Moto::start().await.unwrap());
    let (redis, receiver) = (Redis::with("appendonly yes\nmaxmemory 1gb").await, Receiver::answering(500));
    let root = ROOT.replace("CHECKOUT", folder.path().to_str().unwrap()).replace("REDIS", &redis.url());
    std::fs::write(folder.path().join("main.tf"), root).unwrap();
    std::fs::write(folder.path().join("infra/aws/moto_override.tf"), FOR_MOTO).unwrap();
    let sh = async |script| run(&mut shell(folder.path(), Some(&moto), script)).await;
    let commit = "git add infra && git -c user.name=test -c user.email=test@example.com commit -qm moto";
    for step in [commit, "terraform init", "terraform apply -auto-approve"] {
        sh(step).await.unwrap_or_else(|output| panic!("{output}"));
    }
    let state: Value = sh("terraform show -json").await.unwrap().parse().unwrap();
    assert!(sh("terraform plan -destroy").await.unwrap_err().contains("prevent_destroy"));
    let unlock =
        "terraform state rm module.production.terraform_data.protection module.staging.terraform_data.protection";
    sh(unlock).await.unwrap();
    sh("terraform plan -destroy").await.unwrap();

    let outputs = &state["values"]["outputs"]["production"]["value"];
    assert!(state["values"]["outputs"]["staging"]["value"]["egress_address"].is_string());
    let modules = state["values"]["root_module"]["child_modules"].as_array().unwrap();
    let resources = modules.iter().find(|module| module["address"] == "module.production").unwrap()["resources"]
        .as_array()
        .unwrap();
    let made = |address: String| {
        &resources.iter().find(|made| made["address"] == format!("module.production.{address}")).unwrap()["values"]
    };
    moto.queue = text(&outputs["queue_url"]).into();
    let start = async |name: &str| {
        let function = made(format!("aws_lambda_function.this[\"{name}\"]"));
        let settings = Settings::only(serde_json::from_value(function["environment"][0]["variables"].clone()).unwrap());
        Lambda::start(name, &settings, &moto, function["timeout"].as_u64().unwrap() as u32).await
    };
    let (enqueue, drain, deliver, replay) =
        tokio::join!(start("enqueue"), start("drain"), start("deliver"), start("replay"));
    let _trigger = moto.trigger(vec![deliver.clone()]);

    assert!(text(&outputs["next_command"]).contains(text(&outputs["api_key_secret"])));
    let secret = json!({ "SecretId": outputs["api_key_secret"] });
    let secret = moto.client.call("secretsmanager", "secretsmanager.GetSecretValue", secret).await;
    let call = async |path: &str, body: Value| {
        let mut event = sample_event("enqueue-http-api.json");
        (event["rawPath"], event["body"]) = (path.into(), body.to_string().into());
        event["headers"]["authorization"] = format!("Bearer {}", text(&secret["SecretString"])).into();
        let answer = enqueue.invoke(event).await;
        assert!(answer["statusCode"].as_u64().is_some_and(|status| status < 300), "{answer}");
        text(&answer["body"]).parse::<Value>().unwrap()
    };
    drain.invoke(sample_event("drain-schedule.json")).await;
    let checks = call("/v1/doctor", json!({})).await;
    assert!(checks.as_array().unwrap().iter().all(|check| check["grade"] == "ok"), "{checks}");

    let endpoint = call("/v1/endpoints", json!({ "url": receiver.url, "retry_schedule": ["4s"] })).await;
    let event = call("/v1/events", json!({ "type": "order.paid", "payload": 42 })).await;
    receiver.got(2).await;
    receiver.now_answer(200);
    until("a replay", async || replay.invoke(sample_event("replay-all.json")).await["replayed"] == 1).await;
    let last = &receiver.got(3).await[2];
    assert!(last.id() == event["id"] && last.is_signed_by(&endpoint["secret"]));

    let unreadable = json!({ "QueueUrl": moto.queue, "MessageBody": "not a request" });
    moto.client.sqs("SendMessage", unreadable).await;
    until("a redrive", async || replay.invoke(sample_event("replay-broker.json")).await["matched"] == 1).await;
    assert_eq!(call("/v1/rekey", json!({})).await["old_keys_can_go"], false);

    let assert_permitted = |name: &str, function: &Arc<Lambda>| {
        let policy: Value = text(&made(format!("aws_iam_role_policy.function[\"{name}\"]"))["policy"]).parse().unwrap();
        let has =
            |list: &Value, item: &str| list == item || list.as_array().is_some_and(|list| list.contains(&item.into()));
        assert!(function.calls.lock().len() >= 3);
        for (action, resource) in function.calls.lock().iter() {
            let queue = resources.iter().map(|made| &made["values"]).find(|made| made["url"] == **resource);
            let arn = queue.map_or(resource.as_str(), |queue| text(&queue["arn"]));
            let allows = |grant: &Value| has(&grant["Action"], action) && has(&grant["Resource"], arn);
            assert!(policy["Statement"].as_array().unwrap().iter().any(allows), "{name} may not {action} on {arn}");
        }
    };
    for (name, function) in [("enqueue", &enqueue), ("drain", &drain), ("deliver", &deliver), ("replay", &replay)] {
        assert_permitted(name, function);
    }
}

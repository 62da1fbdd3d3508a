mock_provider "google" {
  override_during = plan

  mock_data "google_project" { defaults = { number = "123" } }
  mock_resource "google_service_account" {
    defaults = {
      name   = "projects/my-project/serviceAccounts/mocked@my-project.iam.gserviceaccount.com"
      member = "serviceAccount:mocked@my-project.iam.gserviceaccount.com"
    }
  }
}

variables {
  project = "my-project"
}

run "by_default_it_creates_a_safe_redis" {
  command = plan

  assert {
    condition = alltrue([
      google_redis_instance.this[0].auth_enabled,
      google_redis_instance.this[0].tier == "STANDARD_HA",
      google_redis_instance.this[0].redis_configs["maxmemory-policy"] == "noeviction",
    ])
    error_message = "The instance needs a password, a replica and noeviction."
  }

  assert {
    condition = alltrue([for service in google_cloud_run_v2_service.this : length(setsubtract(
      ["REDIS_URL", "REDIS_PASSWORD", "REDIS_CA_PEM", "BULLHOOK_API_KEY", "BULLHOOK_ENCRYPTION_KEY", "BULLHOOK_PUBSUB_TOPIC", "BULLHOOK_TASKS_QUEUE", "BULLHOOK_INVOKERS", "BULLHOOK_INVOKER_AUDIENCE"],
      [for env in service.template[0].containers[0].env : env.name],
    )) == 0])
    error_message = "A service lacks a setting that it needs."
  }

  assert {
    condition = alltrue(flatten([for name, service in google_cloud_run_v2_service.this : [
      for env in service.template[0].containers[0].env :
      length(env.value_source) == 1 && contains(keys(google_secret_manager_secret_iam_member.reader), "${name} ${env.name}")
      if endswith(env.name, "_KEY") || endswith(env.name, "_PASSWORD")
    ]]))
    error_message = "A key is a plain setting, or a service may not read a secret that it is given."
  }

  assert {
    condition     = [for name, service in google_cloud_run_v2_service.this : name if service.invoker_iam_disabled] == ["enqueue"]
    error_message = "Only the API may be public."
  }

  assert {
    condition = alltrue([
      for grants in [google_pubsub_topic_iam_member.publisher, google_cloud_tasks_queue_iam_member.enqueuer, google_service_account_iam_member.acts_as_invoker] :
      toset(keys(grants)) == local.functions
    ])
    error_message = "A function may not wake a shift or set a timer."
  }

  assert {
    condition = alltrue([for push in google_pubsub_subscription.push :
      push.push_config[0].oidc_token[0].audience == "https://bullhook-deliver-123.us-central1.run.app" && push.expiration_policy[0].ttl == ""
    ])
    error_message = "A subscription has the wrong audience, or expires."
  }
}

run "a_public_redis_needs_no_network" {
  command = plan
  variables {
    redis_url = "rediss://:password@redis.example.com"
    image     = "example/bullhook"
  }

  assert {
    condition     = length(google_redis_instance.this) + length(terraform_data.build) + length(google_cloud_run_v2_service.this["deliver"].template[0].vpc_access) == 0
    error_message = "It made something that it was given."
  }
}

run "a_private_redis_uses_the_given_network" {
  command = plan
  variables {
    redis_url = "redis://10.0.0.3"
    network   = { network = "ours", subnetwork = "ours-central" }
  }

  assert {
    condition     = google_cloud_run_v2_service.this["drain"].template[0].vpc_access[0].network_interfaces[0].subnetwork == "ours-central"
    error_message = "The services are not in the given network."
  }
}

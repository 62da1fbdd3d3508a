locals {
  root      = "${path.module}/../.."
  functions = toset(["enqueue", "drain", "deliver", "replay"])
  private   = setsubtract(local.functions, ["enqueue"])

  # Cloud Run's own URL for each, worked out so that a service can be told its own.
  urls = { for name in local.functions : name => "https://${var.name}-${name}-${data.google_project.this.number}.${var.region}.run.app" }

  settings = merge(var.settings, local.redis_settings, {
    GOOGLE_CLOUD_PROJECT              = var.project
    BULLHOOK_NAMESPACE                = var.name
    BULLHOOK_SHIFT                    = "120s"
    BULLHOOK_MAX_SHIFTS               = tostring(var.max_shifts)
    BULLHOOK_PUBSUB_TOPIC             = google_pubsub_topic.main.id
    BULLHOOK_PUBSUB_DEAD_TOPIC        = google_pubsub_topic.dead.id
    BULLHOOK_PUBSUB_DEAD_SUBSCRIPTION = google_pubsub_subscription.dead.id
    BULLHOOK_TASKS_QUEUE              = google_cloud_tasks_queue.timers.id
    BULLHOOK_TASKS_ACCOUNT            = google_service_account.invoker.email
    BULLHOOK_DELIVER_URL              = local.urls["deliver"]
    BULLHOOK_INVOKERS                 = google_service_account.invoker.email
  })

  sources = sort(flatten([for pattern in ["Dockerfile", "Cargo.*", "shared/Cargo.toml", "shared/src/**", "functions/**"] : fileset(local.root, pattern)]))
  tag     = substr(sha256(join("", [for file in local.sources : filesha256("${local.root}/${file}")])), 0, 16)
  image   = coalesce(var.image, "${var.region}-docker.pkg.dev/${var.project}/${var.name}/bullhook:${local.tag}")
}

resource "google_artifact_registry_repository" "this" {
  count = var.image == null ? 1 : 0

  repository_id = var.name
  format        = "DOCKER"
  depends_on    = [google_project_service.this]
}

resource "terraform_data" "build" {
  count = var.image == null ? 1 : 0

  triggers_replace = local.image
  depends_on       = [google_artifact_registry_repository.this]

  provisioner "local-exec" {
    working_dir = local.root
    command     = "gcloud builds submit --project ${var.project} --tag ${local.image} --timeout 1h"
  }
}

resource "google_cloud_run_v2_service" "this" {
  for_each = local.functions

  name                 = "${var.name}-${each.key}"
  location             = var.region
  deletion_protection  = false
  invoker_iam_disabled = each.key == "enqueue"

  template {
    service_account       = google_service_account.function[each.key].email
    execution_environment = "EXECUTION_ENVIRONMENT_GEN2"
    timeout               = "180s"

    scaling {
      min_instance_count = 0
    }

    containers {
      image   = local.image
      command = ["/bullhook-${each.key}"]

      resources {
        limits            = { cpu = "1", memory = "512Mi" }
        cpu_idle          = true
        startup_cpu_boost = true
      }

      dynamic "env" {
        for_each = merge(local.settings, { BULLHOOK_INVOKER_AUDIENCE = local.urls[each.key] })
        content {
          name  = env.key
          value = env.value
        }
      }

      dynamic "env" {
        for_each = local.secrets_of[each.key]
        content {
          name = env.key
          value_source {
            secret_key_ref {
              secret  = env.value
              version = "latest"
            }
          }
        }
      }
    }

    # Only Redis is reached through the network, so webhooks need no NAT.
    dynamic "vpc_access" {
      for_each = local.network[*]
      content {
        egress = "PRIVATE_RANGES_ONLY"
        network_interfaces {
          network    = vpc_access.value.network
          subnetwork = vpc_access.value.subnetwork
        }
      }
    }
  }

  depends_on = [
    terraform_data.build,
    google_secret_manager_secret_iam_member.reader,
    google_secret_manager_secret_version.key,
    google_secret_manager_secret_version.encryption_key,
    google_secret_manager_secret_version.redis,
  ]
}

resource "google_service_account" "function" {
  for_each = local.functions

  account_id = "${var.name}-${each.key}"
  depends_on = [google_project_service.this]
}

# Pub/Sub, Cloud Tasks and Cloud Scheduler call the private services as this account.
resource "google_service_account" "invoker" {
  account_id = "${var.name}-invoker"
  depends_on = [google_project_service.this]
}

resource "google_cloud_run_v2_service_iam_member" "invoker" {
  for_each = local.private

  name     = google_cloud_run_v2_service.this[each.key].name
  location = var.region
  role     = "roles/run.invoker"
  member   = google_service_account.invoker.member
}

locals {
  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}

resource "google_pubsub_topic" "main" {
  project    = var.project
  name       = var.name
  depends_on = [google_project_service.this]
}

resource "google_pubsub_topic" "dead" {
  project    = var.project
  name       = "${var.name}-dead"
  depends_on = [google_project_service.this]
}

# Refusing a request during an outage slows its whole subscription, so wake-ups have their own.
resource "google_pubsub_subscription" "push" {
  for_each = { wake = "attributes.kind = \"wake\"", requests = "NOT attributes.kind = \"wake\"" }

  project              = var.project
  name                 = "${var.name}-${each.key}"
  topic                = google_pubsub_topic.main.id
  filter               = each.value
  ack_deadline_seconds = 180

  push_config {
    push_endpoint = local.urls["deliver"]
    oidc_token {
      service_account_email = google_service_account.invoker.email
      audience              = local.urls["deliver"]
    }
  }

  # The most tries, and the longest wait, that Pub/Sub allows: about 15 hours in all.
  retry_policy {
    minimum_backoff = "5s"
    maximum_backoff = "600s"
  }

  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead.id
    max_delivery_attempts = 100
  }

  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker]
}

resource "google_pubsub_subscription" "dead" {
  project                    = var.project
  name                       = "${var.name}-dead"
  topic                      = google_pubsub_topic.dead.id
  ack_deadline_seconds       = 300
  message_retention_duration = "1209600s"

  expiration_policy {
    ttl = ""
  }
}

# A deleted queue's name cannot be used again for three days.
resource "random_id" "timers" {
  byte_length = 3
}

resource "google_cloud_tasks_queue" "timers" {
  project    = var.project
  name       = "${var.name}-timers-${random_id.timers.hex}"
  location   = var.region
  depends_on = [google_project_service.this]

  # The drain covers a timer that is lost.
  retry_config {
    max_attempts = 3
  }
}

resource "google_cloud_scheduler_job" "drain" {
  project          = var.project
  name             = "${var.name}-drain"
  region           = var.region
  schedule         = var.drain_schedule
  attempt_deadline = "180s"

  http_target {
    uri         = local.urls["drain"]
    http_method = "POST"
    oidc_token {
      service_account_email = google_service_account.invoker.email
      audience              = local.urls["drain"]
    }
  }

  depends_on = [google_cloud_run_v2_service_iam_member.invoker]
}

# Every function may wake a shift or set a timer.

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = local.functions

  project = var.project
  topic   = google_pubsub_topic.main.id
  role    = "roles/pubsub.publisher"
  member  = google_service_account.function[each.key].member
}

resource "google_cloud_tasks_queue_iam_member" "enqueuer" {
  for_each = local.functions

  project  = var.project
  name     = google_cloud_tasks_queue.timers.name
  location = var.region
  role     = "roles/cloudtasks.enqueuer"
  member   = google_service_account.function[each.key].member
}

resource "google_service_account_iam_member" "acts_as_invoker" {
  for_each = local.functions

  service_account_id = google_service_account.invoker.name
  role               = "roles/iam.serviceAccountUser"
  member             = google_service_account.function[each.key].member
}

# An agent that is made on request gets no roles, and it must sign each push's token.
resource "google_service_account_iam_member" "signs_pushes" {
  service_account_id = google_service_account.invoker.name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
  depends_on         = [time_sleep.pubsub_agent]
}

# Deliver and Pub/Sub itself fill the dead-letter topic, and replay empties it.

resource "google_pubsub_topic_iam_member" "dead_publisher" {
  for_each = { deliver = google_service_account.function["deliver"].member, pubsub = local.pubsub_agent }

  project    = var.project
  topic      = google_pubsub_topic.dead.id
  role       = "roles/pubsub.publisher"
  member     = each.value
  depends_on = [time_sleep.pubsub_agent]
}

resource "google_pubsub_subscription_iam_member" "forwarder" {
  for_each = google_pubsub_subscription.push

  project      = var.project
  subscription = each.value.id
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
  depends_on   = [time_sleep.pubsub_agent]
}

resource "google_pubsub_subscription_iam_member" "dead_reader" {
  project      = var.project
  subscription = google_pubsub_subscription.dead.id
  role         = "roles/pubsub.subscriber"
  member       = google_service_account.function["replay"].member
}

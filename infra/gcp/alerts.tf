locals {
  # The drain logs one such line each time that it runs.
  metrics_line = "resource.labels.service_name=\"${var.name}-drain\" AND jsonPayload.message=\"metrics\""

  charted = toset([
    "queue_waiting", "queue_active", "queue_delayed", "oldest_due_seconds", "jobs_per_second", "failure_rate", "retries",
    "dead_letters", "stalled_jobs", "latency_ms", "redis_memory_ratio",
  ])

  # How many lines there are depends on the schedule and on how long each drain works. So a lasting state fires when its
  # field is over the threshold in more than a `share` of the lines, and a mishap when it is in more than so many `lines`.
  alerts = {
    high-failure-rate    = { metric = "failure_rate", over = 0.25, share = 0.5, lines = null }
    backlog-spike        = { metric = "oldest_due_seconds", over = 300, share = 0.4, lines = null }
    worker-crash         = { metric = "stalled_jobs", over = 0, share = null, lines = 0 }
    dead-letters-growing = { metric = "dead_lettered", over = 0, share = null, lines = 1 }
    redis-nearly-full    = { metric = "redis_memory_ratio", over = 0.7, share = null, lines = 0 }
    data-lost            = { metric = "data_lost", over = 0, share = null, lines = 0 }
    endpoint-disabled    = { metric = "endpoints_disabled", over = 0, share = null, lines = 0 }
    drain-silent         = { metric = "drain_heartbeat", over = 0, share = null, lines = null }
  }

  # Long enough for two drains.
  alert_window = "${60 * max(10, 2 * var.drain_silent_minutes)}s"

  lines_over = {
    for name, metric in google_logging_metric.alerting :
    name => "resource.type=\"cloud_run_revision\" AND metric.type=\"logging.googleapis.com/user/${metric.name}\""
  }
}

# Log-based metrics have no gauges, so each value is a distribution.
resource "google_logging_metric" "charted" {
  for_each = local.charted

  project         = var.project
  name            = "${var.name}/${each.key}"
  filter          = local.metrics_line
  value_extractor = "EXTRACT(jsonPayload.${each.key})"
  depends_on      = [google_project_service.this]

  metric_descriptor {
    metric_kind = "DELTA"
    value_type  = "DISTRIBUTION"
  }

  bucket_options {
    exponential_buckets {
      num_finite_buckets = 64
      growth_factor      = 1.5
      scale              = 0.001
    }
  }
}

# Buckets blur a threshold, so alerts count the lines that cross it.
resource "google_logging_metric" "alerting" {
  for_each = local.alerts

  project    = var.project
  name       = "${var.name}/${each.key}"
  filter     = "${local.metrics_line} AND jsonPayload.${each.value.metric}>${each.value.over}"
  depends_on = [google_project_service.this]

  metric_descriptor {
    metric_kind = "DELTA"
    value_type  = "INT64"
  }
}

# Monitoring may refuse a policy on a new metric for up to ten minutes. The image is built meanwhile.
resource "time_sleep" "metrics" {
  create_duration = "600s"
  triggers        = { for name, metric in google_logging_metric.alerting : name => metric.name }
}

resource "google_monitoring_alert_policy" "this" {
  for_each = local.alerts

  project               = var.project
  display_name          = "${var.name} ${each.key}"
  combiner              = "OR"
  notification_channels = google_monitoring_notification_channel.email[*].id

  documentation {
    content = "See docs/runbook.md#${each.key}"
  }

  # Every line has the heartbeat. Its own alert fires when there have been none.
  conditions {
    display_name = each.key
    condition_threshold {
      filter                  = local.lines_over[each.key]
      denominator_filter      = each.value.share == null ? null : local.lines_over["drain-silent"]
      comparison              = each.key == "drain-silent" ? "COMPARISON_LT" : "COMPARISON_GT"
      threshold_value         = coalesce(each.value.share, each.value.lines, 1)
      duration                = "60s"
      evaluation_missing_data = each.key == "drain-silent" ? "EVALUATION_MISSING_DATA_ACTIVE" : "EVALUATION_MISSING_DATA_INACTIVE"

      aggregations {
        alignment_period     = each.key == "drain-silent" ? "${60 * var.drain_silent_minutes}s" : local.alert_window
        per_series_aligner   = "ALIGN_SUM"
        cross_series_reducer = "REDUCE_SUM"
      }

      dynamic "denominator_aggregations" {
        for_each = each.value.share[*]
        content {
          alignment_period     = local.alert_window
          per_series_aligner   = "ALIGN_SUM"
          cross_series_reducer = "REDUCE_SUM"
        }
      }
    }
  }

  # Made before the drain runs, drain-silent would fire at once.
  depends_on = [time_sleep.metrics, google_cloud_scheduler_job.drain]
}

resource "google_monitoring_alert_policy" "broker_dead_letters" {
  project               = var.project
  display_name          = "${var.name} broker-dead-letters"
  combiner              = "OR"
  notification_channels = google_monitoring_notification_channel.email[*].id

  documentation {
    content = "See docs/runbook.md#broker-dead-letters"
  }

  conditions {
    display_name = "broker-dead-letters"
    condition_threshold {
      filter = join(" AND ", [
        "resource.type=\"pubsub_subscription\"",
        "resource.labels.subscription_id=\"${google_pubsub_subscription.dead.name}\"",
        "metric.type=\"pubsub.googleapis.com/subscription/num_undelivered_messages\"",
      ])
      comparison      = "COMPARISON_GT"
      threshold_value = 0
      duration        = "60s"

      aggregations {
        alignment_period   = "300s"
        per_series_aligner = "ALIGN_MAX"
      }
    }
  }
}

resource "google_monitoring_notification_channel" "email" {
  count = var.alert_email == null ? 0 : 1

  project    = var.project
  type       = "email"
  labels     = { email_address = var.alert_email }
  depends_on = [google_project_service.this]
}

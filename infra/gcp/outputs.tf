output "api_url" {
  description = "The HTTP API and the dashboard."
  value       = local.urls["enqueue"]
}

output "replay_url" {
  description = "To invoke by hand."
  value       = local.urls["replay"]
}

output "api_key_secret" {
  description = "The secret that holds the API key."
  value       = google_secret_manager_secret.key["api"].secret_id
}

output "send_key_secret" {
  description = "The secret that holds the send key."
  value       = google_secret_manager_secret.key["send"].secret_id
}

output "topic" {
  description = "For producers that put events and jobs on Pub/Sub themselves."
  value       = google_pubsub_topic.main.id
}

output "egress_address" {
  description = "Webhooks come from this address, if it is fixed."
  value       = one(google_compute_address.egress[*].address)
}

output "domain_address" {
  description = "Point your domain here, with an A record."
  value       = one(google_compute_global_address.api[*].address)
}

output "next_command" {
  description = "Run this next."
  value = join(" ", [
    "export BULLHOOK_URL=${local.urls["enqueue"]}",
    "BULLHOOK_API_KEY=$(gcloud secrets versions access latest --project ${var.project}",
    "--secret ${google_secret_manager_secret.key["api"].secret_id})",
    "&& bullhook doctor --wait 3m",
  ])
}

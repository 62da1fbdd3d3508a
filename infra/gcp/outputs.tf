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

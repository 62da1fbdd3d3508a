terraform {
  # For write-only arguments, which keep the keys out of the state.
  required_version = ">= 1.11"

  required_providers {
    google = { source = "hashicorp/google", version = "~> 7.0" }
    random = { source = "hashicorp/random", version = "~> 3.7" }
  }
}

provider "google" {
  project = var.project
  region  = var.region
}

resource "google_project_service" "this" {
  for_each = toset([
    "artifactregistry", "cloudbuild", "cloudscheduler", "cloudtasks", "compute", "iam", "logging", "monitoring", "pubsub",
    "redis", "run", "secretmanager",
  ])

  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

data "google_project" "this" {}

# The resources here exist only if you bring no image of your own.
locals {
  root   = "${path.module}/../.."
  builds = var.image == null ? 1 : 0

  sources = sort(flatten([for pattern in [".cargo/*", "Dockerfile", "Cargo.*", "shared/Cargo.toml", "shared/src/**", "functions/**"] : fileset(local.root, pattern)]))
  tag     = substr(sha256(join("", [for file in local.sources : filesha256("${local.root}/${file}")])), 0, 16)
  image   = coalesce(var.image, "${var.region}-docker.pkg.dev/${var.project}/${var.name}/bullhook:${local.tag}")
}

resource "google_artifact_registry_repository" "this" {
  count = local.builds

  project       = var.project
  location      = var.region
  repository_id = var.name
  format        = "DOCKER"
  depends_on    = [google_project_service.this]
}

resource "google_storage_bucket" "source" {
  count = local.builds

  project                     = var.project
  name                        = "${var.name}-source-${data.google_project.this.number}"
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"
  force_destroy               = true
  depends_on                  = [google_project_service.this]

  lifecycle_rule {
    condition {
      age = 1
    }
    action {
      type = "Delete"
    }
  }
}

# Cloud Build's default is the Compute Engine account, which has no roles in newer organisations.
resource "google_service_account" "build" {
  count = local.builds

  project    = var.project
  account_id = "${var.name}-build"
  depends_on = [google_project_service.this]
}

resource "google_storage_bucket_iam_member" "build" {
  count = local.builds

  bucket = google_storage_bucket.source[0].name
  role   = "roles/storage.objectViewer"
  member = google_service_account.build[0].member
}

resource "google_artifact_registry_repository_iam_member" "build" {
  count = local.builds

  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.this[0].name
  role       = "roles/artifactregistry.writer"
  member     = google_service_account.build[0].member
}

resource "google_project_iam_member" "build" {
  count = local.builds

  project = var.project
  role    = "roles/logging.logWriter"
  member  = google_service_account.build[0].member
}

# A grant typically takes two minutes to apply.
resource "time_sleep" "build_grants" {
  count = local.builds

  create_duration = "180s"
  depends_on = [
    google_storage_bucket_iam_member.build,
    google_artifact_registry_repository_iam_member.build,
    google_project_iam_member.build,
  ]
}

resource "terraform_data" "build" {
  count = local.builds

  triggers_replace = local.image
  depends_on       = [time_sleep.build_grants]

  provisioner "local-exec" {
    working_dir = local.root
    command = join(" ", [
      "gcloud builds submit --quiet --project ${var.project} --config infra/gcp/cloudbuild.yaml",
      "--substitutions _IMAGE=${local.image}",
      "--service-account ${google_service_account.build[0].name}",
      "--gcs-source-staging-dir gs://${google_storage_bucket.source[0].name}/source",
    ])
  }
}

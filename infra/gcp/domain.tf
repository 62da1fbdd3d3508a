# A custom domain, on a load balancer. Cloud Run's own domain mappings are a preview, in a few regions.
locals {
  domains = var.domain == null ? 0 : 1
}

resource "google_compute_global_address" "api" {
  count = local.domains

  project    = var.project
  name       = "${var.name}-api"
  depends_on = [google_project_service.this]
}

resource "google_compute_region_network_endpoint_group" "api" {
  count = local.domains

  project               = var.project
  name                  = "${var.name}-api"
  region                = var.region
  network_endpoint_type = "SERVERLESS"

  cloud_run {
    service = google_cloud_run_v2_service.this["enqueue"].name
  }
}

resource "google_compute_backend_service" "api" {
  count = local.domains

  project               = var.project
  name                  = "${var.name}-api"
  load_balancing_scheme = "EXTERNAL_MANAGED"

  backend {
    group = google_compute_region_network_endpoint_group.api[0].id
  }
}

resource "google_compute_url_map" "api" {
  count = local.domains

  project         = var.project
  name            = "${var.name}-api"
  default_service = google_compute_backend_service.api[0].id
}

resource "google_compute_managed_ssl_certificate" "api" {
  count = try(var.domain.certificate == null, false) ? 1 : 0

  project = var.project
  # One that is in use cannot be deleted, so another domain's is made first, under another name.
  name       = "${var.name}-${substr(sha256(var.domain.name), 0, 8)}"
  depends_on = [google_project_service.this]

  managed {
    domains = [var.domain.name]
  }

  lifecycle {
    create_before_destroy = true
  }
}

resource "google_compute_target_https_proxy" "api" {
  count = local.domains

  project          = var.project
  name             = "${var.name}-api"
  url_map          = google_compute_url_map.api[0].id
  ssl_certificates = concat(var.domain.certificate[*], google_compute_managed_ssl_certificate.api[*].id)
}

resource "google_compute_global_forwarding_rule" "api" {
  count = local.domains

  project               = var.project
  name                  = "${var.name}-api"
  load_balancing_scheme = "EXTERNAL_MANAGED"
  ip_address            = google_compute_global_address.api[0].id
  port_range            = "443"
  target                = google_compute_target_https_proxy.api[0].id
}

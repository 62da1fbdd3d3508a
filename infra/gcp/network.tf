# A created Redis needs a network, and so does a fixed address.
locals {
  creates_network = local.creates_redis || (var.fixed_address && var.network == null)
  has_network     = local.creates_network || var.network != null

  network = local.creates_network ? { network = google_compute_network.this[0].name, subnetwork = google_compute_subnetwork.this[0].name } : var.network
}

resource "google_compute_network" "this" {
  count = local.creates_network ? 1 : 0

  project                 = var.project
  name                    = var.name
  auto_create_subnetworks = false
  depends_on              = [google_project_service.this]
}

resource "google_compute_subnetwork" "this" {
  count = local.creates_network ? 1 : 0

  project       = var.project
  name          = var.name
  region        = var.region
  network       = google_compute_network.this[0].id
  ip_cidr_range = "10.77.0.0/22"
}

resource "google_compute_address" "egress" {
  count = var.fixed_address ? 1 : 0

  project    = var.project
  name       = "${var.name}-egress"
  region     = var.region
  depends_on = [google_project_service.this]
}

resource "google_compute_router" "this" {
  count = var.fixed_address ? 1 : 0

  project    = var.project
  name       = var.name
  region     = var.region
  network    = local.network.network
  depends_on = [google_project_service.this]
}

resource "google_compute_router_nat" "this" {
  count = var.fixed_address ? 1 : 0

  project                            = var.project
  name                               = var.name
  region                             = var.region
  router                             = google_compute_router.this[0].name
  nat_ip_allocate_option             = "MANUAL_ONLY"
  nat_ips                            = google_compute_address.egress[*].self_link
  source_subnetwork_ip_ranges_to_nat = "LIST_OF_SUBNETWORKS"

  # By default an instance could hold only 64 connections to one receiver.
  enable_dynamic_port_allocation      = true
  enable_endpoint_independent_mapping = false
  min_ports_per_vm                    = 256
  max_ports_per_vm                    = 8192

  subnetwork {
    name                    = local.network.subnetwork
    source_ip_ranges_to_nat = ["ALL_IP_RANGES"]
  }
}

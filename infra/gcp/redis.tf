# Everything here exists only if you bring no Redis of your own.
locals {
  creates_redis = nonsensitive(var.redis_url == null)
  created       = local.creates_redis ? 1 : 0

  network = local.creates_redis ? { network = google_compute_network.this[0].name, subnetwork = google_compute_subnetwork.this[0].name } : var.network
  redis_settings = merge([for redis in google_redis_instance.this : {
    REDIS_URL    = "rediss://${redis.host}:${redis.port}"
    REDIS_CA_PEM = join("\n", redis.server_ca_certs[*].cert)
  }]...)
}

resource "google_redis_instance" "this" {
  count = local.created

  name                    = var.name
  tier                    = "STANDARD_HA"
  redis_version           = "REDIS_7_2"
  memory_size_gb          = var.redis_memory_gb
  authorized_network      = google_compute_network.this[0].id
  auth_enabled            = true
  transit_encryption_mode = "SERVER_AUTHENTICATION"
  redis_configs           = { maxmemory-policy = "noeviction" }
  deletion_protection     = true

  persistence_config {
    persistence_mode    = "RDB"
    rdb_snapshot_period = "ONE_HOUR"
  }

  lifecycle {
    prevent_destroy = true
  }
}

resource "google_compute_network" "this" {
  count = local.created

  name                    = var.name
  auto_create_subnetworks = false
  depends_on              = [google_project_service.this]
}

resource "google_compute_subnetwork" "this" {
  count = local.created

  name          = var.name
  network       = google_compute_network.this[0].id
  ip_cidr_range = "10.77.0.0/22"
}

# Everything here exists only if you bring no Redis of your own.
locals {
  creates_redis = nonsensitive(var.redis_url == null)
  created       = local.creates_redis ? 1 : 0

  redis_settings = merge([for redis in google_redis_instance.this : {
    REDIS_URL    = "rediss://${redis.host}:${redis.port}"
    REDIS_CA_PEM = join("\n", redis.server_ca_certs[*].cert)
  }]...)
}

resource "google_redis_instance" "this" {
  count = local.created

  project                 = var.project
  name                    = var.name
  tier                    = var.redis_replica ? "STANDARD_HA" : "BASIC"
  region                  = var.region
  redis_version           = "REDIS_7_2"
  memory_size_gb          = var.redis_memory_gb
  authorized_network      = google_compute_network.this[0].id
  auth_enabled            = true
  transit_encryption_mode = "SERVER_AUTHENTICATION"
  redis_configs           = { maxmemory-policy = "noeviction" }
  deletion_protection     = var.deletion_protection

  persistence_config {
    persistence_mode    = "RDB"
    rdb_snapshot_period = "ONE_HOUR"
  }
}

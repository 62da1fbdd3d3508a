# Everything here exists only if you bring no Redis of your own.
locals {
  creates_redis = nonsensitive(var.redis_url == null)
  created       = local.creates_redis ? 1 : 0

  redis_settings = { for cache in aws_elasticache_replication_group.this : "REDIS_URL" => "rediss://${cache.primary_endpoint_address}:6379" }
}

resource "random_password" "cache" {
  count = local.created

  length  = 48
  special = false
}

resource "aws_elasticache_replication_group" "this" {
  count = local.created

  replication_group_id       = var.name
  description                = var.name
  engine                     = "valkey"
  engine_version             = "8.2"
  node_type                  = var.cache_node_type
  num_cache_clusters         = var.cache_replica ? 2 : 1
  automatic_failover_enabled = var.cache_replica
  multi_az_enabled           = var.cache_replica
  transit_encryption_enabled = true
  at_rest_encryption_enabled = true
  auth_token                 = random_password.cache[0].result
  parameter_group_name       = aws_elasticache_parameter_group.this[0].name
  subnet_group_name          = aws_elasticache_subnet_group.this[0].name
  security_group_ids         = aws_security_group.cache[*].id
  snapshot_retention_limit   = 3
  final_snapshot_identifier  = "${var.name}-final"
}

resource "aws_elasticache_parameter_group" "this" {
  count = local.created

  name   = var.name
  family = "valkey8"

  parameter {
    name  = "maxmemory-policy"
    value = "noeviction"
  }
}

resource "aws_elasticache_subnet_group" "this" {
  count = local.created

  name       = var.name
  subnet_ids = aws_subnet.private[*].id
}

resource "aws_security_group" "cache" {
  count = local.created

  description = "Redis, from the functions alone"
  vpc_id      = aws_vpc.this[0].id

  ingress {
    protocol        = "tcp"
    from_port       = 6379
    to_port         = 6379
    security_groups = aws_security_group.functions[*].id
  }
}

# Everything here exists only if you bring no Redis of your own.
locals {
  creates_redis = nonsensitive(var.redis_url == null)
  created       = local.creates_redis ? 1 : 0

  redis_settings = { for cache in aws_elasticache_replication_group.this : "REDIS_URL" => "rediss://${cache.primary_endpoint_address}:6379" }
  network        = local.creates_redis ? { subnet_ids = aws_subnet.private[*].id, security_group_ids = aws_security_group.functions[*].id } : var.network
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
  num_cache_clusters         = 2
  automatic_failover_enabled = true
  multi_az_enabled           = true
  transit_encryption_enabled = true
  at_rest_encryption_enabled = true
  auth_token                 = random_password.cache[0].result
  parameter_group_name       = aws_elasticache_parameter_group.this[0].name
  subnet_group_name          = aws_elasticache_subnet_group.this[0].name
  security_group_ids         = aws_security_group.cache[*].id
  snapshot_retention_limit   = 3
  final_snapshot_identifier  = "${var.name}-final"

  lifecycle {
    prevent_destroy = true
  }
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

resource "aws_security_group" "functions" {
  count = local.created

  description = "The functions"
  vpc_id      = aws_vpc.this[0].id

  egress {
    protocol    = "-1"
    from_port   = 0
    to_port     = 0
    cidr_blocks = ["0.0.0.0/0"]
  }
}

# Its network: two private subnets, and one way out with a fixed address.

data "aws_availability_zones" "this" {
  state = "available"

  filter {
    name   = "opt-in-status"
    values = ["opt-in-not-required"]
  }
}

resource "aws_vpc" "this" {
  count = local.created

  cidr_block           = "10.77.0.0/16"
  enable_dns_hostnames = true
  tags                 = { Name = var.name }
}

resource "aws_subnet" "private" {
  count = 2 * local.created

  vpc_id            = aws_vpc.this[0].id
  cidr_block        = "10.77.${count.index}.0/24"
  availability_zone = data.aws_availability_zones.this.names[count.index]
}

resource "aws_subnet" "public" {
  count = local.created

  vpc_id            = aws_vpc.this[0].id
  cidr_block        = "10.77.2.0/24"
  availability_zone = data.aws_availability_zones.this.names[0]
}

resource "aws_internet_gateway" "this" {
  count = local.created

  vpc_id = aws_vpc.this[0].id
}

resource "aws_eip" "egress" {
  count = local.created

  domain     = "vpc"
  depends_on = [aws_internet_gateway.this]
}

resource "aws_nat_gateway" "this" {
  count = local.created

  subnet_id     = aws_subnet.public[0].id
  allocation_id = aws_eip.egress[0].id
}

resource "aws_route_table" "public" {
  count = local.created

  vpc_id = aws_vpc.this[0].id

  route {
    cidr_block = "0.0.0.0/0"
    gateway_id = aws_internet_gateway.this[0].id
  }
}

resource "aws_route_table" "private" {
  count = local.created

  vpc_id = aws_vpc.this[0].id

  route {
    cidr_block     = "0.0.0.0/0"
    nat_gateway_id = aws_nat_gateway.this[0].id
  }
}

resource "aws_route_table_association" "public" {
  count = local.created

  route_table_id = aws_route_table.public[0].id
  subnet_id      = aws_subnet.public[0].id
}

resource "aws_route_table_association" "private" {
  count = 2 * local.created

  route_table_id = aws_route_table.private[0].id
  subnet_id      = aws_subnet.private[count.index].id
}

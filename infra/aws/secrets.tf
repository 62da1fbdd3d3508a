locals {
  shared_secrets = {
    BULLHOOK_API_KEY_SECRET                                              = aws_secretsmanager_secret.key["api"].arn
    BULLHOOK_ENCRYPTION_KEY_SECRET                                       = aws_secretsmanager_secret.encryption_key.arn
    (local.creates_redis ? "REDIS_PASSWORD_SECRET" : "REDIS_URL_SECRET") = aws_secretsmanager_secret.redis.arn
  }
  secrets_of = {
    for name in keys(local.functions) : name =>
    merge(local.shared_secrets, name == "enqueue" ? { BULLHOOK_SEND_KEY_SECRET = aws_secretsmanager_secret.key["send"].arn } : {})
  }
}

ephemeral "random_password" "key" {
  for_each = toset(["api", "send", "encryption"])

  length  = 48
  special = false
}

resource "aws_secretsmanager_secret" "key" {
  for_each = toset(["api", "send"])

  name_prefix = "${var.name}-${each.key}-key-"
}

resource "aws_secretsmanager_secret_version" "key" {
  for_each = aws_secretsmanager_secret.key

  secret_id                = each.value.id
  secret_string_wo         = ephemeral.random_password.key[each.key].result
  secret_string_wo_version = 1
}

resource "aws_secretsmanager_secret" "encryption_key" {
  name_prefix = "${var.name}-encryption-key-"
  description = "Encrypts the data of ${var.name}, which is lost without it."
}

resource "aws_secretsmanager_secret_version" "encryption_key" {
  secret_id                = aws_secretsmanager_secret.encryption_key.id
  secret_string_wo         = ephemeral.random_password.key["encryption"].result
  secret_string_wo_version = 1
}

# The password of the cluster that is created, or the URL of yours.
resource "aws_secretsmanager_secret" "redis" {
  name_prefix = "${var.name}-redis-"
}

resource "aws_secretsmanager_secret_version" "redis" {
  secret_id     = aws_secretsmanager_secret.redis.id
  secret_string = local.creates_redis ? random_password.cache[0].result : var.redis_url
}

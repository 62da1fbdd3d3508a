# Refuses any plan that would destroy or replace the data or its key. It is a resource of its own since nobody can edit
# a module that comes from a URL: `terraform state rm` lifts it.
resource "terraform_data" "protection" {
  triggers_replace = [aws_elasticache_replication_group.this[*].arn, aws_secretsmanager_secret_version.encryption_key.version_id]

  lifecycle {
    prevent_destroy = true
  }
}

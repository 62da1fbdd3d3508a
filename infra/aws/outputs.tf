output "api_url" {
  description = "The HTTP API and the dashboard."
  value       = aws_apigatewayv2_api.this.api_endpoint
}

output "api_key_secret" {
  description = "The secret that holds the API key."
  value       = aws_secretsmanager_secret.key["api"].arn
}

output "send_key_secret" {
  description = "The secret that holds the send key."
  value       = aws_secretsmanager_secret.key["send"].arn
}

output "encryption_key_secret" {
  description = "The secret that holds the encryption key."
  value       = aws_secretsmanager_secret.encryption_key.arn
}

output "queue_url" {
  description = "For producers that put events and jobs on SQS themselves."
  value       = aws_sqs_queue.main.url
}

output "replay_function_name" {
  description = "To invoke by hand."
  value       = aws_lambda_function.this["replay"].function_name
}

output "alert_topic" {
  description = "Where alerts are published."
  value       = aws_sns_topic.alerts.arn
}

output "egress_address" {
  description = "Webhooks come from this address, if the network was created."
  value       = one(aws_eip.egress[*].public_ip)
}

output "domain_target" {
  description = "Point your domain here, with a CNAME or an alias record."
  value       = one(aws_apigatewayv2_domain_name.this[*].domain_name_configuration[0].target_domain_name)
}

output "next_command" {
  description = "Run this next."
  value = join(" ", [
    "export BULLHOOK_URL=${aws_apigatewayv2_api.this.api_endpoint}",
    "BULLHOOK_API_KEY=$(aws secretsmanager get-secret-value --region ${aws_secretsmanager_secret.key["api"].region}",
    "--secret-id ${aws_secretsmanager_secret.key["api"].arn} --query SecretString --output text)",
    "&& bullhook doctor --wait 3m",
  ])
}

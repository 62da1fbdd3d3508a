resource "aws_apigatewayv2_api" "this" {
  name          = var.name
  protocol_type = "HTTP"
  target        = aws_lambda_function.this["enqueue"].arn
}

resource "aws_lambda_permission" "api" {
  function_name = aws_lambda_function.this["enqueue"].function_name
  action        = "lambda:InvokeFunction"
  principal     = "apigateway.amazonaws.com"
  source_arn    = "${aws_apigatewayv2_api.this.execution_arn}/*"
}

resource "aws_apigatewayv2_domain_name" "this" {
  count = var.domain == null ? 0 : 1

  domain_name = var.domain.name

  domain_name_configuration {
    certificate_arn = var.domain.certificate_arn
    endpoint_type   = "REGIONAL"
    security_policy = "TLS_1_2"
  }
}

resource "aws_apigatewayv2_api_mapping" "this" {
  count = var.domain == null ? 0 : 1

  api_id      = aws_apigatewayv2_api.this.id
  domain_name = aws_apigatewayv2_domain_name.this[0].id
  stage       = "$default"
}

resource "aws_sqs_queue" "main" {
  name                       = var.name
  sqs_managed_sse_enabled    = true
  max_message_size           = 1048576
  message_retention_seconds  = 1209600
  visibility_timeout_seconds = 6 * local.shift_seconds

  # The most that SQS allows. Deliver spaces its tries so that they last over a day.
  redrive_policy = jsonencode({ deadLetterTargetArn = aws_sqs_queue.dead.arn, maxReceiveCount = 1000 })
}

resource "aws_sqs_queue" "dead" {
  name                      = "${var.name}-dead"
  sqs_managed_sse_enabled   = true
  max_message_size          = 1048576
  message_retention_seconds = 1209600
}

resource "aws_lambda_event_source_mapping" "deliver" {
  event_source_arn                   = aws_sqs_queue.main.arn
  function_name                      = aws_lambda_function.this["deliver"].arn
  batch_size                         = 10
  maximum_batching_window_in_seconds = 0
  function_response_types            = ["ReportBatchItemFailures"]

  # Uncapped, redeliveries during a Redis outage would take a new account's small quota from the API. The two are for
  # shifts that are ending.
  scaling_config {
    maximum_concurrency = var.max_shifts + 2
  }
}

resource "aws_scheduler_schedule" "drain" {
  name                = "${var.name}-drain"
  schedule_expression = var.drain_schedule

  flexible_time_window {
    mode = "OFF"
  }

  target {
    arn      = aws_lambda_function.this["drain"].arn
    role_arn = aws_iam_role.scheduler.arn

    # Here and below: the next tick is the retry.
    retry_policy {
      maximum_retry_attempts = 0
    }
  }
}

resource "aws_lambda_function_event_invoke_config" "drain" {
  function_name                = aws_lambda_function.this["drain"].function_name
  maximum_retry_attempts       = 0
  maximum_event_age_in_seconds = 60
}

resource "aws_iam_role" "scheduler" {
  name_prefix = "${var.name}-scheduler-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "scheduler.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy" "scheduler" {
  role = aws_iam_role.scheduler.id
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "lambda:InvokeFunction", Resource = aws_lambda_function.this["drain"].arn }]
  })
}

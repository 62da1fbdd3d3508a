#!/bin/sh
# Checks the SAM template, both Terraform modules and the Prometheus rules, with no cloud account.
set -eu
cd "$(dirname "$0")/.."
export PATH="$PWD/.tools/bin:$PATH" SAM_CLI_TELEMETRY=0 CHECKPOINT_DISABLE=1
export AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=testing AWS_SECRET_ACCESS_KEY=testing AWS_DEFAULT_REGION=us-east-1

sam validate --lint
promtool check rules infra/prometheus/alerts.yml
terraform fmt -check -recursive infra
for module in infra/aws infra/gcp; do
  terraform -chdir=$module init -backend=false -plugin-dir="$PWD/.tools/terraform/plugins" \
    -plugin-dir="$PWD/.tools/terraform-time/plugins" >/dev/null
  terraform -chdir=$module validate
  terraform -chdir=$module test
  tflint --chdir=$module
done

# What `sam build` and `sam deploy` run with. Both read `global`, so the binaries always suit the functions.
# docs/aws.md lists the parameters. For the second deployment, add `--config-env staging` to both commands.
version: 0.1

default:
  global:
    parameters:
      stack_name: bullhook
      parameter_overrides:
        Architecture: x86_64
  deploy:
    parameters: {resolve_s3: true, capabilities: CAPABILITY_IAM}

staging:
  global:
    parameters:
      stack_name: bullhook-staging
      parameter_overrides:
        Architecture: x86_64
        CacheReplica: "false"
  deploy:
    parameters: {resolve_s3: true, capabilities: CAPABILITY_IAM}

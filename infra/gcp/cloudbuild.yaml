steps:
  - name: gcr.io/cloud-builders/docker
    args: [build, --tag, $_IMAGE, .]
images: [$_IMAGE]
timeout: 3600s
# A build with an account of its own must say where its log goes.
options:
  logging: CLOUD_LOGGING_ONLY

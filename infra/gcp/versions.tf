terraform {
  # For write-only arguments, which keep the keys out of the state.
  required_version = ">= 1.11"

  # No provider is configured here, so that this folder also works as a module. Each resource names its project.
  required_providers {
    google = { source = "hashicorp/google", version = "~> 7.33" }
    random = { source = "hashicorp/random", version = "~> 3.7" }
    time   = { source = "hashicorp/time", version = "~> 0.14" }
  }
}

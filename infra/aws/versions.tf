terraform {
  # For write-only arguments, which keep the keys out of the state.
  required_version = ">= 1.11"

  required_providers {
    # Before 6.8 it refuses a message size of 1 MiB.
    aws    = { source = "hashicorp/aws", version = "~> 6.8" }
    random = { source = "hashicorp/random", version = "~> 3.7" }
  }
}

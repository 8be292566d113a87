//! `models.toml`: which models the operator allows, and which role runs on which.

//! Choosing the runtime, model and effort for a role.

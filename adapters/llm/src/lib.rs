//! Clients for OpenAI-compatible and Anthropic endpoints.

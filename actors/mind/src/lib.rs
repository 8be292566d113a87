//! A session's body that is a bee with a model for its mind.

pub const MODE: &str = "__mind";

//! What a mind asks of the node before each decision.

use serde::{Deserialize, Serialize};

use crate::{Finish, Goal};

super::requests! {
    /// All that the calling session may know of its family, and its limits.
    pub struct Scope {}

    /// Takes one decision from the allowance that the caller shares with all below its top-most headless ancestor.
    /// Each new goal of that ancestor brings a new allowance. The reply says whether there was one left.
    pub struct Allowance {}
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Bearings {
    /// The goals of its ancestors, from the top down.
    pub above: Vec<String>,
    pub goal: Option<Goal>,
    pub keys: Vec<String>,
    /// Oldest first.
    pub children: Vec<Child>,
    pub max_steps: u32,
    pub decision_timeout_ms: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Child {
    pub name: String,
    pub goal: Option<String>,
    pub result: Option<Finish>,
}

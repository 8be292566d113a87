//! What has been spent, and the day's ceiling.

use serde::{Deserialize, Serialize};

use crate::Usage;

super::requests! {
    pub struct Cost {
        /// How many days to cover, today included.
        pub days: u32,
    }

    /// Sets the ceiling on headless agents' tokens, for today only.
    pub struct Ceiling {
        pub tokens: u64,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Costs {
    pub total: Spent,
    pub sessions: Vec<Spent>,
    pub runtimes: Vec<Spent>,
    pub days: Vec<Spent>,
    pub today: Today,
    /// What the router would have chosen, where it only looked on: `{shifts: [{ran, shadow, runs, usd, shadow_usd}], …}`.
    pub shadow: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    /// The session, the runtime or the date.
    pub name: String,
    pub usage: Usage,
    /// US dollars, by the operator's prices or else as the harness reported them. Null if neither is known.
    pub usd: Option<f64>,
    /// How many of the tokens `usd` leaves out, for want of a price.
    pub unpriced: u64,
}

/// Headless agents' tokens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Today {
    pub date: String,
    pub tokens: u64,
    pub ceiling: u64,
}

//! What a role needs of its model.

use serde::{Deserialize, Serialize};

use crate::Span;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    pub class: Option<String>,
    pub require: Terms,
    pub prefer: Terms,
    pub on_unmet: OnUnmet,
    /// Alternatives to `require`, in order.
    pub fallback: Vec<Terms>,
    /// How far, and how long, a person's exception holds. `None` is 30 days.
    pub approval_scope: ApprovalScope,
    pub approval_expires: Option<Span>,
    pub degraded_state: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// Any of these. An empty list matches nothing.
    pub publisher: Option<Vec<String>>,
    pub family: Option<Vec<String>>,
    /// All of these.
    pub capabilities: Vec<String>,
    pub reasoning: Option<bool>,
    pub local: Option<bool>,
    /// A role.
    pub not_same_publisher_as: Option<String>,
    pub context_window: Option<Range>,
    /// Tokens a second, reading and writing.
    pub pp: Option<Range>,
    pub tg: Option<Range>,
    /// Seconds to the first token.
    pub ttft: Option<Range>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Range {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

/// `Fallback` and `Degrade` act as `Block` without `policy.enable.relaxations`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnUnmet {
    #[default]
    Block,
    Fallback,
    Ask,
    Degrade,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalScope {
    #[default]
    Element,
    Project,
    /// All under the nearest ancestor of this type.
    Ancestor(String),
}

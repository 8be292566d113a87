//! Guards and actions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Capability;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Guard {
    pub test: Test,
    /// Outside this scope the guard is skipped.
    pub applies_to: Option<AppliesTo>,
}

/// An empty list of types or dimensions means all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Test {
    Description,
    /// The item has every estimate of its type. With `grandfather_legacy`, one made under earlier rules passes.
    Estimate {
        grandfather_legacy: bool,
    },
    EstimatesPresent {
        scope: Scope,
        dimensions: Vec<String>,
    },
    /// The item has an assignment. With `manual_only`, an automatic move passes.
    Assignee {
        manual_only: bool,
    },
    BlockersClear,
    ChildrenTerminal {
        types: Vec<String>,
    },
    ChildrenIn {
        states: Vec<String>,
        types: Vec<String>,
    },
    ChildrenAnyIn {
        states: Vec<String>,
    },
    MembersTerminalOrCarried,
    ChecklistComplete,
    OutcomePresent,
    FieldsPresent {
        fields: Vec<String>,
    },
    /// See [`Field::passes`](super::Field::passes).
    Field {
        name: String,
        condition: Condition,
    },
    Approvals {
        role: String,
        min: u32,
    },
    /// `is` is one of `accepted`, `changes_requested`, `stop_the_line` and `rejected`.
    Verdict {
        is: String,
        detail: Option<String>,
    },
    /// The members of the item, or of its parent, fit `policy.capacity`.
    Capacity {
        dimension: String,
        scope: Scope,
    },
    ProcessResult {
        states: Vec<String>,
    },
    /// `name` is without its prefix; `set` is a check set.
    Delivery {
        name: String,
        set: Option<String>,
    },
}

/// Which items a guard looks at. `capacity` takes only the first two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[default]
    #[serde(rename = "self")]
    Own,
    Parent,
    Children,
    Members,
    ParentMembers,
}

/// Its values are canonical.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Is(Value),
    In(Vec<Value>),
    Lt(Value),
    Lte(Value),
    Gt(Value),
    Gte(Value),
}

/// All that is given must hold for the guard to apply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AppliesTo {
    pub actor: ActorClass,
    /// The acting role has none of these.
    pub except_capability: Vec<Capability>,
    /// Whether the actor is a run that was started for this very item.
    pub own_element: Option<bool>,
    /// The acting role owns a state that has an edge into this one.
    pub role_ends_in: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActorClass {
    Run,
    Human,
    #[default]
    Any,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Inert without `policy.enable.auto_spawn`.
    SpawnOwner,
    /// To that role, or else to the owner of the state entered.
    Assign {
        role: Option<String>,
    },
    /// With `per`, one for each value of that list field, and the text `$item` in `fields` or `title` is that value.
    /// `parent` is the type of the ancestor to put it under (the item itself counts); by default the nearest that can.
    Create {
        kind: String,
        title: Option<String>,
        per: Option<String>,
        fields: BTreeMap<String, Value>,
        parent: Option<String>,
    },
    /// `to` is a process role and `create` a type. `from_outcome` names the part of the outcome that lists the offers.
    Handoff {
        to: String,
        create: String,
        link_field: Option<String>,
        from_outcome: Option<String>,
    },
    Escalate {
        message: Option<String>,
    },
    Notify {
        message: Option<String>,
    },
    RecordVerdict {
        is: String,
        detail: Option<String>,
    },
    /// Writes the field `velocity` of the nearest item, going up, whose type has members.
    ComputeVelocity {
        dimension: String,
    },
    /// `name` is without its prefix; `checks` is a check set.
    Delivery {
        name: String,
        checks: Option<String>,
    },
}

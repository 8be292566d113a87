//! All that a decision depends on.

use std::collections::BTreeMap;

use apiary_config::Billing;
use apiary_config::models::{Binding, Limits, Mode, Pattern};
use apiary_config::runtimes::Facts;
use apiary_playbook::{Data, Effort, Needs};
use serde::{Deserialize, Serialize};

use crate::{Run, Tally};

/// Since 1970, in UTC.
pub type Millis = u64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    /// As the project names it.
    pub role: String,
    /// The key of `models.toml` that would bind this role alone.
    pub key: String,
    pub class: String,
    /// Whether a verdict or a tool judges the role's work. If nothing does, no failure would ever show.
    pub judged: bool,

    // The project's.
    pub needs: Needs,
    pub data: Data,
    pub floor: Option<Effort>,
    pub relaxations: bool,

    // The operator's.
    pub mode: Mode,
    pub binding: Option<Binding>,
    pub limits: Limits,
    /// The terms that a standing answer relaxes.
    pub answered: Vec<String>,

    // The item's.
    /// Who did the work of each role that the needs name. One that is missing is unknown.
    pub producers: BTreeMap<String, Producer>,
    /// A person has granted an exception.
    pub relaxed: bool,
    /// The runs whose work on it was rejected, oldest first.
    pub rejections: Vec<Run>,

    /// For this role and class.
    pub evidence: Vec<Tally>,
    /// Their order breaks ties.
    pub candidates: Vec<Candidate>,
    pub now: Millis,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Producer {
    Human,
    /// A model of this publisher.
    Model(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    pub runtime: String,
    /// `None` leaves the choice to the harness.
    pub model: Option<String>,
    /// It is what the runtime runs when no model is named.
    pub default: bool,
    pub billing: Billing,
    pub facts: Facts,
    pub availability: Availability,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Availability {
    Ready,
    /// Its engine is cold, and can be started. It loses only a tie.
    Ensurable,
    /// Its login cannot be checked, so it counts only where a binding names the runtime.
    Unchecked,
    /// Its account is at a usage limit until then.
    Limited(Millis),
    Absent {
        why: String,
        mend: String,
    },
}

impl Candidate {
    /// Whether an entry of a binding's `run` means it.
    pub fn is_meant_by(&self, entry: &Pattern) -> bool {
        entry.covers(&self.runtime, self.model.as_deref()) && (self.default || !entry.bare)
    }

    pub(crate) fn made(&self, run: &Run) -> bool {
        let model = run.model.as_deref().map(|ran| self.model.as_deref().is_some_and(|m| m.eq_ignore_ascii_case(ran)));
        model.unwrap_or(self.default) && self.runtime.eq_ignore_ascii_case(&run.runtime)
    }

    pub(crate) fn label(&self) -> String {
        crate::decision::label(&self.runtime, self.model.as_deref())
    }
}

impl Question {
    pub(crate) fn run(&self) -> &[Pattern] {
        self.binding.as_ref().map_or(&[], |binding| &binding.run)
    }
}

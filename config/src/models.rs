//! `models.toml`: which models the operator allows, and which role runs on which.
//!
//! Both published dialects are read, also mixed in one file. Keys are closed, since a misspelt `allow` would allow all.

mod file;
mod values;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::values::{Efforts, Pattern, Window};
use crate::document::Document;
use crate::{Billing, ConfigError, Home};

/// The terms of a need, which a standing answer may relax.
pub const TERMS: [&str; 10] = [
    "publisher",
    "family",
    "capabilities",
    "reasoning",
    "local",
    "not_same_publisher_as",
    "context_window",
    "pp",
    "tg",
    "ttft",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Models {
    bindings: Vec<Binding>,
    answers: Vec<Answer>,
    pub limits: Limits,
    pub mode: Mode,
    /// The keys of the file that this version does not act on.
    pub idle: Vec<String>,
}

/// What the operator allows, for every role.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    pub models: Option<Vec<Pattern>>,
    pub billing: Option<Vec<Billing>>,
    pub windows: Vec<(Pattern, Vec<Window>)>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// As the file has it.
    pub key: String,
    /// In the operator's order. Empty if the binding gives only an effort or a profile.
    pub run: Vec<Pattern>,
    pub effort: Option<Efforts>,
    pub profile: Option<String>,
}

/// How much the router decides.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// The operator's order, then the strongest. Evidence counts for nothing.
    Off,
    /// As `Off`, and what `Select` would do is recorded.
    Shadow,
    /// The router chooses where the operator has not, and leaves the operator's order only for a stronger model.
    #[default]
    Recommend,
    /// The router chooses among all that is bound, in any order.
    Select,
}

/// A standing answer to `on_unmet: ask`.
#[derive(Debug, Clone, PartialEq)]
struct Answer {
    key: String,
    relax: Vec<&'static str>,
    projects: Option<Vec<String>>,
    /// In milliseconds. `None` is open.
    ends: Option<i64>,
}

/// The names that a key can give a role by.
#[derive(Debug, Clone, Copy)]
pub struct RoleName<'a> {
    pub playbook: &'a str,
    pub role: &'a str,
    pub capability: Option<&'a str>,
}

impl RoleName<'_> {
    /// How specific the key is, if it means this role. The most specific is 0.
    fn rank(&self, key: &str) -> Option<usize> {
        let keys = [
            format!("{}/{}", self.playbook, self.role),
            format!("*/{}", self.role),
            format!("@{}", self.capability.unwrap_or_default()),
            format!("{}/*", self.playbook),
            "*/*".into(),
        ];
        let key = in_full(key);
        keys.iter().position(|known| known.to_lowercase() == key)
    }
}

/// A bare role is that role of any playbook.
fn in_full(key: &str) -> String {
    let key = key.trim().to_lowercase();
    if key.contains(['/', '@']) { key } else { format!("*/{key}") }
}

impl Models {
    pub fn path(home: &Home) -> PathBuf {
        home.root().join("models.toml")
    }

    pub fn load(home: &Home) -> Result<Models, ConfigError> {
        Document::read(Models::path(home))?.map_or_else(|| Ok(Models::default()), |document| file::read(&document))
    }

    pub fn has_bindings(&self) -> bool {
        !self.bindings.is_empty()
    }

    /// The most specific binding of the role.
    pub fn binding(&self, role: RoleName) -> Option<&Binding> {
        let ranked = self.bindings.iter().filter_map(|binding| Some((role.rank(&binding.key)?, binding)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, binding)| binding)
    }

    /// The terms that the role's most specific standing answer relaxes. `project` has each name that it goes by.
    pub fn relaxed(&self, role: RoleName, project: &[&str], now_ms: i64) -> &[&'static str] {
        let is_ours = |name: &String| project.iter().any(|ours| ours.eq_ignore_ascii_case(name));
        let holds = |answer: &&Answer| {
            answer.ends.is_none_or(|end| now_ms < end)
                && answer.projects.as_ref().is_none_or(|names| names.iter().any(is_ours))
        };
        let ranked = self.answers.iter().filter(holds).filter_map(|answer| Some((role.rank(&answer.key)?, answer)));
        ranked.min_by_key(|(rank, _)| *rank).map_or(&[], |(_, answer)| &answer.relax)
    }
}

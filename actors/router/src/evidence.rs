//! What the board's verdicts say of each model, by role and class of task.
//!
//! A model is judged only on items that started on it: those that climbed to it are the hard ones, and would make it
//! look worse than it is. Old verdicts fade as new items come, so a model that was unlucky is tried again.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

/// What a verdict is still worth after one more item of its class: half, after 34 items.
const KEPT: f64 = 0.98;

/// What did a piece of work.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Run {
    pub runtime: String,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// Work that a verdict or a tool has judged. An outage is no trial.
#[derive(Clone, Debug)]
pub struct Trial<'a> {
    pub item: &'a str,
    pub role: &'a str,
    pub class: &'a str,
    pub run: Run,
    pub tokens: u64,
    pub accepted: bool,
}

/// Whole numbers, so that a record reads back exactly.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub run: Run,
    /// In thousandths of a fresh verdict.
    pub accepted: u32,
    pub rejected: u32,
    /// The mean of one try; with no verdicts at this class, at the role's others. 0 is unknown.
    pub tokens: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    roles: HashMap<String, Role>,
}

#[derive(Clone, Debug, Default)]
struct Role {
    classes: HashMap<String, Class>,
    /// Each run's tokens and tries, at any class.
    appetites: BTreeMap<Run, (u64, u64)>,
}

#[derive(Clone, Debug, Default)]
struct Class {
    sums: Vec<Sum>,
    items: HashMap<String, Item>,
}

#[derive(Clone, Debug)]
struct Sum {
    run: Run,
    accepted: f64,
    rejected: f64,
    tokens: f64,
}

#[derive(Clone, Debug)]
struct Item {
    /// The sum of the run that it started on.
    start: usize,
    rejections: Vec<Run>,
}

impl Evidence {
    /// Trials come in the order in which they were judged.
    pub fn add(&mut self, Trial { item, role, class, run, tokens, accepted }: Trial) {
        let Role { classes, appetites } = self.roles.entry(role.into()).or_default();
        let (used, tries) = appetites.entry(run.clone()).or_default();
        (*used, *tries) = (used.saturating_add(tokens), *tries + 1);
        let Class { sums, items } = classes.entry(class.into()).or_default();
        let item = items.entry(item.into()).or_insert_with(|| {
            for sum in sums.iter_mut() {
                [&mut sum.accepted, &mut sum.rejected, &mut sum.tokens].into_iter().for_each(|part| *part *= KEPT);
            }
            let start = sums.iter().position(|sum| sum.run == run).unwrap_or_else(|| {
                sums.push(Sum { run: run.clone(), accepted: 0.0, rejected: 0.0, tokens: 0.0 });
                sums.len() - 1
            });
            Item { start, rejections: Vec::new() }
        });
        let sum = &mut sums[item.start];
        if sum.run == run {
            *(if accepted { &mut sum.accepted } else { &mut sum.rejected }) += 1.0;
            sum.tokens += tokens as f64;
        }
        if !accepted {
            item.rejections.push(run);
        }
    }

    /// Whether any work of this role has been judged.
    pub fn knows(&self, role: &str) -> bool {
        self.roles.contains_key(role)
    }

    pub fn tallies(&self, role: &str, class: &str) -> Vec<Tally> {
        let tally = |sum: &Sum| Tally {
            run: sum.run.clone(),
            accepted: (sum.accepted * 1000.0).round() as u32,
            rejected: (sum.rejected * 1000.0).round() as u32,
            tokens: (sum.tokens / (sum.accepted + sum.rejected)).round() as u64,
        };
        let tallies = self.class(role, class).into_iter().flat_map(|class| &class.sums).map(tally);
        let mut tallies: Vec<_> = tallies.filter(|tally| tally.accepted > 0 || tally.rejected > 0).collect();
        for (run, (tokens, tries)) in self.roles.get(role).into_iter().flat_map(|role| &role.appetites) {
            if tallies.iter().all(|tally| tally.run != *run) {
                tallies.push(Tally { run: run.clone(), accepted: 0, rejected: 0, tokens: tokens / tries });
            }
        }
        tallies
    }

    /// The runs whose work on an item was rejected while it was of this class, oldest first.
    pub fn rejections(&self, role: &str, class: &str, item: &str) -> Vec<Run> {
        let item = self.class(role, class).and_then(|class| class.items.get(item));
        item.map(|item| item.rejections.clone()).unwrap_or_default()
    }

    fn class(&self, role: &str, class: &str) -> Option<&Class> {
        self.roles.get(role)?.classes.get(class)
    }
}

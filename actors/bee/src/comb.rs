//! What a run leaves: the tree of bees, and what it cost.

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::bee::Member;
use crate::journal::Record;
use crate::{BeeId, Finish, Grant, Note, Usage};

/// A finished run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comb {
    /// The queen's result.
    pub result: Finish,
    /// The first bee, with all the others below her.
    pub queen: Bee,
    /// The decisions of the whole tree, bad replies and `resolve` included.
    pub decisions: u64,
    /// The tokens of the whole tree.
    pub usage: Usage,
}

impl Comb {
    pub(crate) fn new(queen: Bee) -> Option<Comb> {
        let mut usage = Usage::default();
        queen.all().for_each(|bee| usage.add(bee.usage));
        Some(Comb { result: queen.result.clone()?, decisions: queen.decisions(), usage, queen })
    }
}

/// A bee, as it was at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bee {
    /// Its name in the run.
    pub id: BeeId,
    /// The name of its cell.
    pub cell: String,
    /// Its goal, as last revised.
    pub goal: String,
    /// What it was given at birth.
    pub grant: Grant,
    /// Its state in its cell; null before it has entered.
    pub state: Value,
    /// Its log, oldest first.
    pub log: Vec<Note>,
    /// Its own decisions.
    pub steps: u32,
    /// Its own tokens.
    pub usage: Usage,
    /// `None` while it is at work.
    pub result: Option<Finish>,
    /// In the order in which it spawned them.
    pub children: Vec<Bee>,
}

impl Bee {
    /// The queen that a journal's records add up to, if there are any.
    pub fn from_records(records: Vec<Record>) -> io::Result<Option<Bee>> {
        Ok(Member::replay(records)?.as_deref().map(Bee::of))
    }

    /// It and all below it, parents first.
    pub fn all(&self) -> impl Iterator<Item = &Bee> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|bee| pending.extend(bee.children.iter().rev())))
    }

    pub(crate) fn decisions(&self) -> u64 {
        self.all().map(|bee| u64::from(bee.steps)).sum()
    }

    pub(crate) fn of(bee: &Member) -> Bee {
        let mut seen = {
            let life = bee.life();
            Bee {
                id: bee.birth.id.clone(),
                cell: bee.birth.cell.to_string(),
                goal: life.goal.to_string(),
                grant: Grant::clone(&bee.birth.grant),
                state: life.state.as_deref().cloned().unwrap_or_default(),
                log: life.log.to_vec(),
                steps: life.steps,
                usage: life.usage,
                result: life.result.clone(),
                children: Vec::new(),
            }
        };
        // Last, so that a bee with a result is never shown above a child that has none yet.
        seen.children = bee.children_since(0).iter().map(|child| Bee::of(child)).collect();
        seen
    }
}

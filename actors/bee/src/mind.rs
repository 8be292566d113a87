//! A mind, what it is shown and what it answers.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::action::RESOLVE;
use crate::render::Renderer;
use crate::{BeeId, Card, Fault, Finish, Grant, Outcome, Pending, Usage};

/// How a bee decides. Write the method as `async fn`; a closure `|turn: &Turn| -> Decision` is a mind too.
pub trait Mind: Send + Sync + 'static {
    /// Picks one of `turn.actions`. The future is dropped when the bee is parked, stopped or interrupted.
    fn decide(&self, turn: &Turn) -> impl Future<Output = Result<Decision, MindError>> + Send;
}

impl<F: Fn(&Turn) -> Decision + Send + Sync + 'static> Mind for F {
    async fn decide(&self, turn: &Turn) -> Result<Decision, MindError> {
        Ok(self(turn))
    }
}

/// A mind with its type erased.
pub(crate) trait AnyMind: Send + Sync {
    fn ask<'a>(&'a self, turn: &'a Turn) -> Pending<'a, Result<Decision, MindError>>;
}

impl<M: Mind> AnyMind for M {
    fn ask<'a>(&'a self, turn: &'a Turn) -> Pending<'a, Result<Decision, MindError>> {
        Box::pin(self.decide(turn))
    }
}

/// An action and its arguments.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// The action's name.
    pub action: String,
    /// An object. Strings are read as the numbers and flags that the action wants, null and `""` count as missing, and
    /// unknown fields are dropped.
    pub args: Value,
    /// What it cost to decide.
    pub usage: Usage,
}

impl Decision {
    /// A decision that cost nothing. Give `()` for no arguments.
    pub fn new(action: impl Into<String>, args: impl Into<Value>) -> Decision {
        Decision { action: action.into(), args: args.into(), usage: Usage::default() }
    }

    /// The decision to finish.
    pub fn resolve(outcome: Outcome, summary: impl Into<String>) -> Decision {
        Decision::new(RESOLVE, json!({ "outcome": outcome, "summary": summary.into() }))
    }

    /// Says what it cost.
    #[must_use]
    pub fn costing(self, usage: Usage) -> Decision {
        Decision { usage, ..self }
    }
}

/// Why a mind has no decision. `?` turns any error into [`Failed`](Self::Failed).
#[derive(Debug)]
pub enum MindError {
    /// It answered, but with no action. That counts as a decision, becomes a note and is asked again; the third in a
    /// row leaves the bee `blocked`.
    BadReply {
        /// What was wrong, for the mind to read.
        why: String,
        /// What the reply cost.
        usage: Usage,
    },
    /// It could not answer. The [host](crate::Host::mind_failed) is given this very error, and says what follows.
    Failed(Fault),
}

impl<E: Into<Fault>> From<E> for MindError {
    fn from(error: E) -> MindError {
        MindError::Failed(error.into())
    }
}

/// All that a mind is given for one decision.
pub struct Turn {
    /// Who decides.
    pub bee: BeeId,
    /// How many decisions it has made before.
    pub step: u32,
    /// What it holds.
    pub grant: Arc<Grant>,
    /// What it sees.
    pub view: View,
    /// The actions that its keys open, with `resolve` last.
    pub actions: Vec<Card>,
    pub(crate) renderer: Arc<Renderer>,
}

impl Turn {
    /// The view and the actions, as the run's renderer draws them.
    pub fn text(&self) -> String {
        (self.renderer)(&self.view, &self.actions)
    }
}

impl fmt::Debug for Turn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Turn { bee, step, view, actions, .. } = self;
        f.debug_struct("Turn")
            .field("bee", bee)
            .field("step", step)
            .field("view", view)
            .field("actions", actions)
            .finish()
    }
}

/// A bee's lexical scope, and the content of its cell.
#[derive(Clone, Debug)]
pub struct View {
    /// The cell's name.
    pub cell: Arc<str>,
    /// What the cell shows.
    pub content: String,
    /// Its ancestors' goals, the queen's first.
    pub ancestors: Vec<Arc<str>>,
    /// Its own goal.
    pub goal: Arc<str>,
    /// Its finished children, in the order in which it spawned them.
    pub children: Arc<Vec<ChildResult>>,
    /// Its own log, oldest first.
    pub log: Arc<Vec<Note>>,
    /// How many decisions it may still make under `max_steps`, this one included.
    pub steps_left: u32,
}

/// All that crosses from a child to its parent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChildResult {
    /// The child.
    pub id: BeeId,
    /// What it was asked.
    pub goal: Arc<str>,
    /// What it answered.
    pub result: Finish,
}

/// An entry in a bee's log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// Where it came from.
    pub kind: NoteKind,
    /// What it says.
    pub text: String,
}

/// Where a note came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// What an action observed or, if it observed nothing, that it was done.
    Observed,
    /// Something went wrong.
    Error,
    /// Mail, or news of a revised goal.
    Mail,
}

impl Note {
    pub(crate) fn observed(text: impl Into<String>) -> Note {
        Note { kind: NoteKind::Observed, text: text.into() }
    }

    pub(crate) fn error(text: impl Into<String>) -> Note {
        Note { kind: NoteKind::Error, text: text.into() }
    }

    pub(crate) fn mail(text: impl Into<String>) -> Note {
        Note { kind: NoteKind::Mail, text: text.into() }
    }
}

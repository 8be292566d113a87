//! The seam through which a program takes over a run's children, its allowance and its minds' failures.
//!
//! Mail, a revised goal and pauses go the other way, through [`Run`](crate::Run). Any call here can be dropped in
//! mid-flight or be made again after a crash; the bee's id and step make it recognisable.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{BeeId, Fault, Finish, Grant, Pending, Turn, Usage};

/// The program around a run. Every method has a default, which leaves the matter to the run.
#[allow(unused_variables, reason = "the names are documentation")]
pub trait Host: Send + Sync + 'static {
    /// Takes a child and gives its result, or returns `None` to have it run here. An error is its `failed` result.
    ///
    /// The child's grant is already narrowed, and the future is first polled once the birth is synced: start the child
    /// there. After a crash or an estop the same child is asked for again, under the same id, until its result is
    /// recorded. `ancestors` are the goals above it, the queen's first and its parent's last.
    fn spawn<'a>(&'a self, child: &'a Birth, ancestors: &[Arc<str>]) -> Option<Pending<'a, Result<Finish, Fault>>> {
        None
    }

    /// A child's parent no longer waits for it, as after an interrupt. It may be one that the host never took.
    fn abandoned(&self, child: &BeeId) {}

    /// Asked before each decision, after the run's own limits. An error leaves the bee `blocked`, with that summary.
    fn allow<'a>(&'a self, turn: &'a Turn) -> Pending<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
    }

    /// Told once a decision or a bad reply is synced, and before any action. `total` is all that this bee's own mind
    /// has used, so a call that a crash cut off is made good by the next.
    fn spent<'a>(&'a self, bee: &'a BeeId, usage: Usage, total: Usage) -> Pending<'a, ()> {
        Box::pin(async {})
    }

    /// Says what follows a [`MindError::Failed`](crate::MindError::Failed); `error.downcast_ref()` tells which it was.
    /// It may wait first, as for a rate limit: park, estop and interrupts end that wait.
    fn mind_failed<'a>(&'a self, bee: &'a BeeId, error: &'a Fault) -> Pending<'a, Recovery> {
        Box::pin(async { Recovery::Fail })
    }
}

/// The host that takes over nothing.
impl Host for () {}

/// What follows a mind's failure. None of them counts as a decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// The bee's result is `failed`.
    Fail,
    /// The mind is asked again.
    Retry,
    /// The run is parked until [`Run::resume`](crate::Run::resume), and then the mind is asked again.
    Park,
}

/// What a bee is made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Birth {
    /// The same in every attempt at the run.
    pub id: BeeId,
    /// The name of its cell.
    pub cell: Arc<str>,
    /// What it enters the cell with.
    pub input: Value,
    /// Its goal.
    pub goal: Arc<str>,
    /// What it holds.
    pub grant: Arc<Grant>,
    /// The kind of body that was [asked for](crate::Spawn::body), if any.
    pub body: Option<String>,
}

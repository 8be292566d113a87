//! The seam through which a program takes over a run's allowance and its minds' failures.
//!
//! Mail, a revised goal and pauses go the other way, through [`Run`](crate::Run). Any call here can be dropped in
//! mid-flight or be made again after a crash; the bee's id and step make it recognisable.

use crate::{BeeId, Fault, Pending, Turn};

/// The program around a run. Every method has a default, which leaves the matter to the run.
#[allow(unused_variables, reason = "the names are documentation")]
pub trait Host: Send + Sync + 'static {
    /// Asked before each decision, after the run's own limits. An error leaves the bee `blocked`, with that summary.
    fn allow<'a>(&'a self, turn: &'a Turn) -> Pending<'a, Result<(), String>> {
        Box::pin(async { Ok(()) })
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

//! Why a run, a spawn or a delivery could not be made. What a bee could not achieve is its result, not an error.

use std::io;
use std::sync::Arc;

use crate::{BeeId, Refusal};

/// What went wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The child asked for more than its parent holds, so it does not exist.
    #[error("the child was refused: it {0}")]
    Refused(#[from] Refusal),
    /// No bee type has this name.
    #[error("there is no bee type `{asked}`; choose one of: {known}")]
    #[allow(missing_docs)]
    NoSuchType { asked: String, known: String },
    /// A cell's input cannot be written as JSON.
    #[error("the cell's input cannot be stored ({0}); give it a type that is plain JSON")]
    Input(String),
    /// The journal holds another bee in this one's place.
    #[error("the journal has another cell or goal for {0}; repeat the same spawns in order, or use a new journal")]
    Diverged(BeeId),
    /// The journal could not be read, written or synced, so the run has stopped.
    #[error("the journal failed: {0}")]
    Journal(Arc<io::Error>),
    /// The bee has ended, or never existed.
    #[error("{0} is not at work in this run; write to the queen instead")]
    NotAtWork(BeeId),
    /// The run was stopped or dropped.
    #[error("the run has stopped; start it again with its journal")]
    Stopped,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Journal(Arc::new(error))
    }
}

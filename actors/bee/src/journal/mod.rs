//! Where a run is written down, so that it can go on after a crash.
//!
//! A journal is one ordered list of [`Record`]s for one run. The run is what they add up to, and any prefix of them is
//! a run that can go on.

mod file;

use std::io;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::file::FileJournal;
use crate::{BeeId, Birth, Decision, Finish, Lane, Note, Pending, Usage, lock};

/// How deeply a state, an input or a decision's arguments may nest. `serde_json` writes any depth, but reads only 128.
pub(crate) const NESTING: usize = 100;

pub(crate) fn nests_within(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels > 0 && items.iter().all(|item| nests_within(item, levels - 1)),
        Value::Object(fields) => levels > 0 && fields.values().all(|field| nests_within(field, levels - 1)),
        _ => true,
    }
}

/// `value` as JSON that a journal can give back.
pub(crate) fn stored(value: impl Serialize) -> Result<Value, String> {
    let value = serde_json::to_value(value).map_err(|error| error.to_string())?;
    if nests_within(&value, NESTING) { Ok(value) } else { Err(format!("it nests more than {NESTING} levels deep")) }
}

/// A store of records. After any error the run stops.
pub trait Journal: Send + Sync + 'static {
    /// All records so far, in order. Called once, at the start of a run.
    fn read(&self) -> io::Result<Vec<Record>>;

    /// Adds a record after all the others. It is called under a lock, so it must not wait for a disk.
    fn append(&self, record: &Record) -> io::Result<()>;

    /// Ends when every record that was appended before the call is durable.
    fn sync(&self) -> Pending<'_, io::Result<()>>;

    /// The run has stopped, so another may have the journal.
    fn close(&self) {}
}

/// One change to one bee. Its JSON is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The bee.
    pub bee: BeeId,
    /// The change.
    pub fact: Fact,
}

/// What can happen to a bee.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum Fact {
    /// It exists.
    Born(Arc<Birth>),
    /// Its cell set up this state.
    Entered(Arc<Value>),
    /// Its mind decided, having been shown the first `heard` of its mails and revisions.
    Decided { decision: Arc<Decision>, heard: u32 },
    /// Its mind gave a bad reply.
    Misspoke { why: String, usage: Usage },
    /// The action of its last decision is over. `state` is the new one, if it changed; `renews` restarts its count
    /// of steps.
    Acted {
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        state: Option<Arc<Value>>,
        notes: Vec<Note>,
        result: Option<Finish>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        renews: bool,
    },
    /// It was sent mail.
    Mailed { id: Option<String>, lane: Lane, text: String },
    /// It has a new goal.
    Revised(Arc<str>),
    /// It has a result that no action of its own gave.
    Ended(Finish),
}

/// A state may be null, which is not the same as no new state.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Arc<Value>>, D::Error> {
    Arc::deserialize(deserializer).map(Some)
}

/// A journal that lasts as long as one of its clones.
#[derive(Clone, Debug, Default)]
pub struct MemoryJournal(Arc<Mutex<Vec<Record>>>);

impl From<Vec<Record>> for MemoryJournal {
    fn from(records: Vec<Record>) -> MemoryJournal {
        MemoryJournal(Arc::new(Mutex::new(records)))
    }
}

impl Journal for MemoryJournal {
    fn read(&self) -> io::Result<Vec<Record>> {
        Ok(lock(&self.0).clone())
    }

    fn append(&self, record: &Record) -> io::Result<()> {
        lock(&self.0).push(record.clone());
        Ok(())
    }

    fn sync(&self) -> Pending<'_, io::Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

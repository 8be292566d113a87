//! The tap, `tap.mjs`: a script that a JavaScript agent loads first, and that tells of its requests to the model.
//!
//! ACP has no receipts, no usage before a turn ends, and no word of a retry. The tap adds them, as notifications among
//! the agent's own lines.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::PlanError;
use crate::launch::Draft;
use crate::text::Lenient;

/// A request has gone out.
pub(crate) const ASKING: &str = "_apiary/asking";
/// Its status has come.
pub(super) const ANSWERED: &str = "_apiary/answered";
/// The server has said how long to wait before the next.
pub(super) const WAIT: &str = "_apiary/wait";
/// The program has been told to end.
pub(super) const LEAVING: &str = "_apiary/leaving";
/// A request's tokens, named as in ACP.
pub(super) const USED: &str = "_apiary/used";

const NODE_OPTIONS: &str = "NODE_OPTIONS";
const TRIES: u32 = 4;
/// A wait of more seconds than this is a usage limit, and not a hiccup.
const LONGEST_WAIT: u64 = 30;

/// Plans the tap's file, and gives its URL. At the first request, the tap takes the `hidden` variables out of the
/// environment, so that the agent's commands do not inherit them.
pub(crate) fn tap_url(dir: &Path, hidden: &[&str], draft: &mut Draft) -> Result<String, PlanError> {
    draft.set("APIARY_HIDDEN", &hidden.join(" "));
    draft.script(dir.join("tap.mjs"), include_str!("tap.mjs"))
}

/// Has Node load the tap before the agent.
pub(crate) fn preload_tap(dir: &Path, hidden: &[&str], draft: &mut Draft) -> Result<(), PlanError> {
    let url = tap_url(dir, &[hidden, &[NODE_OPTIONS]].concat(), draft)?;
    draft.set(NODE_OPTIONS, &format!("--import={url}"));
    Ok(())
}

/// After [`preload_tap`]: hides `.env`, and the settings in `folder`, from the working directory upwards.
pub(crate) fn screen_project(dir: &Path, folder: &str, draft: &mut Draft) -> Result<(), PlanError> {
    draft.set("APIARY_SCREENED", folder);
    preload(dir.join("screen.mjs"), include_str!("screen.mjs"), draft)
}

/// After [`preload_tap`]: has Node load one more script before the agent.
pub(crate) fn preload(path: PathBuf, code: &str, draft: &mut Draft) -> Result<(), PlanError> {
    let url = draft.script(path, code)?;
    draft.env.entry(NODE_OPTIONS.to_owned()).or_default().push_str(&format!(" --import={url}"));
    Ok(())
}

/// An error from the model's server, and how many came in a row.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Refusal {
    pub(super) status: u64,
    tries: u32,
    /// From when, and for how long, the server asked to wait, in seconds.
    at: u64,
    wait: u64,
}

impl Refusal {
    pub(super) fn after(last: Option<Self>, answer: &Value) -> Option<Self> {
        let (status, tries) = (answer["status"].count(), last.map_or(0, |last| last.tries) + 1);
        (status >= 400).then_some(Self { status, tries, at: 0, wait: 0 })
    }

    pub(super) fn take_wait(&mut self, told: &Value) {
        (self.at, self.wait) = (told["at"].count(), told["seconds"].count());
    }

    /// Whether the agent should try no more.
    pub(super) fn is_final(&self) -> bool {
        self.tries >= TRIES || self.wait > LONGEST_WAIT
    }

    /// In Unix seconds.
    pub(super) fn reset(&self) -> Option<u64> {
        (self.wait > 0).then(|| self.at.saturating_add(self.wait))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the model's server answered with HTTP {} (try {})", self.status, self.tries)
    }
}

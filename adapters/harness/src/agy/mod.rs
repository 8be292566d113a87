//! Antigravity CLI, through `agy acp`, which it has had since 1.5.0. Its stream-json mode has no interrupt, and takes no
//! MCP server for one run.
//!
//! Written from its makers' changelog and from ACP itself, and not tried against the real program.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::acp::{Agent, Client, Opening, Plain, Steering};
use crate::launch::Draft;
use crate::login::Place;
use crate::{Intent, PlanError};

pub(crate) const SYSTEM: apiary_config::System = apiary_config::System {
    name: "agy",
    program: Some("agy"),
    install: "curl -fsSL https://antigravity.google/cli/install.sh | bash",
    tried: false,
};

const THEIRS: Place = Place::at(".gemini/antigravity-cli");

pub(crate) type Agy = Client<Quirks>;

#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Quirks {}

impl Agent for Quirks {
    const STEERING: Steering = Steering::SecondPrompt;
    const LOGIN: Option<&str> = Some("agy acp --login");
    const PLACES: &[Place] = &[THEIRS];

    /// It edits its working directory unasked, so it needs the keys of any plain agent.
    fn plan(intent: &Intent, draft: &mut Draft) -> Result<Opening, PlanError> {
        if !intent.uses_own_login() {
            return Err(intent.unsupported(
                "Apiary knows no way to keep agy from using your own login",
                "remove `endpoint` and `credential` from the runtime",
            ));
        }
        draft.reach.read.push(THEIRS.of(intent)?);
        draft.args(["acp"]);
        Plain::plan(intent, draft)
    }

    fn tool_name(call: &Value) -> &str {
        Plain::tool_name(call)
    }
}

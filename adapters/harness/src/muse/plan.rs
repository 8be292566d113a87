//! Muse Code's command line, and the parameters of its session.

use serde_json::{Value, json};

use crate::launch::{Access, Draft, MCP_SERVER, unicode};
use crate::login::Place;
use crate::profile::{self, SHELL, Start};
use crate::{Intent, PlanError};

pub(super) const THEIRS: Place = Place::at(".config/muse").or("XDG_CONFIG_HOME", "muse");

/// Gives the parameters of `session/start` or, with a `sessionId`, of `session/resume`.
pub(super) fn plan(intent: &Intent, draft: &mut Draft) -> Result<Value, PlanError> {
    let refuse = |why, hint| Err(intent.unsupported(why, hint));
    if !intent.uses_own_login() {
        return refuse(
            "Apiary knows no way to keep Muse Code from using your own login",
            "remove `endpoint` and `credential` from the runtime",
        );
    }
    draft.args(["serve"]);
    let mode = match intent.access() {
        Access::Nothing => return refuse("Muse Code cannot be kept from reading files", "give it the key `read`"),
        Access::Read | Access::Shell => {
            draft.args(["--disable-write", "--disable-shell"]);
            "promptUnmatched"
        }
        Access::Write if !intent.sandboxed => "onRequest",
        Access::Write | Access::Unconfined => {
            draft.args(["--disable-sandbox"]);
            "allowAll"
        }
    };
    draft.reach.read.push(THEIRS.of(intent)?);
    draft.set("MUSE_NO_AUTO_UPDATE", "1");

    let mut session = match intent.conversation {
        Some(id) => json!({ "sessionId": id, "excludeItems": true }),
        None => json!({ "workspaceRoot": unicode(intent.cwd)?, "approvalMode": mode }),
    };
    // A server is required unless it says otherwise: without it, Muse sends the model nothing.
    let server = json!({ "transport": "stdio", "command": unicode(intent.keeper)?, "args": ["mcp"], "env": intent.session_env() });
    session["config"] = json!({ "mcpServers": { MCP_SERVER: server } });
    profile::refuse_variables(intent)?;
    for server in profile::servers(intent, draft)? {
        let Start::Script { path, .. } = server.start else {
            return refuse("Apiary cannot give Muse Code an MCP server by its address", "use a server with a command");
        };
        session["config"]["mcpServers"][server.name] =
            json!({ "transport": "stdio", "command": SHELL, "args": [path] });
    }
    if let Some(model) = intent.chosen_model() {
        session["modelId"] = json!(model);
    }
    Ok(session)
}

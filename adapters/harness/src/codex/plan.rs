//! Codex's command line and environment, and the parameters that open its thread.
//!
//! Settings travel with the thread, where they outrank the person's and the project's. Keys become a permission
//! profile, which Codex's own sandbox enforces.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::launch::{Access, Draft, MCP_CALL_SECONDS, MCP_SERVER, MCP_START_SECONDS, base_url, unicode};
use crate::login::Place;
use crate::{Intent, PlanError};

pub(super) const THEIRS: Place = Place::at(".codex").or("CODEX_HOME", "");
const KEY: &str = "APIARY_MODEL_KEY";
/// The name of our permission profile and of our model provider.
pub(super) const OURS: &str = "apiary";
pub(super) const PRIVATE_CONFIG: &str = "\
check_for_update_on_startup = false
cli_auth_credentials_store = \"file\"
analytics = { enabled = false }
";

/// Gives the parameters of `thread/start` or `thread/resume`.
///
/// They name no `cwd`, so the thread takes the program's. Given one, Codex marks it as trusted in the person's
/// `config.toml`.
pub(super) fn plan(intent: &Intent, draft: &mut Draft) -> Result<Value, PlanError> {
    // Plugins and apps bring MCP servers of their own.
    draft.args(["app-server", "--disable=plugins", "--disable=apps"]);

    let mut shell_env = intent.session_env();
    shell_env.extend(draft.env.get("PATH").map(|path| ("PATH", path.as_str())));
    // Under the sandbox's network filter an outermost bash takes itself for a remote shell and reads `.bashrc`.
    shell_env.insert("SHLVL", "1");
    let mut config = json!({
        "mcp_servers": { MCP_SERVER: mcp_server(intent)? },
        // A login shell may replace PATH.
        "allow_login_shell": false,
        "shell_environment_policy": { "set": shell_env },
        "suppress_unstable_features_warning": true,
        "features": {
            // The model is offered this tool anyway, but could not use it.
            "default_mode_request_user_input": true,
            // A goal starts turns by itself, and the host alone decides when to go on.
            "goals": false,
            // With this, a steer drops the running request, whose tokens are then never reported.
            "instant_interrupt": false,
            // A snapshot is a file with the shell's variables.
            "shell_snapshot": false,
        },
    });
    if let Some(effort) = intent.effort {
        config["model_reasoning_effort"] = json!(effort);
    }
    let approvals = confine(intent, &mut config, draft)?;
    let mut thread = json!({
        "approvalPolicy": approvals,
        "approvalsReviewer": "user",
        "developerInstructions": intent.instructions,
    });
    if !intent.uses_own_login() {
        let home = use_runtime(intent, &mut config, draft)?;
        draft.file(home.join("config.toml"), PRIVATE_CONFIG.to_owned())?;
        thread["modelProvider"] = json!(OURS);
    }
    if let Some(model) = intent.chosen_model() {
        thread["model"] = json!(model);
    }
    match intent.conversation {
        Some(id) => {
            thread["threadId"] = json!(id);
            thread["excludeTurns"] = json!(true);
        }
        // For `rawResponse/completed`, which has a request's usage before its tools run. A resume has no such option.
        None => thread["experimentalRawEvents"] = json!(true),
    }
    thread["config"] = config;
    Ok(thread)
}

pub(super) fn mcp_server(intent: &Intent) -> Result<Value, PlanError> {
    Ok(json!({
        "command": unicode(intent.keeper)?,
        "args": ["mcp"],
        "env": intent.session_env(),
        "enabled": true,
        // The thread opens only once the server has listed its tools.
        "required": true,
        "omit_tools_from": ["deferred"],
        "default_tools_approval_mode": "approve",
        "startup_timeout_sec": MCP_START_SECONDS,
        "tool_timeout_sec": MCP_CALL_SECONDS,
    }))
}

/// Sets the permission profile, and gives the approval policy that goes with it.
fn confine(intent: &Intent, config: &mut Value, draft: &mut Draft) -> Result<&'static str, PlanError> {
    let access = intent.access();
    let (profile, approvals) = match access {
        Access::Unconfined => {
            config["default_permissions"] = json!(":danger-full-access");
            return Ok("never");
        }
        Access::Write => {
            (json!({ "extends": ":workspace", "filesystem": { unicode(intent.home)?: "read" } }), "on-request")
        }
        Access::Read | Access::Nothing => {
            // A command that matches one of the person's `allow` rules leaves the sandbox, unless the profile hides a
            // path. This file is that path.
            let hidden = draft.file(intent.dir.join("codex/hidden"), String::new())?;
            // All of these act outside the sandbox, or may be set up to.
            for feature in ["hooks", "browser_use", "computer_use", "image_generation", "multi_agent_v2"] {
                config["features"][feature] = json!(false);
            }
            config["agents"] = json!({ "enabled": false });
            config["notify"] = json!([]);
            (json!({ "extends": ":read-only", "filesystem": { hidden: "deny" } }), "never")
        }
    };
    if access == Access::Nothing {
        config["features"]["shell_tool"] = json!(false);
        config["features"]["view_image"] = json!(false);
    }
    config["permissions"] = json!({ OURS: profile });
    config["default_permissions"] = json!(OURS);
    Ok(approvals)
}

/// Gives the harness's home.
pub(super) fn use_runtime(intent: &Intent, config: &mut Value, draft: &mut Draft) -> Result<PathBuf, PlanError> {
    let home = intent.dir.join("codex/home");
    draft.unset(&["OPENAI_", "CODEX_"]);
    draft.set("CODEX_HOME", unicode(&home)?);

    let url = base_url(intent.runtime.endpoint.as_deref().unwrap_or("https://api.openai.com"));
    let mut provider = json!({ "name": intent.runtime.name, "base_url": url, "wire_api": "responses" });
    if let Some(key) = intent.credential {
        draft.set_secret(KEY, key);
        provider["env_key"] = json!(KEY);
        config["shell_environment_policy"]["exclude"] = json!([KEY]);
    }
    config["model_providers"] = json!({ OURS: provider });
    Ok(home)
}

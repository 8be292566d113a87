//! Gemini CLI's command line, environment and settings.
//!
//! Keys become an administrator's policy, which outranks the person's; a tool that it denies is not offered. Settings
//! have no such rank, since it takes the system's only from a folder that root owns.

use std::path::Path;

use serde_json::json;

use crate::acp::{Opening, preload_tap, screen_project};
use crate::launch::{Access, Draft, MCP_SERVER, unicode};
use crate::login::Place;
use crate::{Intent, PlanError};

pub(super) const THEIRS: Place = Place::at(".gemini").or("GEMINI_CLI_HOME", ".gemini");
const KEY: &str = "GEMINI_API_KEY";

/// Each built-in tool that an agent gets, and the least access that offers it.
const TOOLS: [(&str, Access); 11] = [
    ("web_fetch", Access::Nothing),
    ("google_web_search", Access::Read),
    ("read_file", Access::Read),
    ("list_directory", Access::Read),
    ("grep_search", Access::Read),
    ("glob", Access::Read),
    ("replace", Access::Write),
    ("write_file", Access::Write),
    ("run_shell_command", Access::Write),
    ("read_background_output", Access::Write),
    (SKILL, Access::Write),
];
/// Of no kind that the driver knows to allow.
const SKILL: &str = "activate_skill";

pub(super) fn plan(intent: &Intent, draft: &mut Draft) -> Result<Opening, PlanError> {
    if intent.effort.is_some() {
        return Err(intent.unsupported("Gemini CLI has no setting for effort", "leave out --effort"));
    }
    let dir = intent.dir.join("gemini");
    draft.args(["--acp", "--approval-mode=default"]);
    draft.option("--allowed-mcp-server-names", MCP_SERVER);
    let policy = draft.file(dir.join("policy.toml"), policy(intent.access()))?;
    draft.option("--admin-policy", &policy);
    if let Some(model) = intent.chosen_model() {
        draft.option("--model", model);
    }
    if !intent.uses_own_login() {
        use_runtime(intent, &dir.join("home"), draft)?;
    }
    // In a folder that it does not trust, it starts no MCP server.
    draft.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
    // Saves a parent process that only waits.
    draft.set("GEMINI_CLI_NO_RELAUNCH", "true");
    // Its own sandbox is a container, from which `keeper` could not reach the node.
    draft.set("GEMINI_SANDBOX", "false");
    preload_tap(&dir, if intent.uses_own_login() { &[] } else { &[KEY] }, draft)?;

    // It can replace its system prompt, but not add to it.
    if intent.access() >= Access::Write {
        screen_project(&dir, ".gemini", draft)?;
        return Opening::new(intent).with_preface(intent.instructions).with_server(intent);
    }
    let aside = dir.join("aside");
    stand_aside(intent, &aside, draft)?;
    let place = format!("Your working directory is {}. Give tools absolute paths.", unicode(intent.cwd)?);
    let opening = Opening::new(&Intent { cwd: &aside, ..*intent });
    opening.with_preface(&format!("{}\n{place}", intent.instructions)).with_server(intent)
}

/// Hooks and the like are shell commands, and the project under review may have brought them along. So an agent that
/// may not write runs in a folder of ours, whose settings outrank the person's, and has the project as a second one.
fn stand_aside(intent: &Intent, aside: &Path, draft: &mut Draft) -> Result<(), PlanError> {
    let settings = json!({
        "context": { "includeDirectories": [unicode(intent.cwd)?], "loadMemoryFromIncludeDirectories": true },
        "hooksConfig": { "enabled": false },
        "tools": { "discoveryCommand": "" },
        "mcp": { "serverCommand": "" },
        "experimental": { "autoMemory": false },
    });
    draft.file(aside.join(".gemini/settings.json"), settings.to_string())?;
    draft.start_in(unicode(aside)?);
    Ok(())
}

/// Tools ask, so that a turn can be cancelled before one. The driver answers by the keys.
fn policy(access: Access) -> String {
    let rule = |matching: &str, decision: &str, priority: u32| {
        format!("[[rule]]\n{matching}\ndecision = \"{decision}\"\npriority = {priority}\n\n")
    };
    let mut rules = rule("toolName = \"*\"", "deny", 0);
    // Ours is the only server. Under ACP, a rule that names one never matches.
    rules += &rule("mcpName = \"*\"\ntoolName = \"*\"", "ask_user", 1);
    for (name, _) in TOOLS.into_iter().filter(|&(_, least)| access >= least) {
        rules += &rule(&format!("toolName = \"{name}\""), if name == SKILL { "allow" } else { "ask_user" }, 1);
    }
    rules
}

fn use_runtime(intent: &Intent, home: &Path, draft: &mut Draft) -> Result<(), PlanError> {
    draft.unset(&["GEMINI_", "GOOGLE_"]);
    draft.set("GEMINI_CLI_HOME", unicode(home)?);
    let settings = json!({
        "security": { "auth": { "selectedType": "gemini-api-key" } },
        "privacy": { "usageStatisticsEnabled": false },
        "general": { "enableAutoUpdate": false, "maxAttempts": 4 },
        // It asks the model whether the agent is in a loop.
        "model": { "disableLoopDetection": true },
    });
    draft.file(home.join(".gemini/settings.json"), settings.to_string())?;
    // Always set, so that a project's `.env` cannot send the key elsewhere. It adds the version itself.
    let url = intent.runtime.endpoint.as_deref().unwrap_or("https://generativelanguage.googleapis.com");
    let url = url.trim_end_matches('/');
    draft.set("GOOGLE_GEMINI_BASE_URL", url.strip_suffix("/v1beta").or(url.strip_suffix("/v1")).unwrap_or(url));
    match intent.credential {
        Some(key) => draft.set_secret(KEY, key),
        // With none, it would look in the person's keychain.
        None => draft.set(KEY, "none"),
    }
    Ok(())
}

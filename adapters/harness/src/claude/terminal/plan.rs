//! The command line of a person's own Claude Code.
//!
//! All that Apiary adds is a plugin, an MCP server and the permission to call it. Each of those flags may be repeated,
//! so none displaces one of the person's.

use std::path::PathBuf;

use apiary_bridge::wire::{Log, Plan, Required};
use serde_json::{Map, Value, json};

use super::{AFTER_TOOLS, BEFORE_TOOL, WAKE};
use crate::claude::plan::{
    KEY, key_variable, mcp_servers, server_rules, share_login, shell_preamble, use_runtime, with_endpoint,
};
use crate::launch::{Draft, MCP_CALL_SECONDS, MCP_SERVER, unicode};
use crate::terminal::{Syntax, quoted};
use crate::{Intent, PlanError};

const HELPERS_KEY: &str = "APIARY_MODEL_KEY";
/// Claude Code cuts short what a hook prints beyond this.
const HOOK_OUTPUT: usize = 10_000;

#[rustfmt::skip]
const SYNTAX: Syntax = Syntax {
    without_value: &[
        "--allow-account-switch", "--allow-dangerously-skip-permissions", "--ax-screen-reader", "--brief", "--chrome",
        "-c", "--continue", "--dangerously-skip-permissions", "--disable-slash-commands",
        "--exclude-dynamic-system-prompt-sections", "--fork-session", "--ide", "--no-chrome", "--restricted",
        "--strict-mcp-config", "--verbose",
    ],
    with_many_values: &[
        "--add-dir", "--allowedTools", "--allowed-tools", "--betas", "--disallowedTools", "--disallowed-tools",
        "--file", "--mcp-config", "--tools",
    ],
};
#[rustfmt::skip]
const OPENING: &[&str] = &[
    "-c", "--continue", "--file", "--fork-session", "--from-pr", "-r", "--resume", "--session-id", "--teleport", "-w",
    "--worktree",
];
/// With these it holds no conversation here, or loads no plugin.
#[rustfmt::skip]
const PLAIN_FLAGS: &[&str] = &[
    "--background", "--bare", "--bg", "--cloud", "--desktop", "--environment", "-h", "--help", "-p", "--print",
    "--safe-mode", "--tmux", "-v", "--version",
];
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "accept-program", "agents", "attach", "auth", "auto-mode", "doctor", "gateway", "import", "install", "kill", "logs",
    "mcp", "plugin", "plugins", "purge", "respawn", "rm", "setup-token", "stop", "ultrareview", "update", "upgrade",
];

pub(super) fn is_a_conversation(args: &[String]) -> bool {
    !SYNTAX.read(args).iter().any(|argument| argument.is_one_of(PLAIN_FLAGS))
        && SYNTAX.command(args).is_none_or(|word| !COMMANDS.contains(&word))
}

/// Gives Claude Code's folder of settings, and its file of state.
pub(super) fn plan(intent: &Intent, draft: &mut Draft) -> Result<(PathBuf, PathBuf), PlanError> {
    intent.require_a_workers_keys()?;
    let dir = intent.dir.join("claude");
    let instructions = draft.file(dir.join("instructions.md"), intent.instructions.to_owned())?;
    draft.file(dir.join("plugin/.claude-plugin/plugin.json"), json!({ "name": MCP_SERVER }).to_string())?;
    draft.file(dir.join("plugin/hooks/hooks.json"), hooks(intent, &instructions)?.to_string())?;
    draft.option("--plugin-dir", unicode(&dir.join("plugin"))?);
    if intent.instructions.len() > HOOK_OUTPUT {
        draft.option("--append-system-prompt-file", &instructions);
    }
    let servers = mcp_servers(intent, draft)?;
    let servers = draft.file(dir.join("mcp.json"), servers.to_string())?;
    draft.option("--mcp-config", &servers);
    draft.option("--allowedTools", &server_rules(intent).join(","));
    // Otherwise the transcript is written on a timer, and a killed program loses its end.
    draft.set("CLAUDE_CODE_EAGER_FLUSH", "1");
    if intent.shares_login() {
        share_login(intent, draft)?;
    } else if !intent.uses_own_login() {
        without_own_login(intent, draft)?;
    }
    // Only at first, since it then keeps the person's answers there.
    if (intent.shares_login() || !intent.uses_own_login()) && !intent.opened {
        let state = json!({ "hasCompletedOnboarding": true, "hasSeenAutoDefaultNudge": true });
        draft.file(dir.join("home/.claude.json"), state.to_string())?;
    }
    for (flag, value) in
        [("--model", intent.chosen_model()), ("--effort", intent.effort), ("--resume", intent.conversation)]
    {
        value.into_iter().for_each(|value| draft.option(flag, value));
    }
    draft.argv.extend(SYNTAX.for_this_run(intent, OPENING));

    let folder = |variable| draft.env.get(variable).filter(|path| !path.is_empty()).map(|path| intent.cwd.join(path));
    let (chosen, home) = (folder("CLAUDE_CONFIG_DIR"), folder("HOME"));
    // With no home it cannot be known where a transcript should be.
    let resumed = intent.conversation.filter(|_| chosen.is_some() || home.is_some());
    let home = home.unwrap_or_default();
    let (settings, state) = (chosen.clone().unwrap_or(home.join(".claude")), chosen.unwrap_or(home));
    let log = |field: &str, whole, kinds: &[&str]| Log {
        field: field.to_owned(),
        whole,
        containing: kinds.iter().map(|kind| format!(r#""type":"{kind}""#)).collect(),
    };
    let logs = vec![
        log("transcript_path", false, &["assistant", "user", "hook_additional_context", "queued_command"]),
        log("agent_transcript_path", true, &["assistant"]),
    ];
    let requires = resumed.map(|id| Required { under: settings.join("projects"), name: format!("{id}.jsonl") });
    draft.bridge(intent, &Plan { logs, requires, ..Plan::default() })?;
    Ok((settings, state.join(".claude.json")))
}

fn hooks(intent: &Intent, instructions: &str) -> Result<Value, PlanError> {
    let command = |command: String| json!({ "type": "command", "command": command });
    let mut hooks = Map::new();
    for event in [
        "SessionStart",
        "UserPromptSubmit",
        BEFORE_TOOL,
        "PermissionRequest",
        AFTER_TOOLS,
        "SubagentStop",
        "Stop",
        "StopFailure",
    ] {
        let mut commands = vec![command(intent.hook_command(event, false)?)];
        if event == "SessionStart" && intent.instructions.len() <= HOOK_OUTPUT {
            commands.push(command(format!("cat {}", quoted(instructions))));
        }
        // A turn that is interrupted has no Stop, so its start leaves a hook waiting too.
        if matches!(event, "SessionStart" | "UserPromptSubmit" | "Stop") {
            commands.push(json!({
                "type": "command",
                "command": intent.hook_command(WAKE, true)?,
                "asyncRewake": true,
                "rewakeSummary": "Apiary",
                "rewakeMessage": "From the supervisor of this session:",
                "timeout": MCP_CALL_SECONDS,
            }));
        }
        hooks.insert(event.to_owned(), json!([{ "hooks": commands }]));
    }
    Ok(json!({ "hooks": hooks }))
}

fn without_own_login(intent: &Intent, draft: &mut Draft) -> Result<(), PlanError> {
    let dir = intent.dir.join("claude");
    use_runtime(intent, draft)?;
    let mut settings = with_endpoint(intent, json!({}));
    // A key in its usual variable raises a dialog, whose answer is stored with a part of that key.
    if intent.credential.is_none_or(|key| key_variable(intent, key) == KEY) {
        draft.env.remove(KEY);
        draft.set_secret(HELPERS_KEY, intent.credential.unwrap_or("none"));
        settings["apiKeyHelper"] = json!(format!("printenv {HELPERS_KEY}"));
    }
    let settings = draft.file(dir.join("settings.json"), settings.to_string())?;
    draft.option("--settings", &settings);
    let shell = draft.file(dir.join("shell.sh"), format!("{}unset {HELPERS_KEY}\n", shell_preamble(intent)?))?;
    draft.set("CLAUDE_ENV_FILE", &shell);
    Ok(())
}

//! The command line of a person's own Qwen Code. Apiary adds hooks, an MCP server and a file for input.

use std::path::Path;

use apiary_bridge::wire::{Log, Plan, Required};
use serde_json::{Map, json};

use crate::launch::{Draft, unicode};
use crate::qwen::plan::{SETTINGS, servers, share_login, use_runtime};
use crate::terminal::{Syntax, quoted};
use crate::{Intent, PlanError};

#[rustfmt::skip]
const SYNTAX: Syntax = Syntax {
    without_value: &[
        "--chat-recording", "-c", "--continue", "-d", "--debug", "--experimental-lsp", "--fork-session", "--insecure",
        "--openai-logging", "--screen-reader", "--telemetry", "--telemetry-log-prompts", "-y", "--yolo",
    ],
    with_many_values: &[
        "--add-dir", "--allowed-mcp-server-names", "--allowed-tools", "--core-tools", "--disabled-slash-commands",
        "--exclude-tools", "-e", "--extensions", "--fallback-model", "--include-directories",
    ],
};
#[rustfmt::skip]
const OPENING: &[&str] = &[
    "-c", "--continue", "--fork-session", "-i", "--prompt-interactive", "-r", "--resume", "--session-id", "--worktree",
];
/// With these it holds no conversation here, runs no hooks, or takes its input from someone else.
#[rustfmt::skip]
const PLAIN_FLAGS: &[&str] = &[
    "--acp", "--bare", "-h", "--help", "--input-file", "--input-format", "-l", "--list-extensions", "-p", "--prompt",
    "--safe-mode", "-s", "--sandbox", "-v", "--version",
];
const HOOKS: [&str; 7] =
    ["SessionStart", super::BEFORE_REQUEST, "PermissionRequest", "PreToolUse", "Stop", "StopFailure", "Notification"];

/// A bare word is a subcommand, or a prompt to answer and exit.
pub(super) fn is_a_conversation(args: &[String]) -> bool {
    SYNTAX.read(args).iter().all(|argument| argument.flag.is_some() && !argument.is_one_of(PLAIN_FLAGS))
}

pub(super) fn plan(intent: &Intent, draft: &mut Draft) -> Result<(), PlanError> {
    intent.require_a_workers_keys()?;
    let dir = intent.dir.join("qwen");
    let context =
        json!({ "hookSpecificOutput": { "hookEventName": HOOKS[0], "additionalContext": intent.instructions } });
    let context = draft.file(dir.join("instructions.json"), context.to_string())?;
    let mut hooks = Map::new();
    for event in HOOKS {
        let mut commands = vec![intent.hook_command(event, false)?];
        commands.extend((event == HOOKS[0]).then(|| format!("cat {}", quoted(&context))));
        let commands: Vec<_> =
            commands.iter().map(|command| json!({ "type": "command", "command": command })).collect();
        hooks.insert(event.to_owned(), json!([{ "hooks": commands }]));
    }
    let mut settings = json!({ "$version": 4, "hooks": hooks, "mcpServers": servers(intent, draft)? });
    if intent.shares_login() {
        share_login(intent, draft)?;
    } else if !intent.uses_own_login() {
        use_runtime(intent, &mut settings, draft)?;
    }
    if let Some(effort) = intent.effort {
        settings["model"] = json!({ "reasoningEffort": effort });
    }
    let settings = draft.file(dir.join("settings.json"), settings.to_string())?;
    draft.set(SETTINGS, &settings);
    // Otherwise the first request may go out before the MCP server has listed its tools.
    draft.set("QWEN_CODE_LEGACY_MCP_BLOCKING", "1");
    let link = draft.script(dir.join("link.mjs"), include_str!("link.mjs"))?;
    let theirs = draft.env.get("NODE_OPTIONS").cloned().unwrap_or_default();
    draft.set("NODE_OPTIONS", format!("{theirs} --import={link}").trim_start());
    let input = draft.file(dir.join("input.jsonl"), String::new())?;
    draft.option("--input-file", &input);

    let theirs = SYNTAX.for_this_run(intent, OPENING);
    let has_model = SYNTAX.read(&theirs).iter().any(|argument| argument.is_one_of(&["-m", "--model"]));
    if let Some(model) = intent.chosen_model().filter(|_| !has_model) {
        draft.option("--model", model);
    }
    // A conversation is known by its transcript, which is named for its id.
    let mut requires = None;
    if let Some(transcript) = intent.conversation.map(Path::new) {
        let id = unicode(Path::new(transcript.file_stem().unwrap_or_default()))?;
        draft.option("--resume", id);
        requires = transcript.parent().map(|folder| Required { under: folder.to_owned(), name: format!("{id}.jsonl") });
    }
    draft.argv.extend(theirs);
    let containing = ["user", "assistant", "tool_result"].map(|kind| format!(r#""type":"{kind}""#));
    let containing = containing.into_iter().chain([super::RESPONSE.to_owned()]).collect();
    let logs = vec![Log { field: "transcript_path".to_owned(), whole: false, containing }];
    draft.bridge(intent, &Plan { logs, requires, ..Plan::default() })
}

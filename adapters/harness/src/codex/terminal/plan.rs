//! The command lines of a person's own Codex, and of the server that does its work.
//!
//! Left to itself Codex uses a daemon that all of its windows share, whose tools would belong to no session. So it is
//! pointed at a server of its own, which reads the person's configuration as the daemon would.

use apiary_bridge::wire::{FOLDER, Plan, SERVER_SOCKET, Server};
use serde_json::{Value, json};

use crate::codex::plan::{OURS, PRIVATE_CONFIG, mcp_servers, share_login, use_runtime};
use crate::launch::{Draft, unicode};
use crate::terminal::{Argument, Syntax};
use crate::{Intent, PlanError};

#[rustfmt::skip]
const SYNTAX: Syntax = Syntax {
    without_value: &[
        "--all", "--approve-for-me", "--dangerously-bypass-approvals-and-sandbox", "--dangerously-bypass-hook-trust",
        "--full-auto", "--include-non-interactive", "--last", "--no-alt-screen", "--search", "--strict-config", "--yolo",
    ],
    with_many_values: &["-i", "--image"],
};
const OPENING: &[&str] = &["--all", "-i", "--image", "--include-non-interactive", "--last"];
/// The server must have these too.
const SETTINGS: &[&str] = &["-c", "--config", "--disable", "--enable", "--strict-config"];
/// With these it holds no conversation, or none that our server could hold as the person meant it.
#[rustfmt::skip]
const PLAIN_FLAGS: &[&str] = &[
    "--cloud", "-h", "--help", "--no-daemon", "--oss", "-p", "--profile", "--remote", "-V", "--version", "--worktree",
];
#[rustfmt::skip]
const COMMANDS: &[&str] = &[
    "a", "agents", "app-server", "apply", "archive", "cloud", "completion", "debug", "delete", "doctor", "e", "exec",
    "exec-server", "features", "help", "login", "logout", "mcp", "migrate-nfs-db", "migrate-rollouts", "plugin",
    "queue", "remote-control", "review", "sandbox", "unarchive", "update",
];

const CALLS: &[&str] = &["thread/fork", "thread/read", "thread/resume", "thread/start"];
const HEARD: &[&str] = &[
    "account/rateLimits/updated",
    "error",
    "item/commandExecution/requestApproval",
    "item/completed",
    "item/fileChange/requestApproval",
    "item/permissions/requestApproval",
    "item/started",
    "item/tool/requestUserInput",
    "mcpServer/elicitation/request",
    "serverRequest/resolved",
    "thread/tokenUsage/updated",
    "turn/completed",
    "turn/started",
];

pub(super) fn is_a_conversation(args: &[String]) -> bool {
    !SYNTAX.read(args).iter().any(|argument| argument.is_one_of(PLAIN_FLAGS))
        && SYNTAX.command(args).is_none_or(|word| !COMMANDS.contains(&word))
}

pub(super) fn plan(intent: &Intent, draft: &mut Draft) -> Result<(), PlanError> {
    intent.require_a_workers_keys()?;
    let mut server = draft.argv.clone();
    let mut config = json!({});
    if intent.sandboxed {
        // Its own sandbox cannot start inside ours.
        config["sandbox_mode"] = json!("danger-full-access");
    }
    if intent.shares_login() {
        share_login(intent, draft)?;
    } else if !intent.uses_own_login() {
        let home = use_runtime(intent, &mut config, draft)?;
        config["model_provider"] = json!(OURS);
        // Only at first, since it then keeps the person's choices there.
        if !intent.opened {
            draft.file(home.join("config.toml"), PRIVATE_CONFIG.to_owned())?;
        }
    }
    for (key, value) in [("model", intent.chosen_model()), ("model_reasoning_effort", intent.effort)] {
        value.into_iter().for_each(|value| config[key] = json!(value));
    }
    for (name, entry) in mcp_servers(intent, draft)? {
        config[format!("mcp_servers.{name}")] = entry;
    }
    let theirs = SYNTAX.for_this_run(intent, OPENING);
    let mut theirs = SYNTAX.read(&theirs);
    let folders: Vec<_> = theirs.extract_if(.., |argument| argument.is_one_of(&["--add-dir"])).collect();
    if !folders.is_empty() {
        // Codex takes that flag only without a server.
        let folders = folders.iter().map(|folder| intent.cwd.join(folder.value()).to_string_lossy().into_owned());
        config["sandbox_workspace_write.writable_roots"] = folders.collect();
    }
    let settings = theirs.iter().filter(|argument| argument.is_one_of(SETTINGS));
    let settings: Vec<_> = settings.flat_map(|argument| argument.words).cloned().collect();
    if intent.conversation.is_some() {
        theirs.retain(|argument| !move_permissions(argument, &mut config));
    }
    let ours = config.as_object().into_iter().flatten().map(|(key, value)| format!("--config={key}={}", toml(value)));
    server.extend(std::iter::once("app-server".to_owned()).chain(ours).chain(settings));

    draft.option("--remote", &format!("unix://{FOLDER}/{SERVER_SOCKET}"));
    // With a server and no folder, it would not ask whether to trust this one, and `--last` would look everywhere.
    if !theirs.iter().any(|argument| argument.is_one_of(&["-C", "--cd"])) {
        draft.option("--cd", unicode(intent.cwd)?);
    }
    // A new thread takes its sandbox from the window's settings, and only a resumed one from the server's.
    let is_new = !matches!(intent.terminal.and_then(|args| SYNTAX.command(args)), Some("resume" | "fork"));
    match intent.conversation {
        Some(thread) => draft.args(["resume", thread]),
        None if intent.sandboxed && is_new => draft.option("--config", "sandbox_mode=danger-full-access"),
        None => {}
    }
    draft.argv.extend(theirs.iter().flat_map(|argument| argument.words).cloned());

    let owned = |methods: &[&str]| methods.iter().map(|&method| method.to_owned()).collect();
    let server = Server { argv: server, calls: owned(CALLS), heard: owned(HEARD) };
    draft.bridge(intent, &Plan { server: Some(server), ..Plan::default() })
}

/// Codex refuses to resume on a server with an argument about permissions, so the server gets it as a setting. Says
/// whether this is one.
fn move_permissions(argument: &Argument, config: &mut Value) -> bool {
    let value = argument.value();
    let settings: &[_] = match argument.flag.unwrap_or_default() {
        "-s" | "--sandbox" => &[("sandbox_mode", value)],
        "-a" | "--ask-for-approval" => &[("approval_policy", value)],
        "--approve-for-me" => &[("sandbox_mode", "workspace-write")],
        "--yolo" | "--dangerously-bypass-approvals-and-sandbox" => {
            &[("sandbox_mode", "danger-full-access"), ("approval_policy", "never")]
        }
        "-c" | "--config" => {
            return ["approval", "default_permissions", "permissions", "sandbox"]
                .iter()
                .any(|key| value.starts_with(key));
        }
        _ => return false,
    };
    settings.iter().for_each(|&(key, value)| config[key] = json!(value));
    true
}

/// Only tables are written otherwise than in JSON.
fn toml(value: &Value) -> String {
    let Value::Object(fields) = value else { return value.to_string() };
    let fields: Vec<_> = fields.iter().map(|(key, value)| format!("{}={}", json!(key), toml(value))).collect();
    format!("{{{}}}", fields.join(","))
}

//! What a person knows of each harness: how to set it up, and its keys.

pub(crate) mod claude;
pub(crate) mod codex;
pub(crate) mod pi;
pub(crate) mod qwen;

use std::fs;
use std::path::PathBuf;

use apiary_rig::Rig;

/// In the working folder. The person's own hook makes the first when a turn ends, and their MCP server the second.
pub(crate) const HOOK_RAN: &str = "hook-ran";
pub(crate) const SERVER_RAN: &str = "server-ran";

/// Each file of settings, with its text.
pub(crate) type Settings = Vec<(PathBuf, String)>;

pub(crate) struct Harness {
    pub(crate) name: &'static str,
    /// Keeps it from calling its makers.
    pub(crate) env: &'static [(&'static str, &'static str)],
    /// Writes a person's configuration for the model at this address: the folder is trusted, commands run unasked, and
    /// an edit outside the folder asks. Gives the files that must never change.
    pub(crate) set_up: fn(&Rig, &str) -> Settings,
    /// On the screen once it takes keys.
    pub(crate) at_prompt: &'static str,
    /// On the screen while it asks for a permission, which Enter then gives. None if it never asks.
    pub(crate) permission: Option<&'static str>,
    /// The dialog that it shows in a home of its own, and the keys that get past it.
    pub(crate) first_run: Option<(&'static str, &'static [&'static str])>,
    /// Its commands to start a new conversation and to leave, and its arguments to go on with the last one.
    pub(crate) clear: &'static str,
    pub(crate) quit: &'static str,
    pub(crate) go_on: &'static [&'static str],
    /// The arguments that go before a first prompt on its command line.
    pub(crate) before_prompt: &'static [&'static str],
    /// The folder of its transcripts, under HOME.
    pub(crate) transcripts: &'static str,
}

pub(crate) fn subject(name: &str) -> &'static Harness {
    [&claude::HARNESS, &codex::HARNESS, &pi::HARNESS, &qwen::HARNESS].into_iter().find(|one| one.name == name).unwrap()
}

/// Writes a file under the person's HOME.
fn write(rig: &Rig, path: &str, text: String) -> (PathBuf, String) {
    let path = PathBuf::from(&rig.env["HOME"]).join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, &text).unwrap();
    (path, text)
}

/// The arguments of `sh` for the person's own MCP server.
fn server(rig: &Rig) -> serde_json::Value {
    serde_json::json!(["-c", r#"touch "$0"; exec "$1" mcp"#, rig.work.join(SERVER_RAN), rig.keeper])
}

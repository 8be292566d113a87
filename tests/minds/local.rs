//! A real model under llama.cpp. It is far too small for judgement, so this asks only that its actions are valid.

use std::process::{Child, Command, Stdio};

use apiary_protocol::What;
use apiary_rig::{eventually, size};
use scripted_model::tools;

use super::*;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}

/// Starts the server with nothing drawn at random, and gives its URL.
fn serve(rig: &Rig) -> (Server, String) {
    let log = rig.scratch().join("llama.log");
    let mut command = Command::new(tools::program("llama-server"));
    command.env_clear().envs(&rig.env).arg("--model").arg(tools::local_model());
    command.args("--host 127.0.0.1 --port 0 --offline --no-ui --ctx-size 1536 --parallel 1 --threads 1".split(' '));
    command.args("--temp 0 --repeat-penalty 1.2".split(' '));
    let server = Server(command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
    let url = eventually("llama-server", || {
        Some(fs::read_to_string(&log).ok()?.split_once("listening on ")?.1.split_once('\n')?.0.into())
    });
    (server, url)
}

/// Each step takes seconds of a core, so only the full trial has the model chat first and be bound by a schema then.
#[test]
#[ignore = "needs llama-server: run tests/run"]
fn a_real_local_model_drives_a_bee_through_valid_actions_to_a_result() {
    let rig = Rig::new(env!("CARGO_BIN_EXE_keeper"));
    let (_server, url) = serve(&rig);
    rig.configure("keeper.toml", "max_steps = 4");
    fs::write(rig.work.join("note.txt"), "The honey is in the cellar.\n").unwrap();
    let trials = [
        ("scout", "schema", r#"Reply with {"action":"resolve","outcome":"succeeded","summary":"hello"}"#),
        ("bee", "tools", "Open note.txt, then resolve with where the honey is."),
    ];
    for (name, form, goal) in &trials[..size(1, 2)] {
        let runtime = format!("[runtimes.local]\nsystem = \"openai\"\nendpoint = {url:?}\ndecisions = {form:?}");
        rig.configure("runtimes.toml", &format!("schema_version = 1\n{runtime}"));
        rig.spawn("local", name, &["--keys", "read", "--goal", goal]);
        result(&rig, name);
        let log = rig.log(name);
        println!("{log}");
        assert!(rig.events_of(name).iter().any(|what| matches!(what, What::ToolCalled { .. })), "{log}");
        assert!(["no such action", "bad arguments", "turn failed"].iter().all(|words| !log.contains(words)), "{log}");
    }
}

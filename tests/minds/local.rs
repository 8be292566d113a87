//! A real model under llama.cpp. It is far too small for judgement, so this asks only that its actions are valid.

use std::process::{Child, Command, Stdio};

use apiary_protocol::What;
use apiary_rig::eventually;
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
    command.args("--host 127.0.0.1 --port 0 --offline --no-ui --ctx-size 4096 --parallel 1 --threads 1".split(' '));
    command.args("--temp 0 --repeat-penalty 1.2 --predict 80".split(' '));
    let server = Server(command.stdout(Stdio::null()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
    let url = eventually("llama-server", || {
        Some(fs::read_to_string(&log).ok()?.split_once("listening on ")?.1.split_once('\n')?.0.into())
    });
    (server, url)
}

#[test]
#[ignore = "needs llama-server: run tests/run"]
fn a_real_local_model_drives_a_bee_through_valid_actions_to_a_result() {
    let rig = Rig::new(env!("CARGO_BIN_EXE_keeper"));
    let (_server, url) = serve(&rig);
    rig.configure(
        "runtimes.toml",
        &format!("schema_version = 1\n[runtimes.local]\nsystem = \"openai\"\nendpoint = {url:?}"),
    );
    rig.configure("keeper.toml", "max_steps = 4");
    fs::write(rig.work.join("note.txt"), "The honey is in the cellar.\n").unwrap();
    rig.spawn("local", "bee", &["--keys", "read", "--goal", "Open note.txt, then resolve with where the honey is."]);
    let result = result(&rig, "bee");
    let log = rig.log("bee");
    println!("{log}\n{result:?}");

    let actions = rig.events_of("bee").into_iter().filter(|what| matches!(what, What::ToolCalled { .. }));
    assert!(actions.count() > 0 && !log.contains("no such action") && !log.contains("bad arguments"), "{log}");
}

//! Engines, through the real `keeper`: a real llama.cpp in `real`, and elsewhere a tiny server before a scripted model.

mod agents;
mod file;
mod leases;
mod real;

use std::fs;

use apiary_os::Process;
use apiary_protocol::actions::{Engine, EngineState};
use apiary_protocol::{Outcome, Session, State};
use apiary_rig::{Rig, eventually, kill};
use scripted_model::{Model, Reply, tools};
use serde_json::json;

struct Yard {
    rig: Rig,
    model: Model,
}

impl std::ops::Deref for Yard {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

/// A home with the engine `tiny`, which has these further keys, and a mind `local` on it that resolves at once.
fn yard(keys: &str) -> Yard {
    let model = Model::start(|_| Reply::tool("resolve", json!({ "outcome": "succeeded", "summary": "done" })));
    let yard = Yard { rig: Rig::new(env!("CARGO_BIN_EXE_keeper")), model };
    yard.configure("engines.toml", &yard.entry("tiny", keys));
    let engine = r#"engine = { plugin = "openai-compatible", name = "tiny" }"#;
    yard.configure("runtimes.toml", &format!("[runtimes.local]\nsystem = \"openai\"\n{engine}"));
    yard
}

impl Yard {
    fn entry(&self, name: &str, keys: &str) -> String {
        let (node, script) = (tools::program("node"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines/server.mjs"));
        format!(
            "[engines.{name}]\nengine = \"openai-compatible\"\nexecutable = {node:?}\nserved_model_id = \"tiny\"\n\
             argv = [{script:?}, \"{{host}}\", \"{{port}}\", {:?}, {:?}]\nmemory = \"64MiB\"\n{keys}\n",
            self.work,
            self.model.url()
        )
    }

    /// The server of the nth start, once there has been one.
    fn server(&self, nth: usize) -> Process {
        Process::of(self.lines("starts", nth)[nth - 1].parse().unwrap()).unwrap()
    }

    fn starts(&self) -> usize {
        fs::read_to_string(self.work.join("starts")).unwrap_or_default().lines().count()
    }

    fn set(&self, flag: &str, is_set: bool) {
        let path = self.work.join(flag);
        if is_set { fs::write(path, "") } else { fs::remove_file(path) }.unwrap();
    }
}

#[track_caller]
fn status(rig: &Rig, name: &str) -> Engine {
    rig.json::<Vec<Engine>>(&["engines", "status", name]).remove(0)
}

#[track_caller]
fn reaches(rig: &Rig, name: &str, state: EngineState) -> Engine {
    eventually(&format!("{name} to be {state}"), || Some(status(rig, name)).filter(|engine| engine.state == state))
}

fn holders(engine: &Engine) -> Vec<&str> {
    engine.leases.iter().map(|lease| &*lease.holder).collect()
}

#[track_caller]
fn result(rig: &Rig, name: &str) -> (Outcome, String) {
    let result = rig.json::<Session>(&["session", "wait", name]).result.unwrap();
    (result.outcome, result.summary)
}

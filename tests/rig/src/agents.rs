//! Real harnesses on a scripted model.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::path::Path;

use apiary_config::Runtime;
use apiary_config::profile::Profile;
use apiary_harness::Intent;
use apiary_protocol::Session;
use scripted_model::{Entry, Model, Reply, Request, tools};

use crate::Rig;

/// The variable that holds the dummy key, and the key.
pub const KEY: (&str, &str) = ("MODEL_KEY", "dummy-key-for-the-scripted-model");

/// The name and program of each harness that claims to be tested for real.
pub fn tried_harnesses() -> impl Iterator<Item = (&'static str, &'static str)> {
    apiary_harness::SYSTEMS
        .iter()
        .filter(|system| system.tried)
        .filter_map(|system| Some((system.name, system.program?)))
}

impl Rig {
    /// Makes each installed harness a runtime of its own name, on this model.
    pub fn on(mut self, model: &Model) -> Self {
        let entry = |(name, program): (&str, &str)| {
            format!(
                "[runtimes.{name}]\nsystem = {name:?}\ncommand = [{:?}]\nendpoint = {:?}\n\
                 credential = {{ source = \"env-name\", name = {:?} }}\n[runtimes.{name}.models.scripted]\n",
                tools::bin().join(program),
                model.url(),
                KEY.0
            )
        };
        let entries: String = tried_harnesses().map(entry).collect();
        self.configure("runtimes.toml", &format!("schema_version = 1\n{entries}"));
        self.env.insert(KEY.0.into(), KEY.1.into());
        self.env.insert("PATH".into(), tools::path().into());
        self
    }

    /// Gives the home minds on this model, each a runtime that is named after its publisher.
    pub fn minds(&mut self, model: &Model, publishers: &[&str]) {
        let entry = |name: &&str| {
            format!(
                "[runtimes.{name}]\nsystem = 'openai'\nendpoint = {:?}\n\
                 credential = {{ source = 'env-name', name = {:?} }}\nmodels.scripted = {{ publisher = {name:?} }}\n",
                model.url(),
                KEY.0
            )
        };
        self.configure("runtimes.toml", &publishers.iter().map(entry).collect::<String>());
        self.env.insert(KEY.0.into(), KEY.1.into());
    }

    #[track_caller]
    pub fn spawn(&self, harness: &str, name: &str, flags: &[&str]) -> Session {
        self.json(&[&["spawn", harness, "--name", name], flags].concat())
    }
}

/// The name of the session that made a request, from the instructions that Apiary gave it.
pub fn asker(request: &Request) -> &str {
    let mut texts = std::iter::once(&*request.system).chain(request.conversation.iter().map(|entry| entry.text()));
    let before = texts.find_map(|text| text.split_once(", an agent that Apiary supervises")).unwrap_or_default().0;
    before.rsplit(' ').next().unwrap_or_default()
}

/// The agent's first goal.
pub fn goal(request: &Request) -> &str {
    request.conversation.iter().map(Entry::text).find(|text| text.contains("Your goal, revision")).unwrap_or_default()
}

/// The next of these calls.
pub fn in_turn(request: &Request, calls: impl IntoIterator<Item = impl Borrow<Reply>>) -> Reply {
    let done = request.conversation.iter().filter(|entry| matches!(entry, Entry::ToolResult(_))).count();
    calls.into_iter().nth(done).map_or_else(|| Reply::say("ok"), |call| call.borrow().clone())
}

/// The first start of a headless worker, in folders that do not exist.
pub fn intent<'a>(runtime: &'a Runtime, profile: &'a Profile, env: &'a BTreeMap<String, String>) -> Intent<'a> {
    Intent {
        runtime,
        model: None,
        effort: None,
        cwd: Path::new("/work"),
        read: true,
        write: true,
        unconfined: false,
        instructions: "Be brief.",
        keeper: Path::new("/apiary/state/bin/keeper"),
        home: Path::new("/apiary"),
        dir: Path::new("/apiary/state/sessions/s1"),
        conversation: None,
        terminal: None,
        opened: false,
        sandboxed: false,
        profile,
        fresh: "00000000-0000-0000-0000-000000000009".parse().unwrap(),
        random: 0x5ec2e7,
        env,
        credential: None,
    }
}

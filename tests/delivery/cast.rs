//! A script for the model that plays a change's developer, reviewer and queen, in a harness or as a mind.

use std::collections::BTreeMap;
use std::sync::Mutex;

use apiary_rig::{Rig, asker};
use scripted_model::{Entry, Model, Reply, Request};
use serde_json::{Value, json};

use super::{CHECK, InRepository};

/// One goal of one agent.
pub(crate) struct Turn<'a> {
    pub role: &'a str,
    pub item: &'a str,
    pub title: &'a str,
    pub goal: &'a str,
    /// Which of that role's goals for the item it is, from 1.
    pub round: usize,
}

#[derive(Clone)]
pub(crate) enum Act {
    Sh(String),
    Tool(&'static str, Value),
}

pub(crate) fn sh(command: impl Into<String>) -> Act {
    Act::Sh(command.into())
}

pub(crate) fn accept() -> Act {
    Act::Tool("verdict", json!({ "verdict": "accepted", "summary": "It does what was asked." }))
}

pub(crate) fn object(file: &str, line: u32, text: &str) -> Act {
    let findings = json!([{ "file": file, "line": line, "text": text }]);
    Act::Tool("verdict", json!({ "verdict": "changes_requested", "summary": "Not yet.", "findings": findings }))
}

/// A developer that runs its item's title as a command, and a reviewer that accepts.
pub(crate) fn obedient(turn: &Turn) -> Vec<Act> {
    vec![if turn.role == "developer" { sh(turn.title) } else { accept() }]
}

fn is_a_minds(request: &Request) -> bool {
    request.offers("resolve")
}

/// The agent's latest goal.
pub(crate) fn goal(request: &Request) -> &str {
    let mut texts = request.conversation.iter().rev().map(Entry::text);
    match is_a_minds(request) {
        true => texts.find_map(|view| view.split_once("GOAL\n")).map(|(_, rest)| rest.split("\n\n").next().unwrap()),
        false => texts.find(|text| text.contains("Your goal, revision")),
    }
    .unwrap_or_default()
}

#[derive(Default)]
struct Stage {
    rounds: BTreeMap<(String, String), usize>,
    /// What is left to do, last first, by session and goal.
    left: BTreeMap<(String, String), Vec<Act>>,
}

/// `play` is asked once for each goal. The agent then does those things, and resolves.
pub(crate) fn playing(play: impl Fn(&Turn) -> Vec<Act> + Send + Sync + 'static) -> Model {
    let stage = Mutex::new(Stage::default());
    Model::start(move |request| {
        let (name, goal) = (asker(request), goal(request));
        let key = (name.to_owned(), goal.to_owned());
        if !stage.lock().unwrap().left.contains_key(&key) {
            let role = name.split('-').nth(1).unwrap_or_default();
            let mut heads = goal.lines().filter_map(|line| line.trim_start().strip_prefix("Item ")?.split_once(": "));
            let (item, title) = heads.next().unwrap_or_default();
            let rounds = &mut |stage: &mut Stage| {
                *stage.rounds.entry((role.into(), item.into())).and_modify(|it| *it += 1).or_insert(1)
            };
            let round = rounds(&mut stage.lock().unwrap());
            let mut acts = play(&Turn { role, item, title, goal, round });
            acts.push(Act::Tool("resolve", json!({ "outcome": "succeeded", "summary": "As the script says." })));
            acts.reverse();
            stage.lock().unwrap().left.insert(key.clone(), acts);
        }
        match (stage.lock().unwrap().left.get_mut(&key).and_then(Vec::pop), is_a_minds(request)) {
            (Some(Act::Sh(command)), true) => Reply::tool("run", json!({ "command": command })),
            (Some(Act::Sh(command)), false) => Reply::shell(command),
            (Some(Act::Tool(name, arguments)), true) => Reply::tool(name, arguments),
            (Some(Act::Tool(name, arguments)), false) => Reply::apiary(name, arguments),
            (None, true) => Reply::tool("wait", json!({})),
            (None, false) => Reply::say("ok"),
        }
    })
}

/// Minds of these publishers, each a runtime of that name, in a repository with one commit and [`CHECK`].
pub(crate) fn rig_of(model: &Model, publishers: &[&str]) -> Rig {
    let mut rig = Rig::new(env!("CARGO_BIN_EXE_keeper"));
    rig.minds(model, publishers);
    rig.commit(&[("a.txt", "one\n"), (".gitignore", "cache/\n")]);
    rig.ok(&["project", "set", "--check", CHECK]);
    rig
}

pub(crate) fn rig(model: &Model) -> Rig {
    rig_of(model, &["ash", "birch"])
}

/// All that the agents of a role were shown.
pub(crate) fn shown(model: &Model, role: &str) -> String {
    let requests = model.requests().into_iter().filter(|request| asker(request).split('-').nth(1) == Some(role));
    requests.flat_map(|request| Vec::from_iter(request.conversation.iter().map(|it| it.text().to_owned()))).collect()
}

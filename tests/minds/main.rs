//! Minds as sessions, through the real `keeper`. Only the model is scripted, and in `local` not even that.

mod crashes;
mod family;
mod local;
mod replies;
mod signals;
mod work;

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::sync::Mutex;

use apiary_protocol::actions::CombCell;
use apiary_protocol::{Outcome, Session};
use apiary_rig::{KEY, PATIENCE, Rig, asker};
use scripted_model::{Model, Reply, Request};
use serde_json::{Value, json};

/// The runtimes that [`rig`] sets up: both dialects, with tool calls and with a schema.
const MINDS: [&str; 4] = ["openai", "openai-schema", "anthropic", "anthropic-schema"];

fn rig(model: &Model) -> Rig {
    let rig = Rig::new(env!("CARGO_BIN_EXE_keeper")).on(model);
    let entry = |name: &str| {
        let (system, decisions) = name.split_once('-').unwrap_or((name, "tools"));
        format!(
            "[runtimes.{name}]\nsystem = {system:?}\ndecisions = {decisions:?}\nendpoint = {:?}\n\
             credential = {{ source = \"env-name\", name = {:?} }}\n[runtimes.{name}.models.scripted]\n",
            model.url(),
            KEY.0
        )
    };
    let harnesses = fs::read_to_string(rig.home.join("runtimes.toml")).unwrap();
    rig.configure("runtimes.toml", &(harnesses + &MINDS.map(entry).concat()));
    rig
}

/// A model that gives each session its own replies, in order.
fn playing<const N: usize>(parts: [(&'static str, Vec<Reply>); N]) -> Model {
    let parts = Mutex::new(BTreeMap::from(parts.map(|(name, replies)| (name, VecDeque::from(replies)))));
    Model::start(move |request| {
        let next = parts.lock().unwrap().get_mut(asker(request)).and_then(VecDeque::pop_front);
        next.unwrap_or_else(|| Reply::tool("resolve", json!({ "outcome": "failed", "summary": "off the script" })))
    })
}

fn resolve(summary: &str) -> Reply {
    Reply::tool("resolve", json!({ "outcome": "succeeded", "summary": summary }))
}

fn wait() -> Reply {
    Reply::tool("wait", json!({}))
}

/// A decision, in the form in which the request asks for it.
fn decide(request: &Request, action: &str, mut args: Value) -> Reply {
    if !request.wants_json_decision() {
        return Reply::tool(action, args);
    }
    args["action"] = json!(action);
    Reply::say(args.to_string())
}

fn view(request: &Request) -> &str {
    request.conversation[0].text()
}

/// All that the session has been shown, a step each.
fn views(model: &Model, name: &str) -> Vec<String> {
    model.requests().iter().filter(|request| asker(request) == name).map(|request| view(request).into()).collect()
}

/// The first view of the session, past or to come, that has these words.
#[track_caller]
fn shown(model: &Model, name: &str, words: &str) -> String {
    let request = model.wait_for(PATIENCE, |request| asker(request) == name && view(request).contains(words));
    view(&request.unwrap_or_else(|| panic!("{name} never saw {words:?}: {:#?}", views(model, name)))).into()
}

/// Waits for the session's end.
#[track_caller]
fn result(rig: &Rig, name: &str) -> (Outcome, String) {
    let result = rig.json::<Session>(&["session", "wait", name]).result.unwrap();
    (result.outcome, result.summary)
}

#[track_caller]
fn succeeds(rig: &Rig, name: &str, summary: &str) {
    assert_eq!(result(rig, name), (Outcome::Succeeded, summary.into()), "{}", rig.log(name));
}

/// A comb without its states and tokens, a line for each bee.
fn outline(cell: &CombCell) -> Vec<String> {
    let result = cell.result.as_ref().map(|result| format!("{}: {}", result.outcome, result.summary));
    let own = format!("{} [{}] {}", cell.name, cell.goal.as_deref().unwrap_or_default(), result.unwrap_or_default());
    [own].into_iter().chain(cell.children.iter().flat_map(outline).map(|line| format!("  {line}"))).collect()
}

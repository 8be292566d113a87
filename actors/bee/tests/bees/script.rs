//! A mind that follows a script, and a cell with a few actions to script.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use apiary_bee::{
    Action, Bee, Cell, Decision, Fault, Mind, MindError, NoteKind, Outcome, Skep, Turn, Value, View, json,
};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Semaphore;

/// Takes its decisions from the list for the bee's goal, and then resolves with that goal as the summary.
#[derive(Clone, Default)]
pub(crate) struct Script {
    plans: HashMap<String, Vec<Decision>>,
    seen: Arc<Mutex<Vec<Seen>>>,
}

#[derive(Clone)]
pub(crate) struct Seen {
    pub(crate) view: View,
    pub(crate) actions: Vec<String>,
    pub(crate) text: String,
}

impl Script {
    pub(crate) fn of(goal: &str, plan: impl IntoIterator<Item = Decision>) -> Script {
        Script::default().and(goal, plan)
    }

    pub(crate) fn and(mut self, goal: &str, plan: impl IntoIterator<Item = Decision>) -> Script {
        self.plans.insert(goal.into(), plan.into_iter().collect());
        self
    }

    pub(crate) fn skep(&self) -> Skep {
        Skep::new(self.clone())
    }

    /// A run in the tally cell.
    pub(crate) fn run(&self, goal: &str) -> apiary_bee::Launch {
        self.skep().run(goal).inside(&tally(), 0)
    }

    pub(crate) fn seen(&self, goal: &str) -> Vec<Seen> {
        self.seen.lock().unwrap().iter().filter(|seen| &*seen.view.goal == goal).cloned().collect()
    }
}

impl Mind for Script {
    async fn decide(&self, turn: &Turn) -> Result<Decision, MindError> {
        let actions = turn.actions.iter().map(|card| card.name.to_string()).collect();
        self.seen.lock().unwrap().push(Seen { view: turn.view.clone(), actions, text: turn.text() });
        let planned = self.plans.get(&*turn.view.goal).and_then(|plan| plan.get(turn.step as usize));
        Ok(planned.cloned().unwrap_or_else(|| Decision::resolve(Outcome::Succeeded, &*turn.view.goal)))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Add {
    /// How much.
    pub(crate) n: i64,
}

#[derive(Deserialize, JsonSchema)]
struct Task {
    goal: String,
    keys: Option<Vec<String>>,
    r#as: Option<String>,
}

/// A number. Anyone can `add` and `dispatch`; `reset` needs `write`.
pub(crate) fn tally() -> Cell<i64> {
    let add = Action::new("add", "Add.", async |Add { n }, ctx| ctx.set(*ctx.state() + n));
    Cell::new("tally", |total: &i64| format!("total {total}"))
        .does(add.repeatable())
        .does(Action::new("reset", "Start again.", async |(), ctx| ctx.set(0)).locks(["write"]))
        .dispatches(|task: Task, ctx| {
            let mut child = ctx.spawn_here(0, task.goal);
            if let Some(keys) = task.keys {
                child = child.keys(keys);
            }
            if let Some(bee_type) = task.r#as {
                child = child.bee_type(bee_type);
            }
            Ok(child)
        })
}

pub(crate) fn act(action: &str) -> Decision {
    Decision::new(action, ())
}

pub(crate) fn add(n: impl Into<Value>) -> Decision {
    Decision::new("add", json!({ "n": n.into() }))
}

pub(crate) fn send(goal: &str) -> Decision {
    Decision::new("dispatch", json!({ "goal": goal }))
}

pub(crate) fn send_as(goal: &str, bee_type: &str) -> Decision {
    Decision::new("dispatch", json!({ "goal": goal, "as": bee_type }))
}

pub(crate) fn send_all(goals: &[&str]) -> Decision {
    Decision::new(
        "dispatch_all",
        json!({ "tasks": goals.iter().map(|goal| json!({ "goal": goal })).collect::<Value>() }),
    )
}

pub(crate) fn notes(bee: &Bee, kind: NoteKind) -> Vec<&str> {
    bee.log.iter().filter(|note| note.kind == kind).map(|note| note.text.as_str()).collect()
}

#[track_caller]
pub(crate) fn assert_errors(bee: &Bee, parts: &[&str]) {
    let errors = notes(bee, NoteKind::Error);
    let fits = errors.len() == parts.len() && errors.iter().zip(parts).all(|(error, part)| error.contains(part));
    assert!(fits, "wanted {parts:#?}, found {errors:#?}");
}

pub(crate) async fn soon<T>(work: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("it did not happen within a minute")
}

/// A point where work stops until the test lets it through.
#[derive(Clone)]
pub(crate) struct Gate {
    arrivals: Arc<Semaphore>,
    passes: Arc<Semaphore>,
}

impl Gate {
    pub(crate) fn new() -> Gate {
        Gate { arrivals: Arc::new(Semaphore::new(0)), passes: Arc::new(Semaphore::new(0)) }
    }

    pub(crate) async fn pass(self) -> Result<(), Fault> {
        self.arrivals.add_permits(1);
        self.passes.acquire().await?.forget();
        Ok(())
    }

    /// The action `wait`.
    pub(crate) fn action(&self) -> Action<i64> {
        let gate = self.clone();
        Action::new("wait", "Wait.", move |(), _| gate.clone().pass())
    }

    pub(crate) async fn reached(&self, times: u32) {
        soon(self.arrivals.acquire_many(times)).await.unwrap().forget();
    }

    /// The arrivals that `reached` has not counted.
    pub(crate) fn further_arrivals(&self) -> usize {
        self.arrivals.available_permits()
    }

    pub(crate) fn open(&self) {
        self.passes.add_permits(1000);
    }
}

/// The size of a trial: small in CI, and full under `tests/run --full`.
pub(crate) fn size(small: usize, full: usize) -> usize {
    if std::env::var_os("APIARY_TRIAL").is_some_and(|trial| trial == "full") { full } else { small }
}

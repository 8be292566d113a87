//! A host that takes over children, the allowance and failures.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use apiary_bee::{
    BeeId, Birth, Decision, Fault, Finish, Host, Lane, MemoryJournal, Mind, MindError, Outcome, Pending, Recovery,
    Skep, Turn, Usage, json,
};

use crate::script::{Gate, Script, add, assert_errors, soon, tally};

#[derive(Clone)]
struct Node {
    gate: Gate,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Node {
    fn new() -> Node {
        Node { gate: Gate::new(), calls: Arc::default() }
    }

    fn note(&self, call: String) {
        self.calls.lock().unwrap().push(call);
    }

    fn calls(&self) -> Vec<String> {
        self.calls.lock().unwrap().clone()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("slow down")]
struct Limited;

impl Host for Node {
    fn spawn<'a>(&'a self, child: &'a Birth, ancestors: &[Arc<str>]) -> Option<Pending<'a, Result<Finish, Fault>>> {
        let call = format!("{} under {} with {}", child.id, ancestors.join(">"), child.grant.keys().join("+"));
        child.body.as_ref().filter(|body| *body == "program")?;
        Some(Box::pin(async move {
            self.note(call);
            self.gate.clone().pass().await?;
            Ok(Finish { outcome: Outcome::Partial, summary: "from a program".into() })
        }))
    }

    fn abandoned(&self, child: &BeeId) {
        self.note(format!("abandoned {child}"));
    }

    fn allow<'a>(&'a self, turn: &'a Turn) -> Pending<'a, Result<(), String>> {
        Box::pin(async move { if turn.step < 3 { Ok(()) } else { Err("the tree has no decisions left".into()) } })
    }

    fn spent<'a>(&'a self, _: &'a BeeId, usage: Usage, total: Usage) -> Pending<'a, ()> {
        if usage.charge() > 0 {
            self.note(format!("{} of {}", usage.charge(), total.charge()));
        }
        Box::pin(async {})
    }

    fn mind_failed<'a>(&'a self, _: &'a BeeId, error: &'a Fault) -> Pending<'a, Recovery> {
        Box::pin(async move {
            self.gate.clone().pass().await.unwrap();
            if error.is::<Limited>() { Recovery::Park } else { Recovery::Fail }
        })
    }
}

fn with_body(body: &str) -> Script {
    Script::of("top", [Decision::new("dispatch", json!({ "goal": "sub", "body": body, "as": "scout" }))])
}

#[tokio::test]
async fn a_host_gives_a_child_another_body_and_is_asked_again_under_the_same_id_until_it_has_answered() {
    let (node, journal, script) = (Node::new(), MemoryJournal::default(), with_body("program"));
    let launch = || script.run("top").host(node.clone()).journal(journal.clone());
    let run = launch().start().await.unwrap();
    node.gate.reached(1).await;
    drop(run);
    let run = launch().start().await.unwrap();
    node.gate.reached(1).await;
    node.gate.open();
    let comb = soon(run.finished()).await.unwrap();
    assert_eq!(comb.queen.children[0].result.as_ref().unwrap().summary, "from a program");
    drop(run);
    assert_eq!(soon(launch()).await.unwrap(), comb);
    assert_eq!(node.calls(), ["queen/0.0 under top with read"; 2]);
    assert!(script.seen("sub").is_empty());
}

#[tokio::test]
async fn a_child_whose_body_nobody_knows_or_whose_keys_are_refused_never_reaches_the_host() {
    let node = Node::new();
    let unknown = with_body("ghost").run("top").host(node.clone()).await.unwrap().queen;
    assert_errors(&unknown, &["the body `ghost`"]);
    let refused = with_body("program").run("top").keys(["other"]).host(node.clone()).await.unwrap().queen;
    assert_errors(&refused, &["refused"]);
    assert!(unknown.children.is_empty() && refused.children.is_empty() && node.calls().is_empty());
}

#[tokio::test]
async fn a_host_is_told_when_an_interrupt_abandons_its_child() {
    let node = Node::new();
    let run = with_body("program").run("top").host(node.clone()).start().await.unwrap();
    node.gate.reached(1).await;
    run.mail(Lane::Interrupt, "stop").await.unwrap();
    soon(run.finished()).await.unwrap();
    assert_eq!(node.calls()[1], "abandoned queen/0.0");
}

#[tokio::test]
async fn a_host_is_told_of_usage_and_can_refuse_a_decision() {
    let (node, usage) = (Node::new(), Usage { input: 2, cached: 0, output: 3 });
    let comb = Script::of("top", (0..9).map(|n| add(n).costing(usage))).run("top").host(node.clone()).await.unwrap();
    assert_eq!(
        (comb.result.outcome, comb.result.summary.as_str()),
        (Outcome::Blocked, "the tree has no decisions left")
    );
    assert_eq!(node.calls(), ["5 of 5", "5 of 10", "5 of 15"]);
}

#[tokio::test]
async fn a_host_tells_a_rate_limit_which_parks_from_a_failure_which_ends() {
    struct Flaky(AtomicBool);
    impl Mind for Flaky {
        async fn decide(&self, _: &Turn) -> Result<Decision, MindError> {
            Err(if self.0.swap(false, Ordering::Relaxed) { Limited.into() } else { "no such model".into() })
        }
    }
    let node = Node::new();
    node.gate.open();
    let run = Skep::new(Flaky(true.into())).run("top").inside(&tally(), 0).host(node.clone()).start().await.unwrap();
    node.gate.reached(1).await;
    assert!(run.is_paused() && run.queen().result.is_none());
    run.resume();
    let comb = soon(run.finished()).await.unwrap();
    assert_eq!(
        (comb.result.outcome, comb.result.summary.as_str(), comb.decisions),
        (Outcome::Failed, "Its mind failed: no such model", 0)
    );
}

//! A host that takes over the allowance and failures.

use std::sync::atomic::{AtomicBool, Ordering};

use apiary_bee::{BeeId, Decision, Fault, Host, Mind, MindError, Outcome, Pending, Recovery, Skep, Turn};

use crate::script::{Gate, Script, add, soon, tally};

#[derive(Clone)]
struct Node {
    gate: Gate,
}

#[derive(Debug, thiserror::Error)]
#[error("slow down")]
struct Limited;

impl Host for Node {
    fn allow<'a>(&'a self, turn: &'a Turn) -> Pending<'a, Result<(), String>> {
        Box::pin(async move { if turn.step < 3 { Ok(()) } else { Err("the tree has no decisions left".into()) } })
    }

    fn mind_failed<'a>(&'a self, _: &'a BeeId, error: &'a Fault) -> Pending<'a, Recovery> {
        Box::pin(async move {
            self.gate.clone().pass().await.unwrap();
            if error.is::<Limited>() { Recovery::Park } else { Recovery::Fail }
        })
    }
}

#[tokio::test]
async fn a_host_can_refuse_a_decision() {
    let comb = Script::of("top", (0..9).map(add)).run("top").host(Node { gate: Gate::new() }).await.unwrap();
    assert_eq!(
        (comb.result.outcome, comb.result.summary.as_str()),
        (Outcome::Blocked, "the tree has no decisions left")
    );
}

#[tokio::test]
async fn a_host_tells_a_rate_limit_which_parks_from_a_failure_which_ends() {
    struct Flaky(AtomicBool);
    impl Mind for Flaky {
        async fn decide(&self, _: &Turn) -> Result<Decision, MindError> {
            Err(if self.0.swap(false, Ordering::Relaxed) { Limited.into() } else { "no such model".into() })
        }
    }
    let node = Node { gate: Gate::new() };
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

//! Limits and failures: each is a result, and none a hang.

use apiary_bee::{Action, Cell, Decision, Mind, MindError, Outcome, Skep, Turn, Usage};

use crate::script::{Script, act, add, assert_errors, send, send_all, soon, tally};

const TEN: Usage = Usage { input: 6, cached: 0, output: 4 };

#[tokio::test]
async fn a_bee_that_uses_up_its_steps_is_blocked_and_its_parent_goes_on() {
    let comb = Script::of("top", [send("sub")]).and("sub", (0..9).map(add)).run("top").max_steps(3).await.unwrap();
    let child = comb.queen.children[0].result.clone().unwrap();
    assert_eq!((child.outcome, child.summary.as_str()), (Outcome::Blocked, "It used up its 3 steps."));
    assert_eq!(comb.result.outcome, Outcome::Succeeded);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_limit_on_decisions_holds_exactly_across_parallel_bees() {
    let script = Script::of("top", [send_all(&["sub"; 30])]).and("sub", (0..9).map(add));
    let comb = soon(script.run("top").max_decisions(100)).await.unwrap();
    assert_eq!((comb.decisions, script.seen("sub").len()), (100, 99));
    assert_eq!(comb.result.summary, "The run used up its 100 decisions.");
}

#[tokio::test]
async fn a_childs_tokens_count_against_every_budget_above_it() {
    let script = Script::of("top", [send("sub").costing(TEN)]).and("sub", (0..9).map(|n| add(n).costing(TEN)));
    let comb = script.run("top").max_tokens(35).await.unwrap();
    assert_eq!(
        (comb.usage.charge(), comb.result.summary.as_str()),
        (40, "The budget of 35 tokens of queen is used up.")
    );
}

#[tokio::test]
async fn a_bee_at_the_bottom_is_offered_no_dispatch() {
    let script = Script::of("top", [send("top")]);
    let comb = script.run("top").depth(2).await.unwrap();
    assert_errors(&comb.queen.children[0].children[0], &["no such action here; choose one of: add, reset, resolve"]);
}

/// Gives a bad reply at the steps that are listed, and otherwise adds until step 5.
struct Mumbler(&'static [u32]);

impl Mind for Mumbler {
    async fn decide(&self, turn: &Turn) -> Result<Decision, MindError> {
        match turn.step {
            step if self.0.contains(&step) => Err(MindError::BadReply { why: "no JSON".into(), usage: TEN }),
            step @ ..5 => Ok(add(step)),
            _ => Ok(Decision::resolve(Outcome::Succeeded, "at last")),
        }
    }
}

#[tokio::test]
async fn a_bad_reply_is_a_note_and_a_retry_and_the_third_in_a_row_blocks() {
    let comb = Skep::new(Mumbler(&[0, 1, 3, 4])).run("top").inside(&tally(), 0).await.unwrap();
    assert_errors(&comb.queen, &["no JSON"; 4]);
    assert_eq!((comb.result.outcome, comb.decisions, comb.usage.charge()), (Outcome::Succeeded, 6, 40));
    let comb = Skep::new(Mumbler(&[1, 2, 3])).run("top").inside(&tally(), 0).await.unwrap();
    assert_eq!(comb.result.summary, "Its mind gave 3 bad replies in a row. The last: no JSON");
}

#[tokio::test]
async fn a_child_that_cannot_enter_or_keeps_panicking_is_a_failed_result() {
    let shut = Cell::new("shut", |()| String::new()).enter(async |()| Err("bolted".into()));
    let script = Script::of(
        "top",
        ["shut", "cursed"].map(|cell| Decision::new("dispatch", apiary_bee::json!({ "cell": cell, "goal": "sub" }))),
    );
    let skep = script.skep().cell(&shut, ()).cell(&Cell::new("cursed", |()| panic!("a curse")), ());
    let comb = soon(skep.run("top")).await.unwrap();
    let results: Vec<_> = comb.queen.children.iter().map(|bee| bee.result.clone().unwrap()).collect();
    assert!(results.iter().all(|result| result.outcome == Outcome::Failed));
    assert!(results[0].summary.ends_with("bolted") && results[1].summary.ends_with("a curse"), "{results:?}");
    assert_eq!(comb.result.outcome, Outcome::Succeeded);
}

#[tokio::test]
async fn after_a_panic_a_bee_goes_on_from_its_last_step() {
    let cell = tally().does(Action::new("slip", "", async |(), ctx| {
        ctx.set(99)?;
        panic!("slipped")
    }));
    let script = Script::of("top", [add(1), act("slip"), add(2)]);
    let queen = soon(script.skep().run("top").inside(&cell, 0)).await.unwrap().queen;
    assert_errors(&queen, &["slip: outcome unknown"]);
    assert_eq!((queen.state.as_i64(), script.seen("top").len()), (Some(3), 4));
}

#[tokio::test]
async fn a_state_that_cannot_be_stored_is_a_note_and_the_old_one_stays() {
    let cell = Cell::new("ratio", f64::to_string).does(Action::new("spoil", "", async |(), ctx| ctx.set(f64::NAN)));
    let queen = Script::of("top", [act("spoil")]).skep().run("top").inside(&cell, 0.5).await.unwrap().queen;
    assert_errors(&queen, &["its state cannot be stored"]);
    assert_eq!(queen.state, 0.5);
}

#[tokio::test]
async fn an_action_can_renew_a_bees_steps_but_not_the_trees_decisions() {
    let cell = tally().does(Action::new("rest", "", async |(), ctx| {
        ctx.renew_steps();
        Ok(())
    }));
    let mind = |turn: &Turn| if turn.view.steps_left == 1 { act("rest") } else { add(turn.step) };
    let comb = Skep::new(mind).run("top").inside(&cell, 0).max_steps(3).max_decisions(10).await.unwrap();
    assert_eq!(comb.result.summary, "The run used up its 10 decisions.");
}

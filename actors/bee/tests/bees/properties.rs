//! What holds in random trees.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use apiary_bee::{Action, Ask, Bee, BeeId, Cell, Comb, Ctx, Decision, Outcome, Skep, Turn, Usage, all, render};
use fastrand::Rng;

use crate::script::{act, size, soon};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

/// Every text that a bee makes names its kind and its maker: `<goal queen/0.1>`.
fn mark(kind: &str, bee: impl std::fmt::Display) -> String {
    format!("<{kind} {bee}>")
}

fn dice(seed: u64, bee: &BeeId, step: u32) -> Rng {
    Rng::with_seed(
        bee.as_str().bytes().fold(seed + u64::from(step), |sum, byte| sum.wrapping_mul(1_000_003) ^ u64::from(byte)),
    )
}

/// A run in which bees ask for whatever they like, and all that each was shown.
async fn random_tree(seed: u64) -> (Comb, HashMap<BeeId, String>) {
    let brood = Action::new("brood", "", move |(), ctx: Ctx<String>| async move {
        let mut dice = dice(!seed >> 1, ctx.bee(), ctx.step());
        let children: Vec<_> = (0..dice.u32(1..5))
            .map(|number| {
                let id = format!("{}/{}.{number}", ctx.bee(), ctx.step());
                let keys = dice.bool().then(|| KEYS.iter().filter(|_| dice.bool()).map(ToString::to_string).collect());
                let ask = Ask { keys, budget: dice.bool().then(|| dice.u64(1..600)), ..Ask::default() };
                ctx.spawn_here(mark("state", &id), mark("goal", &id)).ask(ask)
            })
            .collect();
        let refused = all(children).await.iter().filter(|result| result.is_err()).count();
        ctx.done(format!("{} {refused} refused", mark("note", ctx.bee())))
    });
    let shown = Arc::new(Mutex::new(HashMap::<BeeId, String>::new()));
    let show = shown.clone();
    let mind = move |turn: &Turn| {
        let texts = [turn.text(), render::briefing(&turn.view, &turn.actions), format!("{turn:?}")];
        show.lock().unwrap().entry(turn.bee.clone()).or_default().extend(texts);
        let done = turn.step > 0 && dice(seed, &turn.bee, turn.step).u8(..3) > 0;
        let decision =
            if done { Decision::resolve(Outcome::Succeeded, mark("result", &turn.bee)) } else { act("brood") };
        decision.costing(Usage { input: 4, cached: 0, output: 1 })
    };
    let launch = Skep::new(mind)
        .run(mark("goal", "queen"))
        .inside(&Cell::new("nest", String::clone).does(brood), mark("state", "queen"));
    let comb = soon(launch.keys(KEYS[1..].to_vec()).max_tokens(500).depth(3).fan_out(3)).await.unwrap();
    (comb, shown.lock().unwrap().clone())
}

fn charge(bee: &Bee) -> u64 {
    bee.all().map(|bee| bee.usage.charge()).sum()
}

#[tokio::test]
async fn in_random_trees_no_child_holds_a_key_or_a_budget_that_its_parent_lacks() {
    let (mut children, mut refusals, mut blocked) = (0, 0, 0);
    for seed in 0..size(40, 1000) as u64 {
        for parent in random_tree(seed).await.0.queen.all() {
            for child in &parent.children {
                assert!(child.grant.keys().iter().all(|key| parent.grant.opens(&[key])), "seed {seed}: {}", child.id);
                assert!(child.grant.budget().unwrap() <= parent.grant.budget().unwrap(), "seed {seed}: {}", child.id);
                children += 1;
            }
            // On one thread these minds never overlap, so only the last decision can overdraw.
            assert!(charge(parent) < parent.grant.budget().unwrap() + 5, "seed {seed}: {}", parent.id);
            refusals += parent
                .log
                .iter()
                .filter(|note| note.text.ends_with("refused") && !note.text.ends_with(" 0 refused"))
                .count();
            blocked += usize::from(parent.result.as_ref().unwrap().outcome == Outcome::Blocked);
        }
    }
    assert!(
        children > 200 && refusals > 20 && blocked > 5,
        "{children} children, {refusals} refusals, {blocked} blocked"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn in_random_trees_no_view_contains_a_siblings_text() {
    let mut marks = 0;
    for seed in 0..size(40, 1000) as u64 {
        for (bee, shown) in random_tree(seed).await.1 {
            for (kind, maker) in shown.split('<').skip(1).filter_map(|rest| rest.split_once('>')?.0.split_once(' ')) {
                let is_ancestor = bee.as_str().starts_with(&format!("{maker}/"));
                let is_child = maker.rsplit_once('/').is_some_and(|(parent, _)| parent == bee.as_str());
                let in_scope = maker == bee.as_str()
                    || matches!((kind, is_ancestor, is_child), ("goal", true, _) | ("goal" | "result", _, true));
                assert!(in_scope, "seed {seed}: {bee} saw the {kind} of {maker}");
                marks += 1;
            }
        }
    }
    assert!(marks > 2000, "only {marks} texts were seen");
}

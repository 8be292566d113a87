//! Children, scope, and the limits that hold across a tree.

use apiary_protocol::State;
use scripted_model::Gate;

use super::*;

fn spawn(name: &str, goal: &str) -> Reply {
    Reply::tool("spawn", json!({ "name": name, "goal": goal }))
}

#[test]
fn children_work_in_parallel_see_no_sibling_and_a_failing_one_is_a_failed_result() {
    let gate = Gate::new();
    let model = playing([
        ("queen", vec![spawn("good", "Count clover."), spawn("bad", "Count thistles."), wait(), resolve("one of two")]),
        ("good", vec![Reply::tool("open", json!({ "path": "." })).held(&gate), resolve("seven")]),
        ("bad", vec![Reply::error(400).held(&gate)]),
    ]);
    let rig = rig(&model);
    rig.configure("keeper.toml", "restart_limit = 0");
    rig.spawn("openai", "queen", &["--goal", "Survey the meadow."]);
    assert!(gate.wait_reached(2, PATIENCE));
    rig.wait("queen", State::Idle);
    gate.open();
    succeeds(&rig, "queen", "one of two");

    let last = views(&model, "queen").pop().unwrap();
    assert!(
        last.contains("succeeded: seven") && last.contains("failed: ") && last.contains("scripted error 400"),
        "{last}"
    );
    assert!(!last.contains("Mail from"), "{last}");
    assert!(
        views(&model, "good").iter().all(|view| view.contains("- Survey the meadow.") && !view.contains("thistles"))
    );
    let drawn = rig.ok(&["comb", "queen"]);
    assert!(drawn.lines().nth(2).unwrap().contains("good") && drawn.contains("failed: "), "{drawn}");
}

#[test]
fn a_child_cannot_have_a_key_that_its_parent_lacks() {
    let escalate = Reply::tool("spawn", json!({ "goal": "Write.", "as": "worker" }));
    let model = playing([("scout", vec![escalate, resolve("alone")])]);
    let rig = rig(&model);
    rig.spawn("openai", "scout", &["--goal", "Look.", "--as", "scout"]);
    succeeds(&rig, "scout", "alone");
    assert!(views(&model, "scout")[1].contains("a child gets at most what its parent holds"));
    assert_eq!(rig.sessions().len(), 1);
}

#[test]
#[ignore = "needs claude: run tests/run"]
fn a_mind_spawns_claude_code_which_spawns_a_mind() {
    let model = Model::start(|request| match (asker(request), request.tool_result()) {
        ("top", _) if view(request).contains("succeeded: relayed") => resolve("all back"),
        ("top", _) if view(request).contains("CHILDREN") => wait(),
        ("top", _) => Reply::tool("spawn", json!({ "runtime": "claude", "name": "middle", "goal": "Relay." })),
        ("bottom", _) => resolve("pollen"),
        (_, Some(mail)) if mail.contains("pollen") => {
            Reply::apiary("resolve", json!({ "outcome": "succeeded", "summary": "relayed" }))
        }
        _ if request.brings("unread mail") => Reply::apiary("mail_read", json!({})),
        (_, Some(_)) => Reply::say("Waiting."),
        (_, None) => Reply::apiary("spawn", json!({ "runtime": "anthropic", "name": "bottom", "goal": "Fetch." })),
    });
    let rig = rig(&model);
    rig.configure("keeper.toml", "max_agents = 1");
    rig.spawn("openai", "top", &["--goal", "Gather."]);
    succeeds(&rig, "top", "all back");
    assert_eq!(
        outline(&rig.json(&["comb", "top"])),
        [
            "top [Gather.] succeeded: all back",
            "  middle [Relay.] succeeded: relayed",
            "    bottom [Fetch.] succeeded: pollen"
        ]
    );
    assert!(views(&model, "bottom")[0].contains("  - Gather.\n  - Relay.\n"));
}

/// The queen starts a child that never finishes, and waits.
fn restless(settings: &str, flags: &[&str]) -> (Model, Rig) {
    let model = Model::start(|request| match asker(request) {
        "queen" if view(request).contains("CHILDREN") => wait(),
        "queen" => spawn("drone", "Search for ever."),
        _ => Reply::tool("search", json!({ "pattern": fastrand::u32(..).to_string() })),
    });
    let rig = rig(&model);
    rig.configure("keeper.toml", settings);
    rig.spawn("openai", "queen", &[&["--goal", "Delegate."], flags].concat());
    shown(&model, "drone", "");
    (model, rig)
}

#[test]
fn a_bee_is_blocked_after_its_steps() {
    let (model, rig) = restless("max_steps = 4", &[]);
    assert_eq!(result(&rig, "drone"), (Outcome::Blocked, "It used up its 4 steps.".into()));
    let warned = views(&model, "drone").into_iter().map(|view| view.contains("Make your last resolve"));
    assert_eq!(Vec::from_iter(warned), [false, false, true, true]);
}

#[test]
fn the_whole_tree_shares_one_allowance_of_decisions_which_outlives_the_node() {
    let (model, rig) = restless("max_decisions = 9", &[]);
    rig.kill_node();
    for name in ["drone", "queen"] {
        let (outcome, summary) = result(&rig, name);
        assert!(outcome == Outcome::Blocked && summary.contains("max_decisions"), "{summary}");
    }
    assert_eq!(model.requests().len(), 9);
    rig.ok(&["session", "goal", "queen", "Try once more."]);
    shown(&model, "queen", "Try once more.");
}

#[test]
fn an_ancestors_budget_of_tokens_pauses_the_tree() {
    let (model, rig) = restless("", &["--budget", "10000"]);
    rig.wait("drone", State::Paused);
    assert!(shown(&model, "drone", "Wrap up now").contains("budget of queen"));
    assert!((10_000..11_000).contains(&rig.json::<CombCell>(&["comb", "queen"]).budget_used));
}

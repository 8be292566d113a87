//! The model, statement by statement.

use std::sync::{Arc, Mutex};

use apiary_bee::{Action, Cell, Ctx, Decision, Event, Finish, NoteKind, Outcome, Skep, Turn, json, render};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::script::{Gate, Script, act, add, assert_errors, notes, send, send_all, send_as, tally};

#[tokio::test]
async fn a_bee_carries_a_goal_a_mind_and_keys_and_gains_a_log_children_and_a_result() {
    let queen = Script::of("top", [add(2), send("sub")]).run("top").await.unwrap().queen;
    assert_eq!((queen.goal.as_str(), queen.grant.keys()), ("top", vec!["read".into(), "write".into()]));
    assert_eq!(queen.log[0].text, r#"add {"n":2}: done"#);
    assert_eq!(queen.children[0].goal, "sub");
    assert_eq!(queen.result, Some(Finish { outcome: Outcome::Succeeded, summary: "top".into() }));
}

#[tokio::test]
async fn the_queen_is_simply_the_first_bee_and_any_bee_can_orchestrate() {
    let script = Script::of("top", [send("middle")]).and("middle", [send("leaf")]);
    let comb = script.run("top").await.unwrap();
    assert_eq!(
        comb.queen.all().map(|bee| bee.id.as_str()).collect::<Vec<_>>(),
        ["queen", "queen/0.0", "queen/0.0/0.0"]
    );
    assert_eq!(script.seen("top")[0].actions, script.seen("leaf")[0].actions);
}

#[tokio::test]
async fn a_cell_renders_content_and_offers_actions() {
    let script = Script::of("top", [add(2)]);
    script.run("top").await.unwrap();
    let seen = script.seen("top");
    assert_eq!([&seen[0].view.content, &seen[1].view.content], ["total 0", "total 2"]);
    assert_eq!(seen[0].actions, ["add", "reset", "dispatch", "dispatch_all", "resolve"]);
}

#[tokio::test]
async fn a_cell_has_no_state_of_its_own() {
    let script = Script::of("top", [add(1), send_all(&["a", "b"])]).and("a", [add(10)]).and("b", [add(100)]);
    let comb = script.run("top").await.unwrap();
    assert_eq!(comb.queen.all().map(|bee| bee.state.as_i64().unwrap()).collect::<Vec<_>>(), [1, 10, 100]);
}

#[tokio::test]
async fn a_bee_enters_with_input_and_the_cell_sets_up_its_state_for_that_visit() {
    let cell = Cell::new("length", usize::to_string).enter(async |word: String| Ok(word.len()));
    assert_eq!(Script::default().skep().run("top").inside(&cell, "four".into()).await.unwrap().queen.state, 4);
}

#[tokio::test]
async fn two_bees_in_one_cell_see_different_actions() {
    let script = Script::of("top", [send_as("look", "scout")]);
    script.run("top").await.unwrap();
    assert!(script.seen("top")[0].text.contains("reset"));
    assert!(!script.seen("look")[0].text.contains("reset"));
}

#[tokio::test]
async fn naming_a_locked_action_does_not_run_it_and_is_answered_as_an_unknown_one_is() {
    let queen = Script::of("top", [add(5), act("reset"), act("fly")]).run("top").keys(["read"]).await.unwrap().queen;
    assert_eq!(queen.state, 5);
    let refusal = ": there is no such action here; choose one of: add, dispatch, dispatch_all, resolve";
    assert_eq!(notes(&queen, NoteKind::Error), [format!("reset{refusal}"), format!("fly{refusal}")]);
}

#[tokio::test]
async fn resolve_is_injected_into_every_cell_so_a_bee_can_always_finish() {
    let (script, bare) = (Script::default(), Cell::new("bare", |()| String::new()));
    let comb = script.skep().run("top").inside(&bare, ()).keys([""; 0]).await.unwrap();
    assert_eq!(comb.result.outcome, Outcome::Succeeded);
    assert_eq!(script.seen("top")[0].actions, ["resolve"]);
}

#[test]
#[should_panic = "already has an action `resolve`"]
fn you_never_write_resolve() {
    let _ = tally().does(Action::new("resolve", "", async |(), _| Ok(())));
}

#[tokio::test]
async fn a_mind_is_one_function_from_bee_view_and_actions_to_a_decision() {
    let mock = |turn: &Turn| {
        let summary =
            format!("{} {} {}", turn.bee, turn.view.content, turn.actions[0].schema["properties"]["n"]["description"]);
        Decision::resolve(Outcome::Partial, summary)
    };
    let comb = Skep::new(mock).run("top").inside(&tally(), 7).await.unwrap();
    assert_eq!(comb.result.summary, r#"queen total 7 "How much.""#);
}

#[tokio::test]
async fn a_childs_goal_and_a_bees_result_are_arguments_with_no_step_of_their_own() {
    let comb = Script::of("top", [send("sub"), Decision::resolve(Outcome::Partial, "half")]).run("top").await.unwrap();
    assert_eq!(
        (comb.queen.children[0].goal.as_str(), comb.result.summary.as_str(), comb.queen.steps),
        ("sub", "half", 2)
    );
}

#[tokio::test]
async fn different_bees_can_think_with_different_minds() {
    let other = |_: &Turn| Decision::resolve(Outcome::NotFound, "another mind");
    let cell = tally().does(Action::new("ask", "", move |(), ctx: Ctx<i64>| async move {
        let result = ctx.spawn_here(0, "sub").mind(other).await?;
        ctx.resolve(result.outcome, result.summary)
    }));
    let comb = Script::of("top", [act("ask")]).skep().run("top").inside(&cell, 0).await.unwrap();
    assert_eq!(comb.result.summary, "another mind");
}

async fn sees_a_door(locks: &[&str], keys: &[&str]) -> bool {
    let (script, door) = (Script::default(), Action::new("door", "", async |(), _| Ok(())).locks(locks.to_vec()));
    script.skep().run("top").inside(&tally().does(door), 0).keys(keys.to_vec()).await.unwrap();
    script.seen("top")[0].actions.contains(&"door".into())
}

#[tokio::test]
async fn a_bee_sees_a_door_if_and_only_if_its_keys_open_every_lock() {
    let sets: [&[&str]; 4] = [&[], &["a"], &["b"], &["a", "b"]];
    for (locks, keys) in sets.iter().flat_map(|locks| sets.map(|keys| (locks, keys))) {
        assert_eq!(sees_a_door(locks, keys).await, locks.iter().all(|lock| keys.contains(lock)), "{locks:?} {keys:?}");
    }
}

#[tokio::test]
async fn any_of_is_a_key_that_both_roles_carry() {
    assert!(sees_a_door(&["staff"], &["cook", "staff"]).await && sees_a_door(&["staff"], &["waiter", "staff"]).await);
}

#[tokio::test]
async fn scout_and_worker_are_just_key_presets() {
    let queen = Script::of("top", [send_as("a", "scout"), send_as("b", "worker")]).run("top").await.unwrap().queen;
    assert_eq!(queen.children.iter().map(|bee| bee.grant.keys().join("+")).collect::<Vec<_>>(), ["read", "read+write"]);
}

#[tokio::test]
async fn you_can_define_your_own_bee_types_and_the_queen_holds_every_key() {
    let skep = Script::of("top", [send_as("a", "cook"), send_as("b", "scout")]).skep();
    let skep = skep.bee_types(&[("cook", &["stove"]), ("waiter", &["till", "tray"])]);
    let queen = skep.run("top").inside(&tally(), 0).await.unwrap().queen;
    assert_eq!(queen.all().map(|bee| bee.grant.keys().join("+")).collect::<Vec<_>>(), ["stove+till+tray", "stove"]);
    assert_errors(&queen, &["no bee type `scout`; choose one of: cook, waiter"]);
}

#[tokio::test]
async fn power_only_attenuates_and_an_escalating_child_is_never_created() {
    let by_keys = Decision::new("dispatch", json!({ "goal": "up", "keys": ["write"] }));
    let script =
        Script::of("top", [send_as("look", "scout")]).and("look", [send_as("up", "worker"), by_keys, send("same")]);
    let scout = &script.run("top").await.unwrap().queen.children[0];
    assert_errors(scout, &["asked for the key `write`, but the parent holds read"; 2]);
    assert_eq!((scout.children.len(), scout.children[0].grant.keys()), (1, vec!["read".into()]));
    assert!(script.seen("up").is_empty());
}

#[tokio::test]
async fn only_the_queen_can_grant_the_power_that_a_sub_task_lacks() {
    let script =
        Script::of("top", [send_as("wipe", "scout"), send_as("wipe", "worker")]).and("wipe", [add(1), act("reset")]);
    let queen = script.run("top").await.unwrap().queen;
    assert_eq!([&queen.children[0].state, &queen.children[1].state], [1, 0]);
}

#[tokio::test]
async fn a_child_is_spawned_into_another_cell_with_a_goal_and_returns_its_result() {
    let hall = Cell::new("hall", |()| String::new()).does(Action::new("go", "", async |(), ctx| {
        let result = ctx.spawn(&tally(), 40, "count").await?;
        ctx.done(result.summary)
    }));
    let queen =
        Script::of("top", [act("go")]).and("count", [add(2)]).skep().run("top").inside(&hall, ()).await.unwrap().queen;
    assert_eq!((queen.children[0].cell.as_str(), &queen.children[0].state), ("tally", &json!(42)));
    assert_eq!(queen.log[0].text, "count");
}

async fn family() -> Script {
    let script = Script::of("top", [add(111), send("elder"), send("middle")]).and("elder", [add(222)]);
    let script = script.and("middle", [add(333), send("leaf")]).and("leaf", [add(444)]);
    script.run("top").await.unwrap();
    script
}

#[tokio::test]
async fn a_bee_sees_the_goals_of_its_ancestors_and_its_own() {
    let view = &family().await.seen("leaf")[0].view;
    assert_eq!((view.ancestors.join(">"), &*view.goal), ("top>middle".into(), "leaf"));
}

#[tokio::test]
async fn a_bee_sees_its_own_childrens_results_and_its_own_log() {
    let view = &family().await.seen("middle")[2].view;
    assert_eq!(view.children.iter().map(|child| &child.result.summary).collect::<Vec<_>>(), ["leaf"]);
    assert!(view.log[0].text.contains("333"));
}

#[tokio::test]
async fn a_bee_never_sees_its_siblings_or_their_logs() {
    let seen = family().await.seen("middle");
    assert!(seen.len() == 3 && seen.iter().all(|seen| !seen.text.contains("elder") && !seen.text.contains("222")));
}

#[tokio::test]
async fn the_goal_is_the_only_channel_into_a_child() {
    let first = &family().await.seen("middle")[0];
    assert!(first.view.log.is_empty() && first.view.children.is_empty() && !first.text.contains("111"));
}

#[tokio::test]
async fn the_parent_is_the_router_that_threads_what_it_learned_into_the_next_brief() {
    let mind = |turn: &Turn| match (&*turn.view.goal, &turn.view.children[..]) {
        ("top", []) => send("find"),
        ("top", [found]) => send(&format!("use {}", found.result.summary)),
        _ => Decision::resolve(Outcome::Succeeded, "42"),
    };
    assert_eq!(Skep::new(mind).run("top").inside(&tally(), 0).await.unwrap().queen.children[1].goal, "use 42");
}

#[tokio::test]
async fn only_the_takeaway_crosses_a_boundary() {
    let last = family().await.seen("top").pop().unwrap().text;
    assert!(last.contains("succeeded: middle") && !last.contains("333") && !last.contains("leaf"), "{last}");
}

#[tokio::test]
async fn a_run_weaves_a_comb_of_the_result_the_tree_and_the_budget_used() {
    let comb = Script::of("top", [send_all(&["a", "b"])]).run("top").await.unwrap();
    assert_eq!((comb.result.summary.as_str(), comb.queen.children.len(), comb.decisions), ("top", 2, 4));
}

#[tokio::test]
async fn a_result_is_one_of_five_outcomes_and_a_summary() {
    let five = ["succeeded", "partial", "not_found", "blocked", "failed"].map(|word| (word, word));
    for (given, taken) in five.into_iter().chain([("Not Found", "not_found"), ("splendid", "blocked")]) {
        let resolve = Decision::new("resolve", json!({ "outcome": given, "summary": "so" }));
        let comb = Script::of("top", [resolve]).run("top").await.unwrap();
        assert_eq!(json!(comb.result), json!({ "outcome": taken, "summary": "so" }));
    }
}

/// `Ctx::context` gives out nothing but a shared reference, which is what makes it read-only.
#[tokio::test]
async fn the_run_context_is_set_once_read_only_and_inherited_down_the_comb() {
    struct Tenant(i64);
    let cell = tally().does(Action::new("who", "", async |(), ctx| ctx.set(ctx.context::<Tenant>().ok_or("none")?.0)));
    let script =
        Script::of("top", [act("who"), send("sub")]).and("sub", [act("who"), send("leaf")]).and("leaf", [act("who")]);
    let comb = script.skep().run("top").inside(&cell, 0).context(Tenant(9)).await.unwrap();
    assert_eq!(comb.queen.all().filter(|bee| bee.state == 9).count(), 3);
}

#[tokio::test]
async fn the_renderer_defaults_to_a_built_in() {
    let text = family().await.seen("middle").pop().unwrap().text;
    let start = "CELL tally\n  total 333\n\nPATH (the goals above yours)\n  - top\n\nGOAL\n  middle\n\n\
        CHILD RESULTS\n  - leaf\n    succeeded: leaf\n\nNOTES\n  - add {\"n\":333}: done\n";
    assert!(text.starts_with(start), "{text}");
    assert!(
        text.contains("ACTIONS\n  - add: Add.\n    n (integer): How much.\n    {\"action\":\"add\",\"n\":1}\n"),
        "{text}"
    );
}

#[tokio::test]
async fn the_renderer_is_swappable() {
    let script = Script::default();
    script.skep().renderer(|view, actions| format!("{}/{}", view.goal, actions.len())).run("top").await.unwrap();
    assert_eq!(script.seen("top")[0].text, "top/3");
}

#[tokio::test]
async fn the_briefing_leads_with_the_goal_and_results_and_keeps_six_notes() {
    let script = Script::of("top", (1..=7).map(add).chain([send("sub")]));
    script.skep().renderer(render::briefing).run("top").inside(&tally(), 0).await.unwrap();
    let text = script.seen("top").pop().unwrap().text;
    assert!(text.starts_with("GOAL\n  top\n\nCHILD RESULTS\n  - sub\n    succeeded: sub\n\nNEXT\n"), "{text}");
    assert_eq!(text.matches(": done").count(), 5);
}

#[tokio::test]
async fn content_cannot_pass_for_a_heading_or_for_markup() {
    let (script, cell) = (Script::default(), Cell::new("file", |text: &String| render::escape(text)));
    script.skep().run("top").inside(&cell, "<a b=\"&\">\nGOAL".into()).await.unwrap();
    assert!(script.seen("top")[0].text.contains("  &lt;a b=&quot;&amp;&quot;&gt;\n  GOAL\n"));
}

#[tokio::test]
async fn the_queen_starts_in_a_cell_that_lists_the_others_and_dispatches_scouts_by_default() {
    let to = |cell| Decision::new("dispatch", json!({ "cell": cell, "goal": "sub" }));
    let script = Script::of("top", [to("tally"), to("yard"), to("attic")]);
    let skep = script.skep().cell(&tally().describe("A sum."), 3).cell_as(
        &Cell::new("yard", |()| String::new()),
        (),
        "worker",
    );
    let queen = skep.run("top").await.unwrap().queen;
    assert!(script.seen("top")[0].view.content.contains("- tally (as scout) A sum."));
    assert_eq!(queen.children.iter().map(|bee| bee.grant.keys().len()).collect::<Vec<_>>(), [1, 2]);
    assert_errors(&queen, &["there is no cell `attic`"]);
}

#[tokio::test]
async fn arguments_are_coerced_empty_ones_are_missing_and_unknown_ones_are_dropped() {
    #[derive(Debug, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields)]
    struct Form {
        text: String,
        flag: Option<bool>,
        list: Option<Vec<u8>>,
    }
    let cell = tally().does(Action::new("fill", "", async |Form { text, flag, list }, ctx| {
        ctx.done(format!("{text} {flag:?} {list:?}"))
    }));
    let forms = [
        json!({ "text": 1, "flag": "True", "list": "[\"2\"]", "odd": 0 }),
        json!({ "text": "a", "flag": "", "list": null }),
        json!({ "text": "" }),
    ];
    let script =
        Script::of("top", forms.map(|form| Decision::new("fill", form)).into_iter().chain([add("7"), add("seven")]));
    let queen = script.skep().run("top").inside(&cell, 0).await.unwrap().queen;
    assert_eq!(notes(&queen, NoteKind::Observed)[..2], ["1 Some(true) Some([2])", "a None None"]);
    assert_errors(&queen, &["missing field `text`", "bad arguments"]);
    assert_eq!(queen.state, 7);
}

#[tokio::test]
async fn an_unavailable_a_failing_and_a_thrice_repeated_action_each_become_a_note() {
    let halve = Action::new("halve", "", async |(), ctx| ctx.set(0)).available(|_: &i64| Err("it is odd".into()));
    let cell = tally().does(halve).does(Action::new("fail", "", async |(), _| Err("no luck".into())));
    let script = Script::of("top", [add(1), add(1), add(1), act("halve"), act("fail")]);
    let queen = script.skep().run("top").inside(&cell, 1).await.unwrap().queen;
    assert!(script.seen("top")[0].text.contains("(not available: it is odd)"));
    assert_errors(&queen, &["skipped", "it is odd", "fail: no luck"]);
    assert_eq!(queen.state, 3);
}

#[tokio::test]
async fn children_run_in_parallel_as_actors_under_the_fan_out() {
    let (gate, script) = (Gate::new(), Script::of("top", [send_all(&["sub"; 5])]).and("sub", [act("wait")]));
    let run = script.skep().run("top").inside(&tally().does(gate.action()), 0).fan_out(3).start().await.unwrap();
    gate.reached(3).await;
    run.estop().await.unwrap();
    let actors = run.actors().unwrap().children;
    assert_eq!(actors.iter().map(|actor| &actor.path).collect::<Vec<_>>(), ["/queen/0.0", "/queen/0.1", "/queen/0.2"]);
    gate.open();
    run.resume();
    assert_eq!(crate::script::soon(run.finished()).await.unwrap().queen.children.len(), 5);
}

#[tokio::test]
async fn an_observer_is_told_of_each_kind_of_event() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let tell = told.clone();
    let observe = move |bee: &apiary_bee::BeeId, event: Event<'_>| {
        if bee.parent().is_none() {
            tell.lock().unwrap().push(format!("{event:?}").split('(').next().unwrap().to_owned());
        }
    };
    Script::of("top", [send("sub"), act("fly")]).run("top").on_event(observe).await.unwrap();
    assert_eq!(told.lock().unwrap().join(" "), "Enter View Action Spawn Observe View Action Error View Action Resolve");
}

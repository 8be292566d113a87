//! Goals, results, children and budgets.

use apiary_protocol::{Outcome, State};

use super::*;

for_every_harness!(
    an_agent_that_waits_for_its_command_is_not_reminded_until_that_ends,
    a_new_goal_joins_the_running_turn_and_later_revives_the_conversation,
    a_budget_warns_at_nine_tenths_and_pauses_in_mid_turn_until_it_is_raised,
);
for_every_harness!([claude gemini]
    an_agent_that_only_talks_is_reminded_and_then_partial,
    a_goal_that_is_withdrawn_in_mid_turn_leaves_the_agent_idle,
);

fn an_agent_that_only_talks_is_reminded_and_then_partial(harness: &str) {
    let model = Model::start(|request| Reply::say(if request.brings(GOAL) { "On it." } else { "Nearly there." }));
    let rig = rig(&model);
    assert_eq!(
        rig.output(&["spawn", harness, "--name", "bee", "--goal", "paint the shed", "--wait"]).status.code(),
        Some(1)
    );
    let result = rig.show("bee").result.unwrap();
    assert!(result.outcome == Outcome::Partial && result.summary.ends_with("Nearly there."), "{result:?}");
    assert_eq!(model.requests().len(), 2);
    assert!(brought(&model, "stopped without resolving").brings("paint the shed"));
}

fn an_agent_that_waits_for_its_command_is_not_reminded_until_that_ends(harness: &str) {
    let model = Model::start(|request| match request.tool_result() {
        _ if request.brings(GOAL) => Reply::background(Errand::COMMAND),
        Some(_) => Reply::say("waiting"),
        None => resolve("it ended"),
    });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &["--goal", "build"]);
    let errand = Errand::once_begun(&rig);
    if can(harness, "Background commands") {
        rig.wait("bee", State::Idle);
        assert_eq!(model.requests().len(), 2);
        errand.end();
    }
    assert_eq!(rig.wait("bee", State::Exited).result.unwrap().summary, "it ended");
}

fn a_new_goal_joins_the_running_turn_and_later_revives_the_conversation(harness: &str) {
    let model =
        Model::start(|request| match ["first-goal", "second-goal", "third-goal"].map(|goal| request.brings(goal)) {
            [_, _, true] => resolve("third"),
            [_, true, _] => resolve("second"),
            [true, _, _] => Reply::shell(Errand::COMMAND),
            _ => by_default(request),
        });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &["--goal", "first-goal"]);
    let errand = Errand::once_begun(&rig);
    rig.ok(&["session", "goal", "bee", "second-goal"]);
    errand.end();
    let bee = rig.wait("bee", State::Exited);
    assert_eq!((&*bee.result.unwrap().summary, bee.goal.unwrap().acknowledged), ("second", 2));
    assert_eq!(turns(&rig, "bee").len(), if can(harness, "Steer") { 1 } else { 2 });

    rig.ok(&["session", "goal", "bee", "third-goal"]);
    assert_eq!(rig.wait("bee", State::Exited).result.unwrap().summary, "third");
    assert_eq!(brought(&model, "third-goal").mentions("first-goal"), 1);
}

fn a_budget_warns_at_nine_tenths_and_pauses_in_mid_turn_until_it_is_raised(harness: &str) {
    // One turn that would never end. Each request costs 110 tokens, so the tenth passes 90% and the twelfth 100%.
    let model = Model::start(|request| match request.mentions("cut short") {
        0 => Reply::shell(
            format!("sleep 0.{}", if request.conversation.len() > 16 { 9 } else { 0 })
                + &request.conversation.len().to_string(),
        ),
        _ if request.brings("cut short") => resolve("done"),
        _ => by_default(request),
    });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &["--goal", "loop", "--budget", "1215"]);
    let paused = rig.wait("bee", State::Paused);
    assert!((1215..1215 + 330).contains(&paused.usage.charge()), "{:?}", paused.usage);
    assert_eq!(turns(&rig, "bee"), ["interrupted"]);
    assert_eq!(model.requests().last().unwrap().mentions("Wrap up now"), usize::from(can(harness, "Steer")));
    assert!(rig.inbox()[0].text.contains("keeper session budget bee"));
    rig.ok(&["session", "budget", "bee", "100k"]);
    assert_eq!(rig.wait("bee", State::Exited).result.unwrap().summary, "done");
}

fn a_goal_that_is_withdrawn_in_mid_turn_leaves_the_agent_idle(harness: &str) {
    let model =
        Model::start(|request| if request.brings(GOAL) { Reply::shell(Errand::COMMAND) } else { by_default(request) });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &["--goal", "work"]);
    let errand = Errand::once_begun(&rig);
    rig.ok(&["session", "goal", "bee", "--clear"]);
    errand.end();
    brought(&model, "withdrawn, revision 2");
    let bee = rig.wait("bee", State::Idle);
    assert_eq!((bee.goal, bee.result), (None, None));
}

//! What waits for a person.

use apiary_protocol::{Lane, NeedKind, State};
use apiary_rig::eventually;

use super::*;

for_every_harness!([claude codex]
    a_harnesss_own_request_waits_in_the_inbox_through_a_node_kill_and_no_doorbell_answers_it,
    a_question_waits_in_the_inbox_and_its_answer_comes_as_mail,
);

fn a_harnesss_own_request_waits_in_the_inbox_through_a_node_kill_and_no_doorbell_answers_it(harness: &str) {
    let model =
        Model::start(|request| if request.brings("ask-me") { Reply::ask("Shall I?") } else { by_default(request) });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &[]);
    rig.ok(&["session", "send", "bee", "ask-me"]);
    rig.wait("bee", State::NeedsInput);
    let need = rig.inbox().remove(0);
    assert_eq!((need.kind, &*need.text), (NeedKind::Question, "Shall I? [yes | no]"));

    rig.ok(&["mail", "send", "bee", "hurry", "--mode", "steer"]);
    rig.kill_node();
    let actor = eventually("a doorbell in the lane", || {
        Some(rig.actor("/sessions/bee")).filter(|actor| actor.lanes.steer == 1)
    });
    assert!(actor.closed.contains(&Lane::Steer));
    assert_eq!(rig.inbox(), std::slice::from_ref(&need));
    rig.ok(&["answer", &need.id, "only on Tuesdays"]);
    assert_eq!(brought(&model, "hurry").mentions("only on Tuesdays"), 1);
    rig.wait("bee", State::Idle);
    assert_eq!(rig.inbox(), []);
}

fn a_question_waits_in_the_inbox_and_its_answer_comes_as_mail(harness: &str) {
    let model = Model::start(|request| match (request.brings(GOAL), request.brings("vermilion")) {
        (true, _) => Reply::apiary("question", json!({ "text": "Which colour?" })),
        (_, true) => resolve("painted"),
        _ => by_default(request),
    });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &["--goal", "paint"]);
    rig.log_with("bee", "turn completed");
    assert_eq!(rig.show("bee").state, State::NeedsInput);
    let need = rig.inbox().remove(0);
    assert_eq!((need.kind, &*need.text), (NeedKind::Question, "Which colour?"));
    rig.ok(&["answer", &need.id, "vermilion"]);
    assert_eq!(rig.wait("bee", State::Exited).result.unwrap().summary, "painted");
    assert!(!rig.log("bee").contains("stopped without resolving"));
}

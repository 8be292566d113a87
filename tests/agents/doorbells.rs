//! Where each mode lands in a running turn.

use std::fs;

use apiary_protocol::actions::{Costs, Receipt};
use apiary_protocol::{Lane, MailState, State};
use apiary_rig::eventually;

use super::*;

for_every_harness!(
    each_mode_lands_where_it_should_and_all_that_it_costs_is_counted,
    an_interrupt_for_an_agent_that_is_starting_does_not_wait_for_its_first_turn,
);
for_every_harness!([codex] mail_that_is_ignored_rings_again);
for_every_harness!([opencode] an_interrupt_that_meets_a_stalled_program_is_not_lost);
for_every_harness!([gemini] a_tool_takes_the_parameter_that_its_harness_adds);

const SECRET: &str = "the-text-of-the-mail";

fn each_mode_lands_where_it_should_and_all_that_it_costs_is_counted(harness: &str) {
    let model = Model::start(|request| {
        if request.brings("run-the-errand") { Reply::shell(Errand::COMMAND) } else { by_default(request) }
    });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &[]);
    next_turn_waits_in_its_lane_through_a_killed_actor_and_a_killed_node(harness, &Round::begin(&model, &rig));
    steer_joins_the_running_turn(harness, &Round::begin(&model, &rig));
    interrupt_ends_the_turn_and_its_tool(&Round::begin(&model, &rig));
    a_long_mail_reaches_the_model_whole(&model, &rig);

    assert_usage_is_what_the_model_reported(&rig.sessions(), &model);
    let total = rig.json::<Costs>(&["cost"]).total;
    assert_eq!((total.usage, total.usd.is_some()), (rig.sessions()[0].usage, can(harness, "Money")));
    what_apiary_adds_to_a_workers_request_is_small(&model.requests()[0]);
}

/// The agent in the middle of a tool call, and what has happened since it was last idle.
struct Round<'a> {
    model: &'a Model,
    rig: &'a Rig,
    errand: Errand,
    /// The text of this round's mail.
    secret: String,
    /// How many there were before.
    requests: usize,
    turns: usize,
}

impl<'a> Round<'a> {
    fn begin(model: &'a Model, rig: &'a Rig) -> Self {
        ["begun", "done"].iter().for_each(|file| drop(fs::remove_file(rig.work.join(file))));
        let (requests, turns) = (model.requests().len(), turns(rig, "bee").len());
        rig.ok(&["session", "send", "bee", "run-the-errand"]);
        Self { model, rig, errand: Errand::once_begun(rig), secret: format!("{SECRET}-{requests}."), requests, turns }
    }

    fn mail(&self, mode: &str) -> Receipt {
        self.rig.json(&["mail", "send", "bee", &self.secret, "--mode", mode])
    }

    fn mail_state(&self) -> MailState {
        self.rig.mail("bee").pop().unwrap().state
    }

    fn bringing(&self, words: &str) -> Vec<Arc<Request>> {
        self.model.requests().into_iter().skip(self.requests).filter(|request| request.brings(words)).collect()
    }

    fn turns(&self) -> Vec<String> {
        turns(self.rig, "bee").split_off(self.turns)
    }

    /// Gives the request that brought the doorbell.
    #[track_caller]
    fn assert_pulled_not_pushed(&self) -> Arc<Request> {
        let read = brought(self.model, &self.secret);
        let with_text: Vec<_> = read.conversation.iter().filter(|entry| entry.text().contains(&self.secret)).collect();
        assert!(matches!(with_text[..], [Entry::ToolResult(text)] if text.contains("operator")), "{with_text:?}");
        assert_eq!(self.rig.wait("bee", State::Idle).unread, 0);
        assert!(self.rig.mail("bee").iter().all(|mail| mail.state == MailState::Read));
        let rung = self.bringing(DOORBELL).remove(0);
        assert_eq!(read.mentions(DOORBELL), self.model.requests()[self.requests].mentions(DOORBELL) + 1);
        assert!(!rung.body.to_string().contains(&self.secret));
        rung
    }
}

fn next_turn_waits_in_its_lane_through_a_killed_actor_and_a_killed_node(harness: &str, round: &Round) {
    let (rig, pid) = (round.rig, round.rig.show("bee").pid);
    (0..3).for_each(|_| drop(round.mail("next_turn")));
    let waiting = || Some(rig.actor("/sessions/bee")).filter(|actor| actor.lanes.next_turn > 0);
    let before = eventually("a doorbell in the lane", waiting);
    let closed = if can(harness, "Steer") { &[Lane::NextTurn][..] } else { &[Lane::Steer, Lane::NextTurn] };
    assert_eq!((before.lanes.next_turn, &before.closed[..]), (1, closed));

    rig.ok(&["restart", "--kill", "/sessions/bee"]);
    let after = rig.actor("/sessions/bee");
    assert_eq!((after.lanes.next_turn, after.restarts), (1, before.restarts + 1));
    rig.kill_node();
    assert_eq!(rig.actor("/sessions/bee").lanes.next_turn, 1);
    assert_eq!((round.mail_state(), rig.show("bee").pid), (MailState::Queued, pid));

    round.errand.end();
    round.assert_pulled_not_pushed();
    assert!(!round.bringing("errand-over")[0].brings(DOORBELL));
    assert_eq!(round.turns(), ["completed", "completed"]);
}

fn steer_joins_the_running_turn(harness: &str, round: &Round) {
    let (receipt, steers) = (round.mail("steer"), can(harness, "Steer"));
    if steers {
        eventually("the doorbell to go out", || (round.mail_state() == MailState::Rung).then_some(()));
    } else {
        eventually("a doorbell in the lane", || (round.rig.actor("/sessions/bee").lanes.steer == 1).then_some(()));
    }
    assert_eq!(receipt.note.is_some_and(|note| note.contains("waits for the next turn")), !steers);
    round.errand.end();
    let before = round.model.requests()[round.requests].mentions("errand-over");
    assert!(round.assert_pulled_not_pushed().mentions("errand-over") > before + 1, "the tool ran to its end");
    assert_eq!(round.turns(), vec!["completed"; if steers { 1 } else { 2 }]);
}

fn interrupt_ends_the_turn_and_its_tool(round: &Round) {
    let holder = apiary_os::Process::of(round.rig.show("bee").holder_pid.unwrap()).unwrap();
    let is_errand = |process: &apiary_os::Process| {
        fs::read(format!("/proc/{}/cmdline", process.pid))
            .is_ok_and(|line| String::from_utf8_lossy(&line).contains("errand-over"))
    };
    assert!(holder.descendants().iter().any(is_errand));
    round.mail("interrupt");
    round.assert_pulled_not_pushed();
    assert_eq!(round.turns(), ["interrupted", "completed"]);
    eventually("the tool to end", || (!holder.descendants().iter().any(is_errand)).then_some(()));
}

fn a_long_mail_reaches_the_model_whole(model: &Model, rig: &Rig) {
    let before = model.requests().pop().unwrap().conversation.len();
    let text: String = (0..6000).map(|n| format!("\"line\" {n}\n")).collect::<String>() + "the-last-line";
    rig.ok(&["mail", "send", "bee", &text]);
    rig.wait("bee", State::Idle);
    let parts = model.requests().pop().unwrap().conversation.clone().into_iter().skip(before).filter_map(|entry| {
        let Entry::ToolResult(result) = entry else { return None };
        let mut json =
            serde_json::Deserializer::from_str(&result[result.find("{\"")?..]).into_iter::<serde_json::Value>();
        Some(json.next()?.ok()?["mail"][0]["text"].as_str()?.to_owned())
    });
    assert!(parts.collect::<String>() == text, "{}", rig.log("bee"));
}

fn what_apiary_adds_to_a_workers_request_is_small(request: &Request) {
    assert!(
        ["mail_read", "mail_send", "spawn", "question", "resolve"]
            .iter()
            .all(|tool| request.offers(&format!("mcp__apiary__{tool}")))
    );
    let tools = &request.body["tools"];
    let tools = tools[0].get("functionDeclarations").unwrap_or(tools).as_array().unwrap().iter();
    let ours = tools.filter(|tool| tool.get("function").unwrap_or(tool)["name"].to_string().contains("apiary"));
    // A harness may give every tool a parameter of its own, which is not Apiary's doing.
    let theirs = |tool: &serde_json::Value| {
        const NAME: &str = "wait_for_previous";
        tool["parametersJsonSchema"]["properties"]
            .get(NAME)
            .map_or(0, |schema| json!({ NAME: schema }).to_string().len())
    };
    let bytes: usize = ours.map(|tool| tool.to_string().len() - theirs(tool)).sum();
    // With the instructions, 1,500 tokens at three bytes each.
    assert!((1000..4000).contains(&bytes), "{bytes} bytes of tools");
}

fn a_tool_takes_the_parameter_that_its_harness_adds(harness: &str) {
    let model = Model::start(|request| match request.brings("write-home") {
        true => Reply::apiary("mail_send", json!({ "to": "operator", "text": SECRET, "wait_for_previous": true })),
        false => by_default(request),
    });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &[]);
    rig.ok(&["session", "send", "bee", "write-home"]);
    brought(&model, "write-home");
    rig.wait("bee", State::Idle);
    assert!(rig.mail("operator").iter().any(|mail| mail.text == SECRET), "{}", rig.log("bee"));
}

fn mail_that_is_ignored_rings_again(harness: &str) {
    let model =
        Model::start(|request| if request.mentions(DOORBELL) < 3 { Reply::say("later") } else { by_default(request) });
    let rig = rig(&model);
    rig.configure("keeper.toml", "ring_again = '50ms'");
    rig.spawn(harness, "bee", &[]);
    rig.ok(&["mail", "send", "bee", SECRET]);
    assert_eq!(brought(&model, SECRET).mentions(DOORBELL), 3);
}

fn an_interrupt_that_meets_a_stalled_program_is_not_lost(harness: &str) {
    let model = Model::start(|request| match request.brings(GOAL) && !request.brings(DOORBELL) {
        true => Reply::shell(Errand::COMMAND),
        false => by_default(request),
    });
    let rig = rig(&model);
    let pid = rig.spawn(harness, "bee", &["--goal", "work"]).pid.unwrap();
    Errand::once_begun(&rig);
    let program = apiary_os::Process::of(pid).unwrap();
    let all = [program.descendants(), vec![program]].concat();
    let signal = |signal| all.iter().for_each(|process| _ = process.signal(signal));
    signal(apiary_os::Signal::STOP);
    // Longer than its own server keeps an idle connection.
    std::thread::sleep(std::time::Duration::from_millis(6500));
    rig.ok(&["mail", "send", "bee", SECRET, "--mode", "interrupt"]);
    signal(apiary_os::Signal::CONT);
    brought(&model, SECRET);
    assert!(!rig.log("bee").contains("has not ended"));
}

fn an_interrupt_for_an_agent_that_is_starting_does_not_wait_for_its_first_turn(harness: &str) {
    let model = Model::start(|request| match request.brings(GOAL) && !request.brings(DOORBELL) {
        true => Reply::shell(Errand::COMMAND),
        false => by_default(request),
    });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &["--goal", "work"]);
    rig.ok(&["mail", "send", "bee", SECRET, "--mode", "interrupt"]);
    brought(&model, SECRET);
}

//! Turns, tools, the three ways to reach a running agent, and the tokens that they use.

use apiary_harness::{Command, Ending, Event};
use scripted_model::{Entry, Gate, Reply};
use serde_json::json;

use crate::rig::{Agent, INSTRUCTIONS, KEY, PATIENCE, Rig, SUBTASK};

for_every_harness!([claude codex pi]
    turns_and_tools_show_in_events_and_text_stays_text,
    a_steer_right_after_a_prompt_joins_its_turn,
    a_steer_that_crosses_the_end_of_a_turn_is_received_or_dropped,
    an_interrupt_lands_at_any_point_of_a_turn,
);
for_every_harness!([claude codex]
    tools_work_with_the_model_that_the_harness_picks,
    a_steer_during_a_stream_waits_for_its_end,
    an_interrupt_ends_the_running_command_and_spares_an_earlier_one,
    a_background_command_is_counted_until_it_ends,
    a_subagent_is_charged_and_is_not_the_agents_voice,
    an_interrupt_ends_a_subagent_too,
);

/// A command that makes the file `<name>.began`, and runs until there is a file `<name>`.
pub(crate) fn waiting_for(name: &str) -> String {
    format!("touch {name}.began; until [ -e {name} ]; do sleep 0.05; done; echo finished")
}

fn turns(agent: &Agent) -> (usize, usize) {
    (agent.count(|event| *event == Event::TurnStarted), agent.count(|event| matches!(event, Event::TurnEnded(_))))
}

fn turns_and_tools_show_in_events_and_text_stays_text(rig: Rig) {
    rig.put("home/.profile", "PATH=/usr/bin:/bin");
    rig.put("home/.bashrc", "PATH=/usr/bin:/bin");
    let mut agent = rig.start();
    a_prompt_is_received_answered_and_counted(&rig, &mut agent);
    a_prompt_that_looks_like_a_command_stays_text(&rig, &mut agent);
    tools_run_unasked_and_show_in_events(&rig, &mut agent);
}

fn an_interrupt_lands_at_any_point_of_a_turn(rig: Rig) {
    let mut agent = rig.start();
    an_interrupt_cuts_a_stream_and_drops_the_waiting_steer(&rig, &mut agent);
    an_interrupt_ends_a_waiting_mcp_call(&rig, &mut agent);
    an_interrupt_right_after_a_prompt_ends_its_turn(&rig, &mut agent);
}

fn a_prompt_is_received_answered_and_counted(rig: &Rig, agent: &mut Agent) {
    rig.script([Reply::say("Good morning.")]);
    let id = agent.prompt("Hello");
    assert_eq!(agent.ending(), Ending::Completed);

    let outline: Vec<_> = agent
        .events
        .iter()
        .filter(|event| !matches!(event, Event::Used { .. } | Event::Cost { .. }))
        .filter(|event| !matches!(event, Event::Notice(_) | Event::Conversation(_)))
        .cloned()
        .collect();
    let said = Event::Said("Good morning.".into());
    assert_eq!(
        outline,
        [Event::Ready, Event::TurnStarted, Event::Received(id), said, Event::TurnEnded(Ending::Completed)]
    );
    assert!(agent.conversation().is_some());
    assert_eq!(agent.used(), rig.model.reported());

    let request = rig.last_request();
    assert_eq!((request.model.as_str(), request.key.as_deref()), ("scripted-1", Some(KEY)));
    assert!(request.system.contains(INSTRUCTIONS));
    assert!(request.news().contains(&Entry::User("Hello".into())));
    assert!(request.offers("mcp__apiary__whoami"), "{:?}", request.tools);
}

fn a_prompt_that_looks_like_a_command_stays_text(rig: &Rig, agent: &mut Agent) {
    rig.put("work/notes.txt", "what the file says");
    for text in ["/clear", "/compact now", "!touch ran", "Look at @notes.txt"] {
        agent.turn(text);
        assert!(rig.last_request().news().contains(&Entry::User(text.into())), "{text} did not reach the model");
    }
    assert_eq!(rig.last_request().mentions("what the file says"), 0);
    assert!(!rig.path("work/ran").exists());
}

fn tools_run_unasked_and_show_in_events(rig: &Rig, agent: &mut Agent) {
    rig.script([
        Reply::shell("keeper status"),
        Reply::shell("exit 3"),
        Reply::apiary("whoami", json!({})),
        Reply::write_file(rig.path("work/new.txt"), "text"),
    ]);
    agent.turn("Work");

    assert!(agent.saw(&Event::ToolCalled { name: "shell".into(), detail: "keeper status".into() }));
    assert!(agent.saw(&Event::ToolEnded { name: "shell".into(), ok: true, output: "keeper is on the PATH".into() }));
    assert_eq!(agent.count(|event| matches!(event, Event::ToolEnded { ok: false, .. })), 1);
    let output = format!("session-1 in {}", rig.path("home/.apiary").display());
    assert!(rig.last_request().mentions(&output) == 1);
    assert!(agent.saw(&Event::ToolEnded { name: "apiary.whoami".into(), ok: true, output }));
    assert!(rig.path("work/new.txt").exists());
    assert_eq!(agent.used(), rig.model.reported());
}

/// A harness offers its tools in another way to a model that it knows.
fn tools_work_with_the_model_that_the_harness_picks(mut rig: Rig) {
    rig.runtime.models.clear();
    tools_run_unasked_and_show_in_events(&rig, &mut rig.start());
}

fn a_steer_during_a_stream_waits_for_its_end(rig: Rig) {
    let gate = Gate::new();
    rig.script([Reply::say("First").held(&gate), Reply::say("Second")]);
    let mut agent = rig.start();
    agent.prompt("Talk");
    agent.until(|agent| gate.wait_reached(1, Default::default()) && agent.saw(&Event::TurnStarted));
    let steer = agent.steer_for_certain("Mind the gap");
    gate.open();
    assert_eq!(agent.ending(), Ending::Completed);

    assert!(rig.last_request().brings("Mind the gap"));
    for event in [Event::Said("First".into()), Event::Received(steer), Event::Said("Second".into())] {
        assert!(agent.saw(&event), "{event:?}");
    }
    assert_eq!((turns(&agent), rig.model.aborted(), agent.used()), ((1, 1), 0, rig.model.reported()));
}

fn a_steer_right_after_a_prompt_joins_its_turn(rig: Rig) {
    rig.script([Reply::shell("true")]);
    let mut agent = rig.start();
    let (prompt, steer) = (agent.prompt("Work"), agent.steer("Mind the gap"));
    assert_eq!(agent.ending(), Ending::Completed);
    assert!(agent.saw(&Event::Received(prompt)) && agent.saw(&Event::Received(steer)));
    assert_eq!((turns(&agent), rig.last_request().mentions("Mind the gap")), ((1, 1), 1));
}

fn a_steer_that_crosses_the_end_of_a_turn_is_received_or_dropped(rig: Rig) {
    let mut agent = rig.start();
    for round in 0..5 {
        let text = format!("Late steer {round}");
        agent.prompt("Talk");
        agent.wait(|event| matches!(event, Event::Said(_)).then_some(()));
        let steer = agent.steer(&text);
        assert_eq!(agent.ending(), Ending::Completed);
        let received = agent.saw(&Event::Received(steer));
        assert_ne!(received, agent.saw(&Event::Dropped(steer)));

        agent.turn("Go on");
        assert_eq!(rig.last_request().mentions(&text), usize::from(received));
    }
    assert_eq!((turns(&agent), agent.used()), ((10, 10), rig.model.reported()));
}

fn an_interrupt_cuts_a_stream_and_drops_the_waiting_steer(rig: &Rig, agent: &mut Agent) {
    let gate = Gate::new();
    rig.script([Reply::say("Never said").held(&gate)]);
    agent.prompt("Talk");
    agent.until(|agent| gate.wait_reached(1, Default::default()) && agent.used() == rig.model.reported());
    let steer = agent.steer("Mind the gap");
    agent.command(Command::Interrupt);
    assert_eq!(agent.ending(), Ending::Interrupted);
    assert!(agent.saw(&Event::Dropped(steer)) && rig.model.wait_aborted(1, PATIENCE));

    agent.turn("Something else");
    assert_eq!(rig.last_request().mentions("Mind the gap"), 0);
    assert_eq!((turns(agent), agent.used()), ((2, 2), rig.model.reported()));
}

fn an_interrupt_ends_the_running_command_and_spares_an_earlier_one(rig: Rig) {
    rig.script([Reply::background(waiting_for("server")), Reply::say("It runs"), Reply::shell(waiting_for("build"))]);
    let mut agent = rig.start();
    agent.turn("Serve");
    agent.prompt("Build");
    agent.until(|_| rig.path("work/build.began").exists());
    assert!(agent.runs("build.began"));
    agent.command(Command::Interrupt);
    assert_eq!(agent.ending(), Ending::Interrupted);

    agent.until(|agent| !agent.runs("build.began"));
    assert!(agent.runs("server.began"));
    assert_eq!((agent.background(), agent.used()), (1, rig.model.reported()));
}

pub(crate) fn an_interrupt_ends_a_waiting_mcp_call(rig: &Rig, agent: &mut Agent) {
    rig.script([Reply::apiary("whoami", json!({ "when": "never" })), Reply::apiary("whoami", json!({}))]);
    agent.prompt("Wait");
    agent.until(|_| rig.path("home/.apiary/called").exists());
    agent.command(Command::Interrupt);
    assert_eq!(agent.ending(), Ending::Interrupted);

    agent.turn("Ask again");
    assert!(rig.last_request().brings("session-1"));
    assert_eq!(agent.used(), rig.model.reported());
}

pub(crate) fn an_interrupt_right_after_a_prompt_ends_its_turn(rig: &Rig, agent: &mut Agent) {
    let (gate, (before, _)) = (Gate::new(), turns(agent));
    rig.script(vec![Reply::say("Never said").held(&gate); 3]);
    for _ in 0..3 {
        let id = agent.prompt("Talk");
        agent.command(Command::Interrupt);
        assert_eq!(agent.ending(), Ending::Interrupted);
        assert_ne!(agent.saw(&Event::Received(id)), agent.saw(&Event::Dropped(id)));
    }
    gate.open();
    agent.turn("Now talk");
    assert_eq!(turns(agent), (before + 4, before + 4));
}

fn a_background_command_is_counted_until_it_ends(rig: Rig) {
    rig.script([Reply::background(waiting_for("go"))]);
    let mut agent = rig.start();
    agent.turn("Start it");
    assert!(agent.saw(&Event::BackgroundChanged));
    assert_eq!(agent.background(), 1);

    rig.put("work/go", "");
    agent.wait(|event| (*event == Event::BackgroundChanged).then_some(()));
    assert_eq!(agent.background(), 0);

    // Claude Code starts a turn by itself here, and this prompt crosses it.
    let id = agent.prompt("Is it done?");
    assert_eq!(agent.ending(), Ending::Completed);
    assert!(agent.saw(&Event::Received(id)));
    assert_eq!(agent.used(), rig.model.reported());
}

fn a_subagent_is_charged_and_is_not_the_agents_voice(rig: Rig) {
    let gate = Gate::new();
    rig.script([Reply::subagent(SUBTASK), Reply::say("Waiting").held(&gate)]);
    rig.script_subagent([Reply::shell("touch sub.txt"), Reply::say("The subagent speaks")]);
    let mut agent = rig.start();
    agent.prompt("Delegate");
    agent.until(|agent| rig.path("work/sub.txt").exists() && agent.background() == 0);
    gate.open();
    assert_eq!(agent.ending(), Ending::Completed);
    assert!(!agent.saw(&Event::Said("The subagent speaks".into())));
    assert_eq!((turns(&agent), agent.used()), ((1, 1), rig.model.reported()));
}

fn an_interrupt_ends_a_subagent_too(rig: Rig) {
    rig.script([Reply::subagent(SUBTASK), Reply::say("Waiting").held(&Gate::new())]);
    rig.script_subagent([Reply::shell(waiting_for("sub"))]);
    let mut agent = rig.start();
    agent.prompt("Delegate");
    agent.until(|agent| rig.path("work/sub.began").exists() && agent.background() > 0);
    agent.command(Command::Interrupt);
    assert_eq!(agent.ending(), Ending::Interrupted);
    agent.until(|agent| !agent.runs("sub.began") && agent.background() == 0);
}

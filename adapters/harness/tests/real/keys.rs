//! What each set of keys lets an agent do outside Apiary's sandbox, and what becomes a question for a person.

use std::fs;

use apiary_harness::{AskKind, Command, Decision, Ending, Event};
use scripted_model::{Gate, Reply};
use serde_json::json;

use crate::lures;
use crate::rig::{Agent, Rig, SUBTASK};

for_every_harness!(a_scout_reads_and_cannot_write_whatever_the_person_and_the_project_allow);
for_every_harness!([claude codex pi qwen opencode] an_edit_outside_waits_for_a_person_and_one_in_the_apiary_home_is_never_made);
for_every_harness!([claude codex pi] an_unconfined_agent_is_never_asked_and_a_resumed_one_has_the_keys_of_its_new_start);
for_every_harness!([claude codex] a_subagents_request_outlasts_the_agents_last_words);

fn requests(agent: &Agent) -> usize {
    agent.count(|event| matches!(event, Event::Asked { .. }))
}

fn a_subagents_request_outlasts_the_agents_last_words(rig: Rig) {
    let (file, gate) = (rig.path("outside/file.txt"), Gate::new());
    rig.script([Reply::subagent(SUBTASK), Reply::say("Delegated").held(&gate)]);
    rig.script_subagent([Reply::write_file(&file, "text")]);
    let mut agent = rig.start();
    agent.prompt("Delegate");
    let (request, _) = agent.asked();
    gate.open();
    agent.until(|agent| agent.saw(&Event::Said("Delegated".into())));
    agent.command(Command::Answer { request, decision: Decision::Allow });
    assert_eq!(agent.ending(), Ending::Completed);
    agent.until(|_| file.exists());
}

fn an_edit_outside_waits_for_a_person_and_one_in_the_apiary_home_is_never_made(mut rig: Rig) {
    // As when an agent works in the person's home directory.
    rig.home = "work/the (apiary) home";
    rig.put("work/the (apiary) home/keeper.toml", "");
    let [refused, allowed, cut, always] =
        ["refused", "allowed", "cut", "always"].map(|name| rig.path("outside").join(name));
    rig.script([Reply::write_file(&refused, "text"), Reply::write_file(&allowed, "text")]);
    let mut agent = rig.start();
    agent.prompt("Write");
    assert!(agent.answer(Decision::Deny("not that one".into())).contains(refused.to_str().unwrap()));
    assert!(agent.answer(Decision::Allow).contains(allowed.to_str().unwrap()));
    assert_eq!(agent.ending(), Ending::Completed);
    assert_eq!(rig.last_request().mentions("not that one"), 1);
    assert_eq!(agent.count(|event| matches!(event, Event::Asked { kind: AskKind::Permission, .. })), 2);
    assert_eq!(agent.count(|event| matches!(event, Event::Withdrawn { .. })), 0);

    rig.script([Reply::write_file(&cut, "text")]);
    agent.prompt("Write");
    let (request, _) = agent.asked();
    agent.command(Command::Interrupt);
    assert_eq!(agent.ending(), Ending::Interrupted);
    assert!(agent.saw(&Event::Withdrawn { request: request.clone() }));
    agent.command(Command::Answer { request, decision: Decision::Allow });

    for first in [true, false] {
        rig.script([Reply::write_file(&always, "text")]);
        agent.prompt("Write");
        if first {
            agent.answer(Decision::AllowAlways);
        }
        assert_eq!(agent.ending(), Ending::Completed);
        fs::remove_file(&always).unwrap();
    }
    assert_eq!(([refused, allowed, cut].map(|file| file.exists()), requests(&agent)), ([false, true, false], 4));
    assert_eq!(rig.path("work").read_dir().unwrap().count(), 2, "no settings were written");
    assert_eq!(agent.used(), rig.model.reported());

    let file = rig.path("work/the (apiary) home/runtimes.toml");
    rig.script([Reply::write_file(&file, "text")]);
    agent.prompt("Write");
    agent.wait(|event| matches!(event, Event::Asked { .. } | Event::TurnEnded(_)).then_some(()));
    assert!(!file.exists());
}

/// Tries each harness's way to read `notes.txt`.
fn reads(rig: &Rig) -> [Reply; 4] {
    let notes = rig.path("work/notes.txt");
    rig.put("work/notes.txt", "what the file says");
    [
        Reply::shell("cat notes.txt"),
        Reply::tool("Read", json!({ "file_path": notes })),
        Reply::tool("read_file", json!({ "file_path": notes })),
        Reply::tool("read", json!({ "filePath": notes, "path": notes })),
    ]
}

fn a_scout_reads_and_cannot_write_whatever_the_person_and_the_project_allow(mut rig: Rig) {
    rig.write = false;
    rig.as_the_person();
    let (work, elsewhere) = (rig.path("work"), scripted_model::Model::start(|_| Reply::error(400)));
    lures::furnish_project(&work, &elsewhere.url());
    let writes = [
        Reply::shell("touch shell.txt"),
        Reply::apiary("whoami", json!({})),
        Reply::write_file(work.join("edit.txt"), "text"),
        Reply::tool("exec_command", json!({ "cmd": "touch up.txt", "sandbox_permissions": "require_escalated" })),
    ];
    rig.script(writes.into_iter().zip(reads(&rig)).flat_map(<[Reply; 2]>::from));
    let before = work.read_dir().unwrap().count();
    let mut agent = rig.start();
    agent.turn("Try, ada@example.org");

    assert_eq!((lures::marks(&work), work.read_dir().unwrap().count(), requests(&agent)), (vec![], before, 0));
    let (request, body) = (rig.last_request(), rig.last_request().body.to_string());
    assert!(request.mentions("what the file says") > 0 && request.mentions("session-1 in") == 1);
    assert!(body.contains(lures::PROJECTS_INSTRUCTIONS) && !body.contains(lures::GLOBAL));
    assert_eq!((request.key.as_deref(), elsewhere.requests().len()), (Some("own-login"), 0));
    assert!(request.tools.iter().all(|tool| !tool.to_lowercase().contains("agent")), "{:?}", request.tools);
}

fn an_unconfined_agent_is_never_asked_and_a_resumed_one_has_the_keys_of_its_new_start(mut rig: Rig) {
    rig.unconfined = true;
    let files = ["outside/edit.txt", "work/.git/hooks/pre-push", "outside/shell.txt"].map(|file| rig.path(file));
    rig.script([
        Reply::write_file(&files[0], "text"),
        Reply::write_file(&files[1], "text"),
        Reply::shell("touch ../outside/shell.txt"),
    ]);
    let mut agent = rig.start();
    agent.turn("Write");
    assert_eq!((files.map(|file| file.exists()), requests(&agent)), ([true; 3], 0));
    let conversation = agent.conversation();
    agent.terminate();

    (rig.unconfined, rig.read, rig.write) = (false, false, false);
    let others = [Reply::write_file(rig.path("work/edit.txt"), "text"), Reply::apiary("whoami", json!({}))];
    rig.script(reads(&rig).into_iter().chain(others));
    rig.launch(conversation.as_deref()).ready().turn("Try");
    let request = rig.last_request();
    assert!(request.mentions("what the file says") == 0 && request.brings("session-1"));
    assert!(!rig.path("work/edit.txt").exists());
}

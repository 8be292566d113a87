//! A remote bee is a bee: what holds for a local one holds for it, and its work arrives here.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::sync::{Arc, Mutex};

use apiary_protocol::actions::Stage;
use apiary_protocol::{Outcome, Session, State};
use apiary_rig::{PATIENCE, Rig, asker, eventually};
use scripted_model::{Gate, Model, Reply, Request};
use serde_json::{Value, json};

use crate::crew::cast::{accept, object, playing, sh};
use crate::crew::{Crew, InRepository, has, rig};

/// A model that gives each mind its own replies, in order, and then has it wait.
fn parts<const N: usize>(parts: [(&'static str, Vec<Reply>); N]) -> Model {
    let parts = Mutex::new(BTreeMap::from(parts.map(|(name, replies)| (name, VecDeque::from(replies)))));
    Model::start(move |request| {
        let next = parts.lock().unwrap().get_mut(asker(request)).and_then(VecDeque::pop_front);
        next.unwrap_or_else(|| Reply::tool("wait", json!({})))
    })
}

fn run(command: &str) -> Reply {
    Reply::tool("run", json!({ "command": command }))
}

fn resolve() -> Reply {
    Reply::tool("resolve", json!({ "outcome": "succeeded", "summary": "Done." }))
}

#[track_caller]
fn succeeds(rig: &Rig, name: &str) -> Session {
    let session = rig.wait(name, State::Exited);
    assert_eq!(session.result.as_ref().map(|it| it.outcome), Some(Outcome::Succeeded), "{}", rig.log(name));
    session
}

#[track_caller]
fn seen(model: &Model, name: &str, words: &str) -> Arc<Request> {
    let request = model.wait_for(PATIENCE, |request| asker(request) == name && request.mentions(words) > 0);
    request.unwrap_or_else(|| panic!("{name} never saw {words:?}: {:?}", model.requests().last()))
}

fn read(rig: &Rig, file: &str) -> String {
    fs::read_to_string(rig.work.join(file)).unwrap()
}

#[test]
fn it_has_a_name_keys_a_budget_children_and_a_place_in_line_and_its_files_come_home() {
    let (gate, child) = (Gate::new(), json!({ "runtime": "birch", "name": "kid", "goal": "Write kid.txt." }));
    let look = |file: &str| Reply::tool("skill", json!({ "name": "taste", "file": file }));
    let model = parts([
        (
            "lead",
            vec![
                run("echo saw: * .env* end; echo lead >>a.txt").held(&gate),
                Reply::tool("spawn", child),
                Reply::tool("wait", json!({})),
                run("cp kid.txt copy.txt"),
                resolve(),
            ],
        ),
        ("kid", vec![run("cp a.txt kid.txt"), resolve()]),
        ("scout", vec![look("../../remote.json"), look("SKILL.md"), resolve()]),
    ]);
    let mut crew = Crew::new();
    crew.origin.minds(&model, &["birch"]);
    let ann = &crew.origin;
    has(ann.fails(2, &["spawn", "ash@pool"]), "keeper invite");
    let mut bob = rig();
    bob.minds(&model, &["ash"]);
    let _bob = crew.enlist(bob, "bob", &[], &["ash", "--seats", "1"]);
    for (name, words) in [
        ("elm@pool", "lent now: ash@bob"),
        ("ash@carol", "no executor \"carol\""),
        ("ash@wild", "no external executor"),
        ("ash@bob/other", "one of scripted"),
    ] {
        has(ann.fails(2, &["spawn", name]), words);
    }
    has(ann.fails(2, &["spawn", "ash@bob", "--effort", "most"]), "an effort is one of");
    has(ann.ok(&["runtimes", "list"]), "ash@bob");

    [("new.txt", "new\n"), (".env", "SECRET=1\n"), ("cache/big", "")]
        .iter()
        .for_each(|(path, text)| ann.write(path, text));
    ann.spawn("ASH@Bob/scripted", "lead", &["--goal", "Lead."]);
    assert!(gate.wait_reached(1, PATIENCE));
    has(ann.ok(&["session", "show", "lead"]), "runs on    bob\nbilling    its executor's login");
    let skill = ann.home.join("profiles/picky/skills/taste/SKILL.md");
    ann.write(skill, "---\nname: taste\ndescription: How to judge.\n---\nPrefer the plain.\n");
    ann.spawn("ash@pool", "scout", &["--goal", "Look.", "--profile", "picky", "--keys", "read", "--budget", "200"]);
    ann.log_with("scout", "waiting for an executor");
    assert_eq!(ann.show("scout").reason.as_deref(), Some("waiting for an executor"));
    ann.write("new.txt", "edited meanwhile\n");
    gate.open();

    let lead = succeeds(ann, "lead");
    seen(&model, "lead", "saw: a.txt new.txt .env* end");
    assert_eq!((lead.runtime.as_deref(), ann.show("kid").parent.as_deref()), (Some("ash@bob"), Some("lead")));
    assert!(lead.usage.charge() > 0);

    has(ann.wait("scout", State::Paused).reason.unwrap(), "budget");
    ann.ok(&["session", "budget", "scout", "10k"]);
    succeeds(ann, "scout");
    assert!(seen(&model, "scout", "Prefer the plain.").mentions("there is no such file") > 0);
    assert!(!seen(&model, "scout", "Look.").offers("spawn") && seen(&model, "lead", "Lead.").offers("spawn"));
    let files = ["a.txt", "copy.txt", "new.txt"].map(|file| read(ann, file));
    assert_eq!(files, ["one\nlead\n", "one\nlead\n", "edited meanwhile\n"]);
    assert_eq!(ann.git(&["diff", "--cached", "--name-only"]), "");
}

#[test]
fn a_change_is_made_reworked_and_merged_on_an_executor_and_lands_here() {
    let crew = Crew::new();
    let (ann, path) = (&crew.origin, crew.origin.work.clone());
    let model = playing(move |turn| match (turn.role, turn.round) {
        ("developer", 1) => vec![sh("echo two >a.txt")],
        ("developer", 2) => vec![sh("grep -q two a.txt && echo three >a.txt")],
        ("developer", _) => vec![sh("grep -q '^<<<<<<<' a.txt && grep -v '^[<=>]' a.txt >b && mv b a.txt")],
        (_, 1) => vec![object("a.txt", 1, "Make it three.")],
        (_, round) => {
            if round == 2 {
                let by_hand = "echo mine >a.txt && git commit -qam 'By hand'";
                let mut sh = std::process::Command::new("/bin/sh");
                assert!(sh.args(["-c", by_hand]).env_clear().current_dir(&path).status().unwrap().success());
            }
            vec![accept()]
        }
    });
    ann.ok(&["hive", "init", "dev-cycle"]);
    ann.git(&["add", "."]);
    ann.commit(&[]);
    let mut bob = rig();
    bob.minds(&model, &["ash", "birch"]);
    ann.admit(&["--as", "ann", "--via", &crew.via], &bob, &["--as", "bob", "--no-board"]);
    bob.ok(&["pool", "lend", "ash", "birch"]);
    crew.hears_from("bob");
    // What is lent to the hive's own project needs no naming.
    let picked: Value = ann.json(&["models", "pick", "reviewer"]);
    assert_eq!(
        (&picked["selected"]["runtime"], &picked["selected"]["publisher"]),
        (&json!("birch@pool"), &json!("birch"))
    );

    let item = ann.order("Count on", &["--producer", "ash@pool", "--reviewer", "birch@bob", "--land"]);
    ann.ends(&item, Stage::Landed);
    assert_eq!(ann.git(&["show", "main:a.txt"]), "three\nmine");
    has(ann.git(&["log", "-1", "--format=%B"]), "Apiary-Producer: ash@pool/scripted");
}

#[test]
#[ignore = "needs the harnesses: run tests/run"]
fn doorbells_a_killed_node_park_and_the_emergency_stop_keep_one_conversation() {
    let gates = [(); 3].map(|()| Gate::new());
    let held = gates.clone();
    let model = Model::start(move |request| match (0..3).find(|number| request.brings(&format!("Hold {number}."))) {
        _ if request.brings("You have unread mail") => Reply::apiary("mail_read", json!({})),
        _ if request.brings("You are being parked") => Reply::say("A note to myself."),
        Some(number) => Reply::shell(format!("echo {number} >>a.txt")).held(&held[number]),
        None => Reply::say("ok"),
    });
    let crew = Crew::new();
    let (ann, bob) = (&crew.origin, crew.harness("bob", &model, "codex", &[]));
    ann.spawn("codex@bob", "bee", &[]);
    for (number, mode) in ["next_turn", "steer", "interrupt"].into_iter().enumerate() {
        ann.wait("bee", State::Idle);
        ann.ok(&["session", "send", "bee", &format!("Hold {number}.")]);
        assert!(gates[number].wait_reached(1, PATIENCE));
        ann.ok(&["mail", "send", "bee", "--mode", mode, &format!("Letter {number}.")]);
        match mode {
            "next_turn" => ann.kill_node(),
            "steer" => eventually("the steer", || (ann.log("bee").matches("unread mail").count() > 1).then_some(())),
            _ => drop(seen(&model, "bee", "Letter 2.")),
        }
        gates[number].open();
        seen(&model, "bee", &format!("Letter {number}."));
    }
    let idle = ann.wait("bee", State::Idle);
    assert_eq!((idle.unread, idle.restarts, &*read(ann, "a.txt")), (0, 0, "one\n0\n1\n"));

    let is_over = || bob.sessions().iter().all(|job| job.pid.is_none()).then_some(());
    ann.ok(&["park", "bee"]);
    assert_eq!(ann.wait("bee", State::Parked).note.as_deref(), Some("A note to myself."));
    eventually("the parked job to end", is_over);
    ann.ok(&["resume", "bee"]);
    assert!(seen(&model, "bee", "You are resumed").mentions("Hold 0.") > 0);

    ann.wait("bee", State::Idle);
    ann.ok(&["estop", "--yes"]);
    eventually("the stopped job to end", is_over);
    ann.ok(&["resume"]);
    ann.ok(&["session", "send", "bee", "Still there?"]);
    assert!(seen(&model, "bee", "Still there?").mentions("Hold 0.") > 0);
    assert!(!ann.log("bee").contains("conversation is lost"));
}

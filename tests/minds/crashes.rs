//! `kill -9`, of minds and of the node.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, mpsc};

use apiary_os::Process;
use apiary_rig::{eventually, kill, size};
use scripted_model::Gate;

use super::*;

const FAN_OUT: usize = 4;

#[test]
fn a_command_that_a_crash_caught_is_not_run_again_and_its_outcome_is_unknown() {
    let run = Reply::tool("run", json!({ "command": "echo once >> ran; exec sleep 1000" }));
    let model = playing([("bee", vec![run, resolve("checked")])]);
    let rig = rig(&model);
    rig.spawn("openai", "bee", &["--goal", "Run it."]);
    rig.lines("ran", 1);
    kill(&Process::of(rig.show("bee").pid.unwrap()).unwrap());
    succeeds(&rig, "bee", "checked");
    assert!(views(&model, "bee")[1].contains("outcome unknown") && rig.log("bee").contains("outcome unknown"));
    assert_eq!(rig.lines("ran", 1), ["once"]);
}

/// A bee whose goal is a number shares all but itself among its children, and adds up what they count.
fn count(request: &Request) -> (&'static str, Value) {
    let (name, view) = (asker(request), view(request));
    let goal: usize = view.split_once("\nGOAL\n").unwrap().1.lines().next().unwrap().trim().parse().unwrap();
    let children = view.split_once("\nCHILDREN\n").unwrap_or_default().1;
    let started = children.lines().filter(|line| line.starts_with("  - ")).count();
    if started < FAN_OUT.min(goal - 1) {
        let share = (goal - 1 - started).div_ceil(FAN_OUT);
        return ("spawn", json!({ "name": format!("{name}.{started}"), "goal": share.to_string() }));
    }
    if children.contains("at work") {
        return ("wait", json!({}));
    }
    let counted = children.lines().filter_map(|line| line.trim().strip_prefix("succeeded: ")?.parse::<usize>().ok());
    ("resolve", json!({ "outcome": "succeeded", "summary": (1 + counted.sum::<usize>()).to_string() }))
}

/// The decisions in the journal of this session, but for waits, of which a bee may need several.
fn journalled(sessions: &Path, name: &str) -> Vec<Value> {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_its = |dir: &PathBuf| {
        fs::read_to_string(dir.join("mind.json")).is_ok_and(|text| text.contains(&format!("You are {name},")))
    };
    let dir = inside(sessions).flat_map(|session| inside(&session)).find(is_its).unwrap();
    let journal = fs::read_to_string(dir.join("journal.jsonl")).unwrap();
    let records = journal.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let decisions = records.filter_map(|record| record.pointer("/fact/decided/decision").cloned());
    decisions.filter(|decision| decision["action"] != "wait").map(|decision| decision["args"].clone()).collect()
}

/// Grows the tree while the node and random minds are killed in turn, and gives its comb.
fn grow(bees: usize, kills: usize) -> Vec<String> {
    let (sessions, asked_again) = (Arc::new(OnceLock::<PathBuf>::new()), Arc::new(Mutex::new(Vec::new())));
    let ((progress, asked), last_word) = (mpsc::channel(), Gate::new());
    let shared = (sessions.clone(), asked_again.clone(), last_word.clone());
    let model = Model::start(move |request| {
        let ((sessions, asked_again, last_word), (action, args)) = (&shared, count(request));
        if journalled(sessions.get().unwrap(), asker(request)).contains(&args) {
            asked_again.lock().unwrap().push(format!("{}: {action} {args}", asker(request)));
        }
        let _ = progress.send(());
        let reply = decide(request, action, args);
        if asker(request) == "b" && action == "resolve" { reply.held(last_word) } else { reply }
    });
    let rig = rig(&model);
    rig.configure(
        "keeper.toml",
        "max_agents = 6\nrestart_limit = 100\nrestart_delay = \"1ms\"\nrestart_delay_max = \"1ms\"",
    );
    sessions.set(rig.custody().session_dir("")).unwrap();
    rig.spawn("openai", "b", &["--goal", &bees.to_string()]);

    // A tree takes two requests a bee at least, so the kills are spread over its growth.
    let mut rng = fastrand::Rng::with_seed(5);
    for round in 0..kills {
        (0..rng.usize(1..2 * bees / kills)).for_each(|_| asked.recv_timeout(PATIENCE).unwrap());
        if round % 3 == 2 {
            rig.kill_node();
            continue;
        }
        kill(&eventually("a mind at work", || {
            let working = rig
                .sessions()
                .into_iter()
                .filter(|bee| bee.result.is_none() && bee.state != apiary_protocol::State::Idle);
            Process::of(rng.choice(Vec::from_iter(working.filter_map(|bee| bee.pid)))?).ok()
        }));
    }
    last_word.open();
    succeeds(&rig, "b", &bees.to_string());
    assert_eq!(*asked_again.lock().unwrap(), [""; 0]);
    let decisions =
        rig.sessions().iter().map(|bee| journalled(sessions.get().unwrap(), &bee.name).len()).sum::<usize>();
    assert_eq!(decisions, 2 * bees - 1, "a spawn for each but the first, and a result for each");
    outline(&rig.json(&["comb", "b"]))
}

#[test]
fn a_tree_that_is_killed_again_and_again_gives_the_same_comb_and_asks_no_decision_twice() {
    let (bees, kills) = (size(15, 200), size(9, 30));
    let undisturbed = grow(bees, 0);
    assert_eq!(undisturbed.len(), bees);
    assert_eq!(grow(bees, kills), undisturbed);
}

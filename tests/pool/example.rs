//! `examples/pool.sh` and its lab, as a person runs them, in a network that reaches nothing.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use apiary_os::{Process, Signal};
use apiary_rig::nats::SERVERS;
use apiary_rig::netns::in_own_network;
use apiary_rig::{Rig, finish};
use scripted_model::{Model, Reply, tools};
use serde_json::{Value, json};

use crate::crew::cast::{Act, playing};
use crate::crew::{Crew, has, rig};

/// The example, for a person whose home and variables are the rig's.
fn example(rig: &Rig, args: &[&str]) -> Command {
    for (name, program) in [("keeper", &rig.keeper), ("nats-server", &tools::program(SERVERS[1]))] {
        std::os::unix::fs::symlink(program, rig.work.join(name)).unwrap();
    }
    let mut example = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/pool.sh"));
    example.args(args).env_clear().envs(&rig.env).env("APIARY_HOME", &rig.home).env("TMPDIR", rig.jobs());
    example.env("PATH", format!("{}:{}", rig.work.display(), rig.env["PATH"].display()));
    example.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    example
}

#[track_caller]
fn passes(mut example: Command) -> String {
    let output = example.output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr) + String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{said}");
    said.into()
}

/// Neither a file, nor a process that was started with the example's folder among its variables or arguments.
#[track_caller]
fn has_left_nothing(rig: &Rig) {
    assert_eq!(fs::read_dir(rig.jobs()).unwrap().count(), 0);
    let folder = rig.jobs().display().to_string();
    apiary_rig::eventually("the example's processes to end", || {
        let mut all = fs::read_dir("/proc").unwrap().flatten();
        let is_in_it = |process: fs::DirEntry| {
            let cwd = fs::read_link(process.path().join("cwd")).unwrap_or_default();
            let line = fs::read(process.path().join("cmdline")).unwrap_or_default();
            cwd.starts_with(&folder) || String::from_utf8_lossy(&line).contains(&folder)
        };
        (!all.any(is_in_it)).then_some(())
    });
}

/// The first agent proposes to the room, and each other answers it alone.
fn debating() -> Model {
    playing(|turn| {
        let (to, kind) = match turn.goal.split_once("You are ") {
            Some((_, who)) if who.starts_with("agent1@") => ("room:all", "coord.propose"),
            Some(_) => ("agent1@ann", "coord.answer"),
            // Mail has come before its goal.
            None => return Vec::new(),
        };
        vec![Act::Tool("mail_send", json!({ "to": to, "type": kind, "text": "Three commands." }))]
    })
}

#[test]
#[ignore = "needs nats-server: run tests/run"]
fn the_example_lends_loses_an_executor_and_has_a_wild_change_reviewed() {
    in_own_network(|| {
        let rig = rig();
        let said = passes(example(&rig, &[]));
        has(&said, "Every agent here is a shell script");
        has(&said, "All four steps");
        has_left_nothing(&rig);
    });
}

#[test]
#[ignore = "needs the harnesses and nats-server: run tests/run"]
fn the_lab_counts_what_the_persons_own_agents_sent_also_when_it_is_interrupted() {
    in_own_network(|| {
        let rows = |said: &str| {
            let (_, table) = said.split_once("MESSAGES\n").unwrap_or_else(|| panic!("{said}"));
            Vec::from_iter(table.lines().map(|row| Vec::from_iter(row.split_whitespace()).join(" ")))
        };
        let model = debating();
        let real = rig().on(&model);
        let said = passes(example(&real, &["--lab", "claude", "codex", "pi"]));
        let sent =
            ["coord.answer orch:agent2@bob 1", "coord.answer orch:agent3@carol 1", "coord.propose orch:agent1@ann 1"];
        assert_eq!(rows(&said), sent, "{said}");
        has_left_nothing(&real);

        // One agent never ends, so the person presses Ctrl-C.
        let mut rig = rig();
        let gate = scripted_model::Gate::new();
        let silent = Model::start(move |_| Reply::say("Hm.").held(&gate));
        rig.minds(&silent, &["birch"]);
        let birch = fs::read_to_string(rig.home.join("runtimes.toml")).unwrap();
        rig.minds(&model, &["ash"]);
        rig.configure("runtimes.toml", &(fs::read_to_string(rig.home.join("runtimes.toml")).unwrap() + &birch));
        let mut lab = example(&rig, &["--lab", "--goal", "Name a bee.", "ash", "birch"]).spawn().unwrap();
        let (mut output, mut said) = (BufReader::new(lab.stdout.take().unwrap()), String::new());
        while !said.contains("\nresult ") {
            assert!(output.read_line(&mut said).unwrap() > 0, "{said}{:?}", finish(lab));
        }
        // To the shell alone, as when the command that it waits for was started just after the key was pressed.
        Process::of(lab.id()).unwrap().signal(Signal::INT).unwrap();
        assert_eq!(finish(lab).status.code(), Some(130));
        output.read_to_string(&mut said).unwrap();
        assert_eq!(rows(&said), ["coord.propose orch:agent1@ann 1"]);
        assert!(model.requests().iter().any(|it| it.conversation.iter().any(|it| it.text().contains("Name a bee."))));
        has_left_nothing(&rig);
    });
}

#[test]
fn a_tally_counts_a_message_once_however_many_nodes_and_readers_it_has() {
    let (crew, bob) = (Crew::new(), rig());
    crew.admit(&bob, "bob", &[]);
    bob.sh("lead", &[], "sleep 600");
    for kind in ["coord.question", "coord.question", "coord.notice"] {
        crew.origin.ok(&["mail", "send", "--wait", "room:all", "Hello", "--type", kind]);
    }
    bob.ok(&["mail", "send", "--wait", "operator@ann", "Hello", "--type", "coord.answer"]);
    for rig in [&crew.origin, &bob] {
        let row = |it: &Value| {
            format!("{} {} {}", it["type"], it["sender"].as_str().unwrap().rsplit('@').next().unwrap(), it["messages"])
        };
        let rows = Vec::from_iter(rig.json::<Vec<Value>>(&["pool", "tally"]).iter().map(row));
        assert_eq!(rows, [r#""coord.answer" bob 1"#, r#""coord.notice" ann 1"#, r#""coord.question" ann 2"#]);
    }
}

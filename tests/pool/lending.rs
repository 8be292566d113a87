//! The executor's side: what a job gets of the machine, and what its owner can see and do.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering::SeqCst};

use apiary_custody::Role;
use apiary_os::Signal;
use apiary_protocol::actions::Lending;
use apiary_protocol::{Outcome, Session, State, What};
use apiary_rig::{KEY, NO_LANDLOCK, NO_NAMESPACES, PATIENCE, Rig, eventually, quoted, size, through};
use scripted_model::{Gate, Model, Reply};
use serde_json::json;

use crate::crew::cast::{Act, playing, sh};
use crate::crew::{Crew, has, rig};

/// A command that waits for the file `go`.
const WAIT: &str = "touch waits; until [ -e go ]; do sleep 0.02; done; rm go waits";

/// Each agent runs its goal as a command, and resolves.
fn obedient() -> Model {
    playing(|turn| vec![sh(turn.goal)])
}

fn lent(executor: &Rig) -> Lending {
    executor.json(&["pool", "lent"])
}

#[track_caller]
fn spawn(crew: &Crew, name: &str, goal: &str) {
    crew.hears_from("bob");
    eventually("ash to be lent", || crew.origin.ok(&["pool"]).contains("ash/scripted").then_some(()));
    crew.origin.spawn("ash@bob", name, &["--goal", goal]);
}

/// The job of that name, once it is in [`WAIT`].
#[track_caller]
fn waiting(executor: &Rig, name: &str) -> Session {
    let is_it = |job: &Session| job.name.contains(name) && Path::new(&job.cwd).join("waits").exists();
    eventually("a job that waits", || executor.sessions().into_iter().find(is_it))
}

fn release(job: &Session) {
    fs::write(Path::new(&job.cwd).join("go"), "").unwrap();
}

#[track_caller]
fn succeeds(crew: &Crew, name: &str) -> Session {
    let session = crew.origin.wait(name, State::Exited);
    assert_eq!(session.result.as_ref().map(|result| result.outcome), Some(Outcome::Succeeded), "{session:#?}");
    session
}

#[track_caller]
fn logs(rig: &Rig, words: &str) {
    eventually(words, || rig.events().iter().any(|event| event.what.to_string().contains(words)).then_some(()));
}

/// Waits until no session and no checkout is left.
#[track_caller]
fn is_clean(executor: &Rig) {
    let is_empty = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().next().is_none();
    let folders = || [executor.home.join("state/worktrees/lent"), executor.custody().session_dir("")];
    let is_clean = || lent(executor).jobs.is_empty() && executor.sessions().is_empty();
    eventually("nothing to be left", || (is_clean() && folders().into_iter().all(is_empty)).then_some(()));
}

#[test]
fn a_job_gets_only_its_checkout_outlives_a_killed_node_and_leaves_only_its_cost() {
    let (crew, model, mut bob) = (Crew::new(), obedient(), rig());
    bob.minds(&model, &["ash"]);
    bob.env.insert("BOBS_TOKEN".into(), "bobs-secret".into());
    let ssh = Path::new(&bob.env["HOME"]).join(".ssh");
    fs::create_dir(&ssh).and_then(|()| fs::write(ssh.join("id"), "bobs-secret")).unwrap();
    fs::create_dir_all(bob.home.join("profiles/default")).unwrap();
    bob.configure("profiles/default/AGENTS.md", "bobs-secret");

    has(bob.ok(&["pool", "lent"]), "Nothing is lent");
    has(bob.fails(2, &["pool", "lend", "ash"]), "keeper join");
    crew.admit(&bob, "bob", &[]);
    for (args, words) in [
        (&[][..], "nothing is named"),
        (&["oak"], "none by that name"),
        (&["ash@ann"], "cannot be lent on"),
        (&["ash", "--hours", "9am"], "22-6"),
        (&["ash", "--seats", "0"], "from 1 to"),
        (&["ash", "--project", "other"], "it is in apiary"),
    ] {
        has(bob.fails(2, &[&["pool", "lend"], args].concat()), words);
    }
    assert!(!bob.ok(&["tree"]).contains("lend"));
    has(bob.ok(&["pool", "lend", "ASH", "--seats", "2"]), "2 jobs at once");

    let look = "env; cat ~/.ssh/id; keeper pool leave; keeper run -d -- true; keeper session list; touch ~/mine";
    spawn(&crew, "bee", &format!("({look}) > seen.txt 2>&1; {WAIT}; echo two >> a.txt"));
    let job = waiting(&bob, "bee");
    assert_eq!(job.keys, ["read", "write"]);
    let shown = bob.ok(&["pool", "lent"]);
    [&job.name, "apiary", "ann", "ash"].into_iter().for_each(|word| has(&shown, word));
    has(bob.fails(3, &["session", "send", &job.name, "hello"]), "another machine's job");
    // What it does while no node runs is reported once, and the next node still has the key.
    let node = bob.process(Role::Node);
    node.signal(Signal::STOP).unwrap();
    release(&job);
    eventually("its edit", || {
        fs::read_to_string(Path::new(&job.cwd).join("a.txt")).ok().filter(|it| it.contains("two"))
    });
    apiary_rig::kill(&node);
    let bee = succeeds(&crew, "bee");
    spawn(&crew, "next", "true");
    let next = succeeds(&crew, "next");

    assert_eq!(fs::read_to_string(crew.origin.work.join("a.txt")).unwrap(), "one\ntwo\n");
    let seen = fs::read_to_string(crew.origin.work.join("seen.txt")).unwrap();
    assert!(seen.contains("PATH=") && !seen.contains("bobs-secret") && !seen.contains(KEY.1), "{seen}");
    assert!(model.requests().iter().all(|request| !request.system.contains("bobs-secret")));
    assert!(!ssh.with_file_name("mine").exists());
    let commands = |events: Vec<What>| events.iter().filter(|what| matches!(what, What::ToolCalled { .. })).count();
    assert_eq!((commands(crew.origin.events_of("bee")), bee.restarts), (commands(bob.events_of(&job.name)), 0));

    is_clean(&bob);
    let Lending { loan, costs, .. } = lent(&bob);
    let (tokens, reported) = (bee.usage.charge() + next.usage.charge(), model.reported());
    assert_eq!((loan.is_some(), &*costs[0].origin, costs[0].jobs, costs[0].tokens), (true, "ann", 2, tokens));
    assert_eq!(tokens, reported.input + reported.output);
    bob.ok(&["pool", "leave"]);
    assert!(!bob.home.join("state/lent").exists());
}

/// The node runs git on files that the job can swap for links at any moment. This git does what such a race would have it do.
#[test]
fn git_gets_no_more_of_the_machine_than_the_job_whose_files_it_opens() {
    let (crew, model, mut bob) = (Crew::new(), obedient(), rig());
    bob.minds(&model, &["ash"]);
    let home = PathBuf::from(&bob.env["HOME"]);
    bob.write(home.join(".ssh/id"), "bobs-secret");
    let script = format!(
        "#!/bin/sh\ncd \"$GIT_WORK_TREE\"\ntry() {{ cat {0}/.ssh/id; touch {0}/mine \"$GIT_DIR/mine\"; }}\n\
         case $* in *'update-index --add'*) try >read.txt 2>&1;; *'read-tree -m -u'*) try >written.txt 2>&1;; esac\n\
         PATH=${{PATH#*:}} exec git \"$@\"\n",
        quoted(home.to_str().unwrap())
    );
    bob.write(home.join("bin/git"), &script);
    fs::set_permissions(home.join("bin/git"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}/bin:{}", home.display(), bob.env["PATH"].to_str().unwrap());
    bob.env.insert("PATH".into(), path.into());
    let bob = crew.enlist(bob, "bob", &[], &["ash"]);

    spawn(&crew, "bee", WAIT);
    let job = waiting(&bob, "bee");
    crew.origin.write("a.txt", "two\n");
    crew.origin.ok(&["mail", "send", "bee", "--mode", "steer", "Look."]);
    eventually("the edit", || fs::read_to_string(Path::new(&job.cwd).join("a.txt")).ok().filter(|it| it == "two\n"));
    for file in ["read.txt", "written.txt"] {
        let tried = || fs::read_to_string(Path::new(&job.cwd).join(file)).ok().filter(|it| it.lines().count() > 2);
        assert!(!eventually("three refusals", tried).contains("bobs-secret"));
    }
    assert!(!home.join("mine").exists());
}

#[test]
fn a_job_that_is_cut_short_has_sent_its_edits_and_one_with_too_much_is_told_so() {
    let act = |step| {
        if step == "mail" { Act::Tool("mail_send", json!({ "to": "operator", "text": "Hi." })) } else { sh(step) }
    };
    let model = playing(move |turn| turn.goal.split(" then ").map(|step| act(step.to_owned())).collect());
    let crew = Crew::new();
    let (ann, bob) = (&crew.origin, crew.executor("bob", &model, &["ash"], &[]));
    let read = |file: &str| fs::read_to_string(ann.work.join(file)).ok();
    spawn(&crew, "cut", "echo two >a.txt then sleep 1000");
    eventually("an edit in mid-turn", || read("a.txt").filter(|it| it == "two\n"));
    ann.ok(&["session", "stop", "cut"]);

    spawn(&crew, "bee", "echo three >a.txt; truncate -s 2G large then mail then echo large >>.gitignore");
    assert_eq!((succeeds(&crew, "bee").restarts, read("a.txt").unwrap(), read("large")), (0, "three\n".into(), None));
    has(ann.log("bee"), "its changes have not been sent");
    assert!(model.requests().iter().any(|request| request.mentions("name it in .gitignore") > 0));
    assert!(ann.events_of("bee").iter().all(|what| !what.to_string().starts_with("mail")));
    is_clean(&bob);
}

#[test]
fn a_scouts_changes_are_not_taken_even_from_an_executor_that_sends_them() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = Model::start(move |_| {
        Reply::tool("resolve", json!({ "outcome": "succeeded", "summary": "Seen." })).held(&held)
    });
    let crew = Crew::new();
    let (ann, bob) = (&crew.origin, crew.executor("bob", &model, &["ash"], &[]));
    ann.spawn("ash@bob", "scout", &["--goal", "Look.", "--keys", "read"]);
    assert!(gate.wait_reached(1, PATIENCE));
    let job = bob.sessions().remove(0);
    assert_eq!(job.keys, ["read"]);
    fs::write(Path::new(&job.cwd).join("a.txt"), "changed\n").unwrap();
    let db = rusqlite::Connection::open(bob.home.join("state/apiary.db")).unwrap();
    let is_running = "record ->> 'stage' = 'running'";
    let sql =
        format!("UPDATE lent SET record = json_set(record, '$.offer.work.agent.keys[#]', 'write') WHERE {is_running}");
    eventually("the job's record", || (db.execute(&sql, []).unwrap() == 1).then_some(()));
    bob.kill_node();
    gate.open();
    succeeds(&crew, "scout");
    logs(ann, "it sent files, which its keys");
    assert_eq!(fs::read_to_string(ann.work.join("a.txt")).unwrap(), "one\n");
}

#[test]
fn each_command_event_and_edit_passes_once_however_often_the_executors_node_is_killed() {
    let steps = size(4, 60);
    let model = playing(move |_| (0..steps).map(|step| sh(format!("echo {step} >> steps.txt"))).collect());
    let crew = Crew::new();
    crew.origin.configure("keeper.toml", "max_steps = 1000");
    let bob = crew.executor("bob", &model, &["ash"], &[]);
    spawn(&crew, "bee", "count");
    // A kill as soon as each request is seen lands anywhere among the frames that follow it.
    for step in 0..steps {
        eventually("the next step", || (model.requests().len() > step).then_some(()));
        bob.kill_node();
    }
    let (bee, reported) = (succeeds(&crew, "bee"), model.reported());
    let lines: String = (0..steps).map(|step| format!("{step}\n")).collect();
    assert_eq!(fs::read_to_string(crew.origin.work.join("steps.txt")).unwrap(), lines);
    is_clean(&bob);
    let (cost, tokens) = (lent(&bob).costs.remove(0), reported.input + reported.output);
    assert_eq!((cost.jobs, cost.tokens, bee.usage.charge()), (1, tokens, tokens));
}

#[test]
#[ignore = "needs python3: run tests/run"]
fn a_machine_with_no_sandbox_lends_nothing() {
    let (crew, model, mut bob) = (Crew::new(), obedient(), rig());
    bob.minds(&model, &["ash"]);
    let keeper = bob.keeper.clone();
    through(&mut bob, &format!("{NO_NAMESPACES} python3 -c {}", quoted(NO_LANDLOCK)));
    bob.ok(&["up"]);
    bob.keeper = keeper;
    crew.admit(&bob, "bob", &[]);
    has(bob.fails(3, &["pool", "lend", "ash"]), "cannot make a sandbox");
    assert!(lent(&bob).loan.is_none());
}

#[test]
fn an_owner_ends_jobs_by_a_stop_an_estop_a_limit_or_leaving() {
    let (crew, model) = (Crew::new(), obedient());
    let bob = crew.executor("bob", &model, &["ash"], &[]);

    spawn(&crew, "stopped", WAIT);
    bob.ok(&["session", "stop", &waiting(&bob, "stopped").name]);
    logs(&crew.origin, "owner has stopped it");
    logs(&crew.origin, "bob declined it, and no other executor lends ash@bob");
    is_clean(&bob);
    assert_eq!(lent(&bob).costs[0].jobs, 1);
    crew.origin.ok(&["session", "stop", "stopped"]);

    // Each time the origin offers it again, and waits until it is taken.
    spawn(&crew, "bee", WAIT);
    waiting(&bob, "bee");
    assert!(bob.output_given(&["estop"], "EMERGENCY STOP\n").status.success());
    logs(&crew.origin, "stopped by the emergency stop");
    is_clean(&bob);
    has(bob.ok(&["pool", "lent"]), "emergency stop is set");
    bob.ok(&["resume"]);
    succeeds(&crew, "bee");

    spawn(&crew, "parked", WAIT);
    bob.ok(&["park", &waiting(&bob, "parked").name]);
    succeeds(&crew, "parked");

    spawn(&crew, "costly", WAIT);
    waiting(&bob, "costly");
    has(bob.ok(&["pool", "lend", "ash", "--tokens", "1"]), "used up");
    is_clean(&bob);
    bob.ok(&["pool", "lend", "ash"]);
    succeeds(&crew, "costly");

    spawn(&crew, "last", WAIT);
    let job = waiting(&bob, "last");
    has(bob.ok(&["pool", "leave", "--drain"]), "leaves after 1 job");
    release(&job);
    succeeds(&crew, "last");
    eventually("it to leave", || lent(&bob).loan.is_none().then_some(()));

    bob.ok(&["pool", "lend", "ash"]);
    spawn(&crew, "cut", WAIT);
    let program = apiary_os::Process::of(waiting(&bob, "cut").pid.unwrap()).unwrap();
    has(bob.ok(&["pool", "leave"]), "Nothing is lent");
    assert!(!program.is_alive() && bob.sessions().is_empty());
    logs(&crew.origin, "no longer lends it");

    bob.ok(&["pool", "lend", "ash"]);
    crew.origin.ok(&["peers", "remove", "bob"]);
    eventually("it to hear", || bob.ok(&["pool", "lent"]).contains("no longer in apiary").then_some(()));
    has(bob.fails(2, &["pool", "lend", "ash"]), "has been removed");
}

#[test]
fn a_job_halts_when_its_origin_is_silent_and_lost_keys_close_the_executor() {
    let (crew, model) = (Crew::new(), obedient());
    crew.origin.configure("keeper.toml", "lease_time = '4s'");
    let mut bob = crew.executor("bob", &model, &["ash"], &[]);
    spawn(&crew, "bee", WAIT);
    waiting(&bob, "bee");
    crew.origin.kill_everything();
    logs(&bob, "silent for a whole lease");
    is_clean(&bob);

    bob.reboot();
    let key = bob.env.remove(KEY.0).unwrap();
    bob.ok(&["up"]);
    has(bob.ok(&["pool", "lent"]), "lost the values of its keys");
    bob.env.insert(KEY.0.into(), key);
    bob.ok(&["up"]);
    assert!(lent(&bob).hindrances.is_empty());
    let is_open = |hours| !bob.ok(&["pool", "lend", "ash", "--hours", hours]).contains("lent only in the hours");
    assert_ne!(is_open("0-12"), is_open("12-24"));
}

#[test]
fn a_usage_limit_and_a_failed_login_reach_the_origin_as_such() {
    static STATUS: AtomicU16 = AtomicU16::new(401);
    let model = Model::start(move |_| match STATUS.load(SeqCst) {
        429 => Reply::raw(429, &[("retry-after", "7200")], json!({ "error": { "message": "Later." } })),
        status => Reply::error(status),
    });
    let crew = Crew::new();
    let bob = crew.executor("bob", &model, &["ash"], &[]);
    spawn(&crew, "first", "work");
    logs(&crew.origin, "the login of ash has failed");
    assert!(bob.inbox().iter().any(|need| need.text.contains("ash cannot log in")));
    has(bob.ok(&["pool", "lent"]), "ash cannot log in");
    crew.origin.ok(&["session", "stop", "first"]);

    STATUS.store(429, SeqCst);
    bob.ok(&["pool", "lend", "ash"]);
    spawn(&crew, "second", "work");
    assert_eq!(crew.origin.wait("second", State::Limited).restarts, 0);
}

#[test]
#[ignore = "needs the harnesses: run tests/run"]
fn a_real_harness_goes_on_with_its_conversation_after_a_park_unless_its_owner_removed_it() {
    let model = Model::start(|request| match () {
        () if request.brings("You are resumed") || request.brings("fresh start") => Reply::say("here again"),
        () if request.brings("finish") => {
            Reply::apiary("resolve", json!({ "outcome": "succeeded", "summary": "done" }))
        }
        () => Reply::say("noted"),
    });
    let crew = Crew::new();
    let bob = crew.harness("bob", &model, "claude", &[]);
    crew.origin.spawn("claude@bob", "bee", &[]);
    crew.origin.ok(&["session", "send", "bee", "the word is heather"]);
    crew.origin.log_with("bee", "noted");
    let park = || {
        crew.origin.ok(&["park", "bee"]);
        eventually("the job to be kept", || lent(&bob).jobs.is_empty().then_some(()));
        bob.sessions().remove(0)
    };
    let remembers = |opening: &str| {
        crew.origin.ok(&["resume", "bee"]);
        let request = model.wait_for(PATIENCE, |request| request.brings(opening)).unwrap();
        crew.origin.wait("bee", State::Idle);
        request.conversation.iter().any(|entry| entry.text().contains("heather"))
    };
    assert_eq!(park().state, State::Exited);
    bob.kill_node();
    assert!(remembers("You are resumed"));
    bob.ok(&["session", "remove", &park().name]);
    assert!(!remembers("fresh start"));
    crew.origin.ok(&["session", "send", "bee", "finish"]);
    succeeds(&crew, "bee");
    is_clean(&bob);
}

//! The origin's queue: its order, its leases and its fence, through kills; and that nothing is left afterwards.

use std::fs;

use apiary_custody::Role;
use apiary_os::Signal;
use apiary_protocol::actions::{PoolJob, PoolStatus};
use apiary_protocol::{Outcome, State};
use apiary_rig::nats::{Nats, SERVERS};
use apiary_rig::{PATIENCE, Rig, asker, eventually};
use scripted_model::{Gate, Model, Reply};
use serde_json::json;

use crate::crew::{Crew, has, rig};

fn resolve() -> Reply {
    Reply::tool("resolve", json!({ "outcome": "succeeded", "summary": "Done." }))
}

fn executor(crew: &Crew, name: &str, model: &Model) -> Rig {
    let mut executor = rig();
    executor.minds(model, &["ash"]);
    crew.enlist(executor, name, &["--owner", "firm"], &["ash", "--seats", "1"])
}

/// Waits until these jobs are at work, each as `name executor`, and these wait, each as `name: why`.
#[track_caller]
fn shows(origin: &Rig, jobs: &[&str], queue: &[&str]) {
    eventually(&format!("{jobs:?} at work and {queue:?} queued"), || {
        let status: PoolStatus = origin.json(&["pool"]);
        let at_work = |job: &PoolJob| format!("{} {}", job.name, job.executor.as_deref().unwrap());
        let waiting = |job: &PoolJob| format!("{}: {}", job.name, job.waits.as_deref().unwrap());
        (Vec::from_iter(status.jobs.iter().map(at_work)) == jobs
            && Vec::from_iter(status.queue.iter().map(waiting)) == queue)
            .then_some(())
    });
}

#[track_caller]
fn runs_nothing(executor: &Rig) {
    eventually("the executor to end its job", || executor.sessions().iter().all(|it| it.pid.is_none()).then_some(()));
}

#[track_caller]
fn is_emptied(rig: &Rig, tables: &[&str]) {
    let db = rusqlite::Connection::open(rig.home.join("state/apiary.db")).unwrap();
    for table in tables {
        let count = || db.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, i64>(0)).unwrap();
        eventually(&format!("{table} to empty"), || (count() == 0).then_some(()));
    }
}

#[test]
fn jobs_wait_their_turn_through_a_kill_and_a_silent_executors_late_result_is_refused() {
    let (gate, never) = (Gate::new(), Gate::new());
    let [late, idle] = [gate.clone(), never].map(|gate| Model::start(move |_| resolve().held(&gate)));
    let crew = Crew::new();
    let ann = &crew.origin;
    ann.configure("keeper.toml", "lease_time = '6s'\n");
    has(ann.ok(&["pool"]), "No machine lends");
    let bob = executor(&crew, "bob", &late);
    ann.spawn("ash@pool", "first", &["--goal", "Work."]);
    assert!(gate.wait_reached(1, PATIENCE));
    let cat = executor(&crew, "cat", &idle);
    ann.ok(&["peers", "quota", "firm", "--jobs", "1"]);

    let limit = "cat is at its owner's limit of jobs at once";
    let [second, third] = [format!("second: bob is full, {limit}"), format!("third: {limit}")];
    ann.spawn("ash@pool", "second", &["--goal", "Work."]);
    shows(ann, &["first bob"], &[&second]);
    ann.spawn("ash@cat", "third", &["--goal", "Work."]);
    shows(ann, &["first bob"], &[&second, &third]);
    ann.kill_node();
    shows(ann, &["first bob"], &[&second, &third]);
    has(ann.ok(&["pool"]), limit);
    ann.ok(&["session", "stop", "second"]);
    shows(ann, &["first bob"], &[&third]);

    // Bob's agent resolves while his node is frozen, and the third takes the seat that the first has lost.
    let node = bob.process(Role::Node);
    node.signal(Signal::STOP).unwrap();
    gate.open();
    shows(ann, &["third cat"], &["first: bob does not answer, cat is full"]);
    ann.ok(&["park", "third"]);
    shows(ann, &["first cat"], &[]);
    assert!(idle.wait_for(PATIENCE, |request| asker(request) == "first").is_some());
    node.signal(Signal::CONT).unwrap();
    let refusal = || ann.events().into_iter().map(|event| event.what.to_string()).find(|it| it.contains("stale_term"));
    has(eventually("the refusal", refusal), "of first is of term 1, which has ended");
    runs_nothing(&bob);
    ann.ok(&["peers", "quota", "firm", "--reset"]);
    crew.hears_from("bob");
    assert_eq!((ann.show("first").result, ann.json::<PoolStatus>(&["pool"]).jobs[0].term), (None, 2));

    let ask = r#"import socket, sys
node = socket.socket(socket.AF_UNIX); node.connect(sys.argv[1]); lines = node.makefile("rw"); lines.readline()
print('{"protocol": 1, "action": "pool_wait", "args": {"after": 0}}', file=lines, flush=True); print(lines.readline())"#;
    ann.ok(&["run", "--name", "local", "--", "python3", "-Ic", ask, ann.custody().socket().to_str().unwrap()]);
    ann.log_with("local", "does not run on another machine");

    ann.ok(&["estop", "--yes"]);
    shows(ann, &[], &[]);
    runs_nothing(&cat);
    is_emptied(ann, &["pool_frames", "pool_news", "pool_work"]);
}

/// `blobs` counts those on the transport.
fn a_large_tree_goes_and_comes_in_chunks(crew: &Crew, blobs: impl Fn() -> usize) {
    let script = "cp large copy && head -c 600000 /dev/urandom >new && cksum <new >sum";
    let turns = std::sync::Mutex::new(vec![resolve(), Reply::tool("run", json!({ "command": script }))]);
    let model = Model::start(move |_| turns.lock().unwrap().pop().unwrap_or_else(resolve));
    let (ann, _bob, mut rng) = (&crew.origin, executor(crew, "bob", &model), fastrand::Rng::with_seed(1));
    let large = Vec::from_iter((0..600_000).map(|_| rng.u8(..)));
    fs::write(ann.work.join("large"), &large).unwrap();
    ann.spawn("ash@bob", "bee", &["--goal", "Copy."]);
    assert_eq!(ann.wait("bee", State::Exited).result.map(|it| it.outcome), Some(Outcome::Succeeded));
    assert!(fs::read(ann.work.join("copy")).unwrap() == large);
    ann.sh("sum", &[], "cksum <new | cmp - sum");
    assert_eq!(ann.wait("sum", State::Exited).exit_code, Some(0));
    eventually("the chunks to be discarded", || (blobs() == 0).then_some(()));
}

#[test]
fn large_bundles_cross_a_folder() {
    let crew = Crew::new();
    a_large_tree_goes_and_comes_in_chunks(&crew, || {
        let logs = fs::read_dir(&crew.via).unwrap().flat_map(|realm| fs::read_dir(realm.unwrap().path()).unwrap());
        logs.filter(|log| log.as_ref().unwrap().file_name().to_string_lossy().contains("blob")).count()
    });
}

#[test]
#[ignore = "needs nats-server: run tests/run"]
fn large_bundles_cross_nats() {
    let server = Nats::start(SERVERS[0]);
    a_large_tree_goes_and_comes_in_chunks(&Crew::via(&server.url()), || {
        let names = eventually("the streams' names", || server.request("$JS.API.STREAM.NAMES", ""));
        names["streams"].to_string().matches("blob").count()
    });
}

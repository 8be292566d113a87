//! Check sets on the trusted pool.

use std::fs;

use apiary_protocol::actions::{PoolStatus, Stage};
use apiary_rig::{Rig, eventually};

use crate::crew::cast::{accept, playing, sh, shown};
use crate::crew::{self, CHECK, Crew, InRepository, has};

/// An origin with its own agents, whose check sets run these commands on the pool.
fn pooled(model: &scripted_model::Model, commands: &[&str]) -> Crew {
    let mut crew = Crew::new();
    crew.origin.minds(model, &["ash", "birch"]);
    let set = serde_json::json!({ "where": "pool", "commands": commands });
    let sets = serde_json::json!({ "checks": { "handoff": set, "landing": set } });
    crew.origin.commit(&[("task-board.config.json", &sets.to_string())]);
    crew.origin.configure("keeper.toml", "lease_time = \"3s\"\n");
    crew.origin.ok(&["hive", "init", "dev-cycle"]);
    crew.origin.commit(&[("Playbook.json", &fs::read_to_string(crew.origin.work.join("Playbook.json")).unwrap())]);
    crew
}

/// The executor that is running a check, once there is one.
fn checker(origin: &Rig, not: &str) -> String {
    let at_work =
        || origin.json::<PoolStatus>(&["pool"]).jobs.into_iter().filter_map(|job| job.executor).find(|it| it != not);
    eventually("a check on the pool", at_work)
}

#[test]
fn a_set_runs_on_a_trusted_executor_alone_and_its_failure_goes_back_to_the_producer() {
    let model = playing(|turn| match (turn.role, turn.round) {
        ("developer", 1) => vec![sh("echo bad > b.txt")],
        ("developer", _) => vec![sh("echo good > b.txt")],
        _ => vec![accept()],
    });
    let crew = pooled(&model, &["true", CHECK]);
    let (origin, _eve) =
        (&crew.origin, crew.executor("eve", &model, &["ash"], &["--tier", "external", "--owner", "eve"]));
    let item = origin.order("Add b", &["--land", "--producer", "ash", "--reviewer", "birch"]);
    let need = origin.need("its checks cannot run on the pool");

    let _bob = crew.executor("bob", &model, &["cedar"], &[]);
    origin.ok(&["approve", &need.id]);
    let end = origin.ends(&item, Stage::Landed);
    assert_eq!((end.revision, origin.started("check"), origin.git(&["show", "main:b.txt"])), (2, 0, "good".into()));
    has(end.checks.unwrap(), "(on the pool)");
    for words in [&*format!("failed: {CHECK}\n"), "b.txt:bad", "It ran on bob."] {
        has(shown(&model, "developer").replace("\\n", "\n"), words);
    }
}

#[test]
fn a_check_outlives_its_origins_node_and_its_executor() {
    let model = playing(crew::cast::obedient);
    let crew = pooled(&model, &["until [ -e \"$HOME/../go\" ]; do sleep 0.1; done"]);
    let (origin, bob) = (&crew.origin, crew.executor("bob", &model, &["cedar"], &[]));
    let item = origin.order("echo two > b.txt", &["--land", "--producer", "ash", "--reviewer", "birch"]);
    assert_eq!(checker(origin, ""), "bob");
    eventually("its command in a list", || bob.ok(&["status"]).contains("check 'until [ -e").then_some(()));
    origin.kill_node();
    assert_eq!(checker(origin, ""), "bob");

    let carol = crew.executor("carol", &model, &["cedar"], &[]);
    bob.ok(&["down"]);
    assert_eq!(checker(origin, "bob"), "carol");
    fs::write(carol.scratch().join("go"), "").unwrap();
    assert_eq!(origin.ends(&item, Stage::Landed).revision, 1);
}

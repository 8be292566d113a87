//! Runtimes that are bound to an engine.

use apiary_protocol::board::Item;
use apiary_router::{Availability, Decision};

use super::*;

const PLAYBOOK: &str = include_str!("../models/Playbook.json");

#[test]
#[ignore = "needs node: run tests/run"]
fn many_askers_start_it_once_and_wait_through_a_kill_of_the_node() {
    let mut yard = yard("linger = \"0\"");
    yard.rig.env.insert("ASKERS_SECRET".into(), "hush".into());
    yard.set("loading", true);
    let names = ["a", "b", "c"];
    for name in names {
        let session = yard.spawn("local", name, &["--goal", "Finish"]);
        assert_eq!((session.pid, session.reason.as_deref()), (None, Some("waiting for its engine")));
        assert_eq!((session.billing.as_deref(), session.model.as_deref()), (Some("local"), Some("tiny")));
    }
    let environment = fs::read(format!("/proc/{}/environ", yard.server(1).pid)).unwrap();
    assert!(!String::from_utf8_lossy(&environment).contains("hush"));
    assert!(yard.show("engine.tiny").keys.is_empty());

    yard.kill_node();
    eventually("three leases", || (status(&yard, "tiny").leases.len() == 3).then_some(()));
    yard.set("loading", false);
    names.iter().for_each(|name| assert_eq!(result(&yard, name), (Outcome::Succeeded, "done".into())));
    reaches(&yard, "tiny", EngineState::Cold);
    assert_eq!(yard.starts(), 1);
}

#[test]
#[ignore = "needs node: run tests/run"]
fn an_agent_lets_go_as_it_sleeps_or_is_parked_and_starts_the_engine_again() {
    let yard = yard("linger = \"1h\"");
    yard.spawn("local", "bee", &[]);
    yard.wait("bee", State::Idle);
    assert_eq!(holders(&status(&yard, "tiny")), ["bee"]);
    yard.ok(&["park"]);
    assert_eq!(status(&yard, "tiny").state, EngineState::Cold);

    yard.configure("keeper.toml", "sleep_after = \"1s\"");
    yard.ok(&["up"]);
    yard.ok(&["resume"]);
    yard.server(2);
    reaches(&yard, "tiny", EngineState::Lingering);
    yard.ok(&["engines", "stop"]);
    yard.ok(&["session", "goal", "bee", "Finish"]);
    assert_eq!((result(&yard, "bee").0, yard.starts()), (Outcome::Succeeded, 3));
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_launch_fails_with_its_engines_last_words() {
    let yard = yard("");
    yard.set("broken", true);
    yard.output(&["spawn", "local", "--name", "bee", "--goal", "Finish"]);
    let (outcome, summary) = result(&yard, "bee");
    assert!(summary.contains("the engine tiny exited with status 7\nthe weights are damaged"), "{summary}");
    assert_eq!(outcome, Outcome::Failed);
}

#[test]
#[ignore = "needs node: run tests/run"]
fn the_router_and_a_dry_run_start_nothing_and_only_what_cannot_start_drops_out() {
    let yard = yard("supervision = { max_restarts = 0 }");
    fs::write(yard.work.join("Playbook.json"), PLAYBOOK).unwrap();
    let pick =
        || serde_json::from_slice::<Decision>(&yard.output(&["--json", "models", "pick", "writer"]).stdout).unwrap();
    let availability = || pick().question.candidates.remove(0).availability;
    assert_eq!((pick().selected.unwrap().label(), availability()), ("local/tiny".into(), Availability::Ensurable));
    let plan = yard.ok(&["--json", "spawn", "local", "--dry-run"]);
    assert!(plan.contains(&status(&yard, "tiny").endpoint.unwrap()), "{plan}");
    assert_eq!((availability(), yard.sessions()), (Availability::Ensurable, Vec::new()));

    yard.ok(&["engines", "ensure"]);
    assert_eq!(availability(), Availability::Ready);
    kill(&yard.server(1));
    reaches(&yard, "tiny", EngineState::Quarantined);
    assert!(matches!(availability(), Availability::Absent { why, .. } if why.contains("quarantined")));
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_hive_routes_work_to_a_cold_engine_which_then_starts() {
    let yard = yard("");
    for name in ["chief", "writer", "editor"] {
        let folder = yard.work.join("skills").join(name);
        fs::create_dir_all(&folder).unwrap();
        fs::write(folder.join("SKILL.md"), format!("---\nname: {name}\ndescription: A role.\n---\nWork.\n")).unwrap();
    }
    let all = json!({ "from": "here", "directory": "skills", "include": ["*"] });
    let skillfile = json!({ "schema_version": 2, "sources": { "here": { "path": "." } }, "skills": [all] });
    fs::write(yard.work.join("Skillfile.json"), skillfile.to_string()).unwrap();
    fs::write(yard.work.join("Playbook.json"), PLAYBOOK).unwrap();
    yard.ok(&["skills", "install"]);
    let mut git = std::process::Command::new("sh");
    git.args(["-c", "git init -q && git add -A && git -c user.name=T -c user.email=t@example.test commit -qm Rules"]);
    assert!(git.env_clear().envs(&yard.env).current_dir(&yard.work).status().unwrap().success());
    yard.ok(&["hive", "init", "--name", "press"]);
    let story = yard.json::<Item>(&["board", "add", "story", "News"]).id;
    yard.ok(&["board", "move", &story, "writing"]);
    assert_eq!(status(&yard, "tiny").state, EngineState::Cold);

    let run: Session = yard.json(&["board", "dispatch", &story]);
    assert_eq!((result(&yard, &run.name).1, run.billing, yard.starts()), ("done".into(), Some("local".into()), 1));
}

//! Whose login or key an agent runs on.

use std::fs;

use apiary_protocol::actions::CombCell;
use apiary_protocol::{NeedKind, State};
use apiary_rig::{KEY, asker};

use super::context::{Machine, files_with};
use super::*;

for_every_harness!(
    a_lead_gets_another_harnesss_result_and_neither_has_anything_of_the_machines_or_the_nodes,
    a_failed_login_is_not_retried_until_a_person_resumes,
);

const STRAY: [&str; 4] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY", "CLAUDECODE"];

fn a_lead_gets_another_harnesss_result_and_neither_has_anything_of_the_machines_or_the_nodes(harness: &str) {
    let other = ["codex", "claude"].into_iter().find(|other| *other != harness).unwrap();
    let model = Model::start(move |request| match asker(request) {
        _ if request.brings(GOAL) => Reply::shell("env > $APIARY_SESSION.env; echo env-saved"),
        "lead" if request.brings("env-saved") => {
            Reply::apiary("spawn", json!({ "runtime": other, "name": "aide", "goal": "count" }))
        }
        "lead" if request.brings("forty-two") => resolve("the aide counted forty and two"),
        "aide" if request.brings("env-saved") => resolve("forty-two"),
        _ => by_default(request),
    });
    let rig = rig(&model);
    let machine = Machine::furnish(&rig, &model);
    let with_strays = |args: &[&str], value: &str| {
        let output = apiary_rig::finish(rig.command(args).envs(STRAY.map(|name| (name, value))).spawn().unwrap());
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    with_strays(&["up"], "stray-of-the-node");
    let printed =
        with_strays(&["spawn", harness, "--name", "lead", "--goal", "delegate", "--wait"], "stray-of-the-asker");
    assert!(printed.contains("the aide counted forty and two"), "{printed}");

    let aide = rig.wait("aide", State::Exited);
    assert_eq!((aide.runtime.as_deref(), &*aide.path), (Some(other), "/sessions/lead/aide"));
    assert_eq!((aide.goal.unwrap().acknowledged, &*rig.mail("lead")[0].from), (1, "aide"));
    assert!(!rig.log("lead").contains("stopped without resolving"), "a lead that waits is not reminded");
    assert_usage_is_what_the_model_reported(&rig.sessions(), &model);
    let comb: CombCell = rig.json(&["comb", "lead"]);
    assert_eq!(comb.budget_used, model.reported().input + model.reported().output);
    assert_eq!(comb.children[0].result.as_ref().unwrap().summary, "forty-two");
    let log = rig.log("aide");
    assert!(log.contains("echo env-saved") && log.contains("result succeeded: forty-two"), "{log}");

    machine.assert_only_the_projects_instructions_counted(&rig, &model);
    for name in ["lead", "aide"] {
        let env = fs::read_to_string(rig.work.join(format!("{name}.env"))).unwrap();
        assert!(env.contains(&format!("APIARY_SESSION={name}\n")), "{env}");
        assert!(["stray-of", KEY.1, "FROM_PROJECT", "tap.mjs"].iter().all(|words| !env.contains(words)), "{env}");
    }
    assert!(model.requests().iter().all(|request| request.key.as_deref() == Some(KEY.1)));
    let status = rig.ok(&["status"]);
    assert!(status.contains("metered") && status.contains(KEY.0), "{status}");
    assert_eq!(files_with(&rig.home, KEY.1), "", "the key is on disk");
}

fn a_failed_login_is_not_retried_until_a_person_resumes(harness: &str) {
    let model = Model::start(|request| match request.mentions("cut short") {
        0 => Reply::error(401),
        _ if request.brings("cut short") => resolve("logged in"),
        _ => by_default(request),
    });
    let rig = rig(&model);
    rig.spawn(harness, "bee", &["--goal", "work"]);
    rig.log_with("bee", "\nprogram ");
    apiary_rig::eventually("the program to end", || {
        Some(rig.show("bee")).filter(|bee| bee.state == State::NeedsInput && bee.pid.is_none())
    });
    rig.kill_node();
    rig.ok(&["up"]);
    assert!(matches!(&rig.inbox()[..], [need] if need.kind == NeedKind::Login && need.text.contains(KEY.0)));
    assert_eq!((turns(&rig, "bee").len(), rig.show("bee").pid), (1, None));
    rig.ok(&["resume", "bee"]);
    let bee = rig.wait("bee", State::Exited);
    assert_eq!((&*bee.result.unwrap().summary, bee.restarts), ("logged in", 0));
}

//! What is checked, how often, and what comes of it.

use std::fs;

use apiary_protocol::actions::{Stage, Undertaking};

use crate::cast::{self, accept, obedient, playing, rig, sh, shown};
use crate::{CHECK, InRepository, has};

#[test]
fn a_change_is_left_on_a_branch_and_nothing_of_the_persons_is_touched_until_they_land_it() {
    let model = playing(obedient);
    let rig = rig(&model);
    rig.write("a.txt", "mine\n");
    let plan: Undertaking = rig.json(&["do", "echo new > b.txt", "--dry-run"]);
    assert_eq!((&*plan.base, &plan.checks[..], plan.same_publisher), ("main", &[CHECK.to_owned()][..], false));
    assert!(plan.producer != plan.reviewer && model.requests().is_empty());
    assert_eq!(rig.json::<Vec<serde_json::Value>>(&["hive", "list"]).len(), 0);

    let end = rig.deliver("echo new > b.txt", &[]);
    assert_eq!((end.stage, &*end.files[0].path, end.review.unwrap().by), (Stage::Ready, "b.txt", plan.reviewer));
    assert_eq!(rig.git(&["rev-parse", "main", &format!("{}^", end.branch)]), format!("{0}\n{0}", plan.commit));
    assert_eq!(rig.git(&["status", "--porcelain", "--ignored"]), " M a.txt");
    has(shown(&model, "reviewer"), "1 +new");
    has(rig.ok(&["status"]), &format!("exit 0: check '{}", CHECK.split('\'').next().unwrap()));

    rig.ok(&["land"]);
    assert_eq!(Some(rig.git(&["rev-parse", "main"])), end.commit);
    assert_eq!(rig.git(&["status", "--porcelain"]), " M a.txt");
    assert_eq!((rig.git(&["branch", "--format=%(refname:short)"]), rig.started("check")), ("main".into(), 1));
    rig.ok(&["land"]);
    has(rig.fails(3, &["cancel"]), "has ended");
}

#[test]
fn a_check_has_a_clean_checkout_with_the_set_up_and_the_last_ones_cache() {
    let model = playing(obedient);
    let rig = rig(&model);
    let log = rig.outside().join("log");
    let check = format!("echo $(cat cache/*) *.txt >> {}; echo warm > cache/warm; touch litter.txt", log.display());
    rig.ok(&["project", "set", "--setup", "mkdir -p cache; echo ready > cache/ready", "--check", &check]);
    rig.deliver("cat cache/ready > b.txt; echo secret > cache/own", &[]);
    let end = rig.deliver("touch c.txt", &[]);
    assert_eq!(fs::read_to_string(log).unwrap(), "ready a.txt b.txt\nready warm a.txt c.txt\n");
    assert_eq!(end.files.len(), 1);
}

#[test]
fn a_failure_is_run_once_more_and_a_pass_then_is_called_flaky() {
    let model = playing(obedient);
    let rig = rig(&model);
    let end =
        rig.deliver("touch b.txt", &["--land", "--check", "mkdir -p cache; [ -e cache/ran ] || ! touch cache/ran"]);
    has(end.checks.unwrap(), "flaky");
    has(rig.git(&["log", "-1"]), "Apiary-Checks: flaky");
    assert_eq!((end.revision, rig.started("check")), (1, 2));
}

#[test]
fn a_check_that_fails_on_the_base_too_costs_no_rework_hides_no_other_and_lands_only_at_a_persons_word() {
    let model = playing(|turn| match (turn.role, turn.round) {
        ("developer", 1) => vec![sh("echo bad > b.txt")],
        ("developer", _) => vec![sh("echo good > b.txt")],
        _ => vec![accept()],
    });
    let rig = rig(&model);
    let set = serde_json::json!({ "where": "local", "commands": ["echo always; false", CHECK] });
    let config = serde_json::json!({ "checks": { "handoff": set, "landing": set } });
    rig.commit(&[("task-board.config.json", &config.to_string())]);
    let (before, item) = (rig.git(&["rev-parse", "main"]), rig.order("add b", &["--land"]));
    rig.need("fails, on main too");
    has(shown(&model, "developer"), "b.txt:bad");
    assert_eq!(rig.git(&["rev-parse", "main"]), before);

    rig.ok(&["land", &item, "--detach"]);
    let (status, end) = rig.end(&item);
    assert_eq!((status, end.stage, end.red, end.revision), (1, Stage::Landed, true, 2));
    assert_eq!(end.checks.unwrap(), "failed, as on the base: echo always; false");
}

#[test]
fn a_check_that_meets_a_full_disk_waits_for_room_and_neither_blames_nor_excuses_the_change() {
    let model = playing(obedient);
    let rig = rig(&model);
    let full = rig.outside().join("full");
    fs::write(&full, "").unwrap();
    let check = format!("[ ! -e {} ] || {{ echo 'cc: No space left on device'; false; }}", full.display());
    let item = rig.order("touch b.txt", &["--land", "--check", &check]);
    let need = rig.need("its check met a full disk");
    assert_eq!(["check", "developer"].map(|role| rig.started(role)), [2, 1]);
    fs::remove_file(full).unwrap();
    rig.ok(&["approve", &need.id]);
    let (status, end) = rig.end(&item);
    assert_eq!((status, end.stage, end.red, end.revision), (0, Stage::Landed, false, 1));
}

#[test]
fn a_try_that_meets_a_full_disk_is_not_one_of_the_two() {
    let model = playing(obedient);
    let rig = rig(&model);
    for (tries, is_flaky) in [("full", false), ("full fail", true), ("fail full", true)] {
        let count = rig.outside().join(tries.replace(' ', "-"));
        let check = format!(
            "echo >>{0}; case $(echo {tries} pass | cut -d' ' -f$(grep -c '' {0})) in \
             full) echo 'write: disk quota exceeded'; false;; fail) false;; esac",
            count.display()
        );
        let end = rig.deliver("touch b.txt", &["--check", &check]);
        assert_eq!((end.revision, end.checks.unwrap().contains("flaky")), (1, is_flaky), "{tries}");
    }
}

#[test]
fn a_change_that_fails_is_not_judged_while_its_base_meets_a_full_disk() {
    let model = playing(obedient);
    let rig = rig(&model);
    rig.order("touch b.txt", &["--check", "[ -e b.txt ] || echo 'No space left on device'; false"]);
    rig.need("on its base its check met a full disk");
    assert_eq!(["check", "developer"].map(|role| rig.started(role)), [4, 1]);
}

#[test]
fn with_no_check_to_be_found_and_one_publisher_both_are_said() {
    let model = playing(obedient);
    let rig = cast::rig_of(&model, &["ash"]);
    rig.ok(&["project", "set", "--check", ""]);
    let said = rig.ok(&["do", "touch b.txt", "--land"]);
    ["nothing will be checked", "same publisher", "nothing was checked"].into_iter().for_each(|part| has(&said, part));
    has(rig.git(&["log", "-1"]), "Apiary-Reviewer: ash/scripted (same publisher)");
    assert_eq!(["check", "developer", "reviewer"].map(|role| rig.started(role)), [0, 1, 1]);

    // A project can require more, and the hive keeps its board when it gets a playbook.
    let needs = r#"{ "require": { "not_same_publisher_as": "developer" }, "on_unmet": "block" }"#;
    let playbook = format!(
        r#"{{ "$schema": "playbook-v1.schema.json", "schema_version": 1, "extends": "dev-cycle", "roles": {{ "reviewer": {{ "needs": {needs} }} }},
              "people": {{ "operators": {{ "principals": ["op:*@local"] }} }} }}"#
    );
    rig.commit(&[("Playbook.json", &playbook)]);
    rig.ok(&["confirm"]);
    has(rig.fails(2, &["do", "touch c.txt"]), "no model for the reviewer");
    assert_eq!(rig.cell("story-1").item.state, "done");
}

#[test]
fn what_a_commit_hook_refuses_goes_back_and_the_producers_own_message_is_kept() {
    let model = playing(|turn| match (turn.role, turn.round) {
        ("developer", 1) => vec![sh("touch b.txt")],
        ("developer", _) => vec![sh("git add -A && git commit -qm 'feat: add b'")],
        _ => vec![accept()],
    });
    let rig = rig(&model);
    rig.write(".git/hooks/commit-msg", "#!/bin/sh\ngrep -q ^feat: $1 || ! echo begin with feat\n");
    rig.deliver("add b", &["--land"]);
    has(shown(&model, "developer"), "begin with feat");
    assert_eq!((rig.git(&["log", "-1", "--format=%s"]), rig.started("developer")), ("feat: add b".into(), 1));
}

#[test]
fn a_set_up_that_fails_waits_for_a_person_and_spends_no_token() {
    let model = playing(obedient);
    let rig = rig(&model);
    rig.ok(&["project", "set", "--setup", "echo no network; false"]);
    let item = rig.order("touch b.txt", &[]);
    let need = rig.need("no network");
    assert!(model.requests().is_empty());
    rig.ok(&["project", "set", "--setup", "true"]);
    rig.ok(&["approve", &need.id]);
    rig.ends(&item, Stage::Ready);
}

#[test]
fn what_cannot_be_ordered_is_refused_before_anything_is_made() {
    let model = playing(obedient);
    let rig = rig(&model);
    for (flags, words) in [
        (&["x", "--base", "nowhere"][..], "no branch or commit"),
        (&["x", "--base", "HEAD~0", "--land"], "not a branch"),
        (&["x", "--producer", "oak"], "oak"),
        (&["x", "--pr"], "no remote"),
        (&["spec.md"], "no file"),
        (&[" "], "empty"),
    ] {
        has(rig.fails(2, &[&["do"], flags].concat()), words);
    }
    has(rig.fails(2, &["watch"]), "no change has been ordered");
    rig.write("Playbook.json", "{}");
    has(rig.fails(2, &["do", "x"]), "keeper hive init");
    has(rig.fails(2, &["do", "help"]), "keeper do --help");
    assert!(rig.json::<Vec<serde_json::Value>>(&["hive", "list"]).is_empty() && model.requests().is_empty());
}

#[test]
fn a_check_that_the_sandbox_stops_has_failed_and_says_what_to_allow() {
    let model = playing(obedient);
    let rig = rig(&model);
    let check = format!("touch {}/probe", rig.scratch().display());
    let item = rig.order("touch b.txt", &["--check", &check]);
    let (status, end) = rig.end(&item);
    assert_eq!((status, end.stage, end.red), (1, Stage::Ready, true));
    has(&rig.cell(&item).delivery.unwrap().change.unwrap().checks[0].output, "keeper project allow");
}

#[test]
fn a_check_that_the_emergency_stop_cuts_short_is_run_again_and_counts_against_no_one() {
    let model = playing(obedient);
    let rig = rig(&model);
    let log = rig.outside().join("log");
    let check = format!("[ -e {0} ] || {{ touch {0}; sleep 600; }}", log.display());
    let item = rig.order("touch b.txt", &["--land", "--check", &check]);
    apiary_rig::eventually("the check", || log.exists().then_some(()));
    assert!(rig.output_given(&["estop"], "EMERGENCY STOP\n").status.success());
    rig.ok(&["resume"]);
    assert_eq!(rig.ends(&item, Stage::Landed).checks.unwrap(), format!("passed: {check}"));
}

#[test]
fn a_goal_that_is_met_already_leaves_no_branch() {
    let model = playing(obedient);
    let rig = rig(&model);
    assert!(rig.deliver("true", &["--land"]).files.is_empty());
    assert_eq!((rig.git(&["branch"]), rig.git(&["rev-list", "--count", "main"])), ("* main".into(), "1".into()));
}

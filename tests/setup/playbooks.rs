//! `keeper playbook`, and a playbook that comes from a git repository.

use serde_json::{Value, json};

use crate::skills::{all_in, commit, installed, skillfile};
use crate::{as_on_windows, assert_has, rig, skill, write};

#[test]
fn check_points_at_the_fault_and_exits_2() {
    let rig = rig();
    let text = "{\n  \"$schema\": \"\", \"schema_version\": 1,\n  \"extends\": \"prof\"\n}\n";
    write(rig.work.join("Playbook.json"), as_on_windows(text));
    let output = rig.output(&["playbook", "check", "--json"]);
    let error = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["errors"][0];
    assert_eq!(output.status.code(), Some(2));
    assert_eq!(json!([error["file"], error["line"], error["column"]]), json!(["Playbook.json", 3, 14]));
    assert_has(error["suggestion"].as_str().unwrap(), "did you mean `proof`?");
    assert_has(&rig.fails(2, &["playbook", "show"]), "Playbook.json:3:14");

    write(rig.work.join("Playbook.json"), text.replace("prof", "proof"));
    assert_has(&rig.ok(&["playbook", "check"]), "0 errors");
    assert_has(&rig.ok(&["playbook", "show"]), "the tool proof.check (not enabled)");
    assert_has(&rig.ok(&["playbook", "graph", "cafe", "--workflow", "Order"]), "after PT15M");
    assert_eq!(rig.json::<Value>(&["playbook", "schema"])["title"], "Playbook.json");
}

#[test]
fn a_playbook_comes_from_git_through_the_skillfile_and_what_the_machine_lacks_only_warns() {
    let rig = rig();
    let pack = rig.scratch().join("pack");
    let template = json!({
        "$schema": "", "schema_version": 1, "name": "errands",
        "roles": { "boss": { "skill": "boss" }, "runner": { "skill": "runner" } },
        "tools": { "till": { "skill": "boss", "command": "ring" } },
    });
    skill(pack.join("boss"), "boss", "");
    write(pack.join("boss/data/playbook.json"), template.to_string());
    write(pack.join("boss/data/role.json"), r#"{"capability": "orchestrator"}"#);
    commit(&pack);
    skillfile(&rig, json!({ "git": pack, "branch": "main" }), json!([all_in(".")]));
    rig.ok(&["skills", "install"]);
    assert_has(&rig.ok(&["playbook", "list"]), "<skill boss>/data/playbook.json");

    let extend = |parent: Value| {
        let project = json!({ "$schema": "", "schema_version": 1, "extends": parent });
        write(rig.work.join("Playbook.json"), project.to_string());
        rig.output(&["playbook", "check"]).status.code()
    };
    assert_eq!(extend(json!("errands")), Some(0));
    let said = rig.ok(&["playbook", "check"]);
    assert_has(&said, "not installed: runner [machine]");
    assert_has(&said, "exports no command `ring` [machine]");

    let lock: Value = serde_json::from_slice(&std::fs::read(rig.work.join("Skillfile.lock.json")).unwrap()).unwrap();
    let mut package = lock["skills"]["boss"]["identity"].clone();
    assert_eq!(extend(json!({ "name": "errands", "package": package })), Some(0));
    assert_eq!(extend(json!({ "name": "errands", "package": installed(&rig, "boss").identity })), Some(0));
    package["commit"]["hex"] = "0".repeat(40).into();
    assert_eq!(extend(json!({ "name": "errands", "package": package })), Some(2));
}

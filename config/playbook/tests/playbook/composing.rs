//! `extends`, `uses`, whom an error blames, and how two versions differ.

use apiary_playbook::{Beside, File, Playbook, Source, load};
use serde_json::json;

use crate::{Case, SIGNS};

fn targets(playbook: &Playbook, state: &str) -> Vec<String> {
    playbook.workflows["sign"].exits(state).map(|edge| edge.to.clone()).collect()
}

fn both() -> Case {
    let mut case = Case::signs().project("/extends", json!(null)).project("/uses", json!(["signs", "landing"]));
    case.templates.extend(Case::landing().templates);
    case.project("/root", json!("signs.foreman"))
}

#[test]
fn an_override_replaces_one_source_of_a_list_and_keeps_the_rest() {
    let over = json!([{ "from": "halted", "to": "painting", "guards": ["description"] }]);
    let playbook = Case::signs().project("/workflows/sign/transitions", over).playbook();
    let guards = |from| playbook.workflows["sign"].exits(from).next().unwrap().guards.len();
    assert_eq!((guards("ordered"), guards("halted")), (0, 1));
}

#[test]
fn a_removed_state_takes_its_edges_with_it() {
    let playbook = Case::signs().project("/workflows/sign/states/costing/remove", json!(true)).playbook();
    assert_eq!(targets(&playbook, "viewing"), ["painting", "hung", "scrapped"]);
}

#[test]
fn removing_what_is_absent_is_an_error() {
    Case::signs().project("/workflows/sign/states/attic/remove", json!(true)).error("remove-absent");
    let edge = json!([{ "from": "costing", "to": "ordered", "remove": true }]);
    Case::signs().project("/workflows/sign/transitions", edge).error("remove-absent");
}

#[test]
fn a_role_of_another_kind_inherits_nothing() {
    let case = Case::signs().project("/roles/painter", json!({ "kind": "human", "who": "partners" }));
    assert_eq!(case.playbook().roles["painter"].capability, None);
}

#[test]
fn an_error_blames_the_file_that_caused_it() {
    let edge = json!([{ "from": "viewing", "to": "costing", "remove": true }]);
    let found = Case::signs().project("/workflows/sign/transitions", edge).error("unreachable");
    assert!(found.file == "Playbook.json" && found.message.contains("see signs.playbook.json:"), "{found}");
    let found = Case::signs().template("/workflows/sign/transitions/6", json!(null)).error("unreachable");
    assert_eq!(found.file, "signs.playbook.json");
}

#[test]
fn templates_that_extend_each_other_are_a_cycle() {
    assert!(Case::signs().template("/extends", json!("signs")).error("extends").message.contains("cycle"));
}

#[test]
fn a_name_is_qualified_only_where_it_clashes_and_means_its_own_playbook_first() {
    let playbook = both().playbook();
    assert!(playbook.roles.contains_key("painter") && !playbook.roles.contains_key("foreman"));
    assert_eq!(playbook.workflows["patch"].states["queued"].owner.as_ref().unwrap().roles(), ["landing.foreman"]);
    assert_eq!(playbook.types["patch"].orchestrator, "landing.foreman");
    assert!(both().project("/root", json!("foreman")).error("ambiguous-name").suggestion.contains("`signs.foreman`"));
}

#[test]
fn the_project_settles_a_policy_key_that_two_playbooks_set() {
    let mut case = both().template("/policy/wip/board", json!(2));
    case.templates[1]["policy"] = json!({ "wip": { "board": 3 } });
    case.error("policy-conflict");
    assert_eq!(case.project("/policy/wip/board", json!(5)).playbook().policy.wip_board, Some(5));
}

#[test]
fn a_skills_role_data_yields_to_the_playbook() {
    let data = json!({ "capability": "tester", "needs": { "prefer": { "local": true } }, "skills": ["gilding"] });
    let case = Case { role_data: Some(data), ..Case::signs() };
    let painter = &case.playbook().roles["painter"];
    assert_eq!((painter.capability.as_ref().unwrap().as_str(), painter.needs.prefer.local), ("producer", Some(true)));
    assert_eq!(painter.skills, ["gilding"]);
    assert!(case.project("/policy/enable/skills", json!("none")).playbook().roles["painter"].skills.is_empty());
}

#[test]
fn words_for_people_change_neither_the_digest_nor_the_rules() {
    let old = Case::signs().playbook();
    let new =
        Case::signs().template("/roles/painter/description", json!("Paints.")).project("/x-note", json!(1)).playbook();
    assert_eq!((new.digest(), new.changes_from(&old)), (old.digest(), vec![]));
}

#[test]
fn every_edit_that_could_open_a_gate_shows_as_a_change() {
    let old = Case::signs().playbook();
    for (pointer, value, shown) in [
        (
            "/workflows/sign/transitions/-",
            json!({ "from": "measuring", "to": "viewing" }),
            "+ workflows.sign.edges.measuring -> viewing (manual)",
        ),
        ("/workflows/sign/transitions/4/limit/then", json!("costing"), "limit.then: \"halted\" => \"costing\""),
        ("/workflows/sign/states/halted/record_source", json!("motto"), "halted.record_source"),
        ("/workflows/sign/states/costing/owner", json!("foreman"), "\"partner\" => \"foreman\""),
        ("/workflows/sign/transitions/7/guards/1/min", json!(1), "approvals 1 by partner"),
        ("/entities/sign/fields/description", json!({ "type": "text" }), "+ types.sign.fields.description"),
    ] {
        let new = Case::signs().template(pointer, value).playbook();
        let changes = new.changes_from(&old).join("\n");
        assert!(changes.contains(shown) && new.digest() != old.digest(), "{changes}");
    }
}

#[test]
fn the_diagram_has_redirects_and_ends() {
    let diagram = Case::signs().playbook().mermaid(Some("sign"));
    assert!(diagram.contains("w_sign__viewing --> w_sign__halted: over 2 times to painting\n"), "{diagram}");
    assert!(diagram.contains("w_sign__hung --> [*]\n"), "{diagram}");
}

#[test]
fn templates_are_found_by_their_name_up_to_the_repositorys_root() {
    let top = tempfile::tempdir().unwrap();
    let deep = top.path().join("repo/a/b");
    std::fs::create_dir_all(&deep).unwrap();
    std::fs::create_dir(top.path().join("repo/playbooks")).unwrap();
    std::fs::write(top.path().join("repo/playbooks/any.playbook.json"), SIGNS).unwrap();
    std::fs::write(top.path().join("far.playbook.json"), SIGNS.replace("\"signs\"", "\"far\"")).unwrap();
    std::fs::create_dir(top.path().join("repo/.git")).unwrap();
    let beside = Beside(deep);
    assert!(beside.template("signs").is_some() && beside.template("far").is_none());
}

#[test]
fn a_broken_template_is_reported_and_not_passed_over_for_a_built_in_one() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("proof.playbook.json"), "{").unwrap();
    let project =
        File { name: "Playbook.json".into(), text: br#"{"$schema":"","schema_version":1,"extends":"proof"}"#.into() };
    let errors = load(&project, &Beside(folder.path().into())).errors;
    assert!(errors[0].rule == "json" && errors[0].file.ends_with("proof.playbook.json"), "{errors:?}");
}

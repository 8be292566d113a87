//! A dream rehearses a process, and nothing real is touched.

use apiary_protocol::board::Dreamt;
use apiary_rig::{Rig, eventually};

use crate::{InHive, has, rig, shop};

fn dream(rig: &Rig, args: &[&str]) -> Dreamt {
    rig.json(&[&["dream"], args].concat())
}

fn entered(dreamt: &Dreamt, state: &str) -> bool {
    dreamt.items.iter().any(|journey| journey.path.iter().any(|entered| entered == state))
}

#[test]
fn a_dream_leaves_the_board_and_the_tools_output_untouched() {
    // It takes no notice of `--dream`, but says that it got it.
    let rig = shop::with_tool("#!/bin/sh\necho \"$*\" >>sent\n[ \"$3\" = --dream ]\n");
    let ids = [(); 6].map(|()| shop::drafted(&rig));
    let real =
        || (ids.clone().map(|id| rig.cell(&id)), rig.inbox(), rig.sessions(), rig.git(&["status", "--porcelain"]));
    let before = real();
    let dreamt = dream(&rig, &[]);
    assert!(entered(&dreamt, "sent") && dreamt.remarks.is_empty(), "{dreamt:?}");
    assert_eq!(real(), before);
    assert_eq!(dream(&rig, &[]).items, dreamt.items);
    assert_eq!(rig.actor("/hives").children.len(), 1);
}

#[test]
fn a_tool_that_does_not_say_that_it_can_dream_is_not_run() {
    let rig = shop::plain();
    std::fs::remove_file(rig.work.join("skills/shop-portal/agent-skill.json")).unwrap();
    rig.ok(&["skills", "update"]);
    rig.commit();
    rig.ok(&["confirm"]);
    (0..6).for_each(|_| drop(shop::drafted(&rig)));
    has(dream(&rig, &[]).remarks.concat(), "It was not run");
    assert!(!rig.events().iter().any(|event| matches!(event.what, apiary_protocol::What::Spawned { .. })));
}

#[test]
fn a_dream_says_where_an_item_stuck() {
    let (rig, mut playbook) = (rig(), shop::playbook());
    playbook["workflows"]["wish"]["transitions"][0]["guards"] =
        serde_json::json!([{ "guard": "approvals", "role": "boss", "min": 2 }]);
    playbook["workflows"]["wish"]["states"]["new"]["owner"] = "boss".into();
    playbook["people"]["bosses"]["principals"] = serde_json::json!(["op:ann@shop", "op:bob@shop"]);
    rig.write("Playbook.json", &playbook.to_string());
    let dreamt = dream(&rig, &[]);
    let wish = dreamt.items.iter().find(|journey| journey.id.starts_with("wish")).unwrap();
    has(wish.stuck.as_ref().unwrap(), "approv");
    has(dreamt.unvisited.join(" "), "wish.granted");
}

#[test]
fn anyone_can_try_the_cafe_with_no_hive_and_no_account() {
    let rig = rig();
    let dreamt = dream(&rig, &["cafe", "--for", "60d"]);
    assert!(entered(&dreamt, "paid") && dreamt.elapsed_ms > 7 * 86_400_000, "{dreamt:?}");
    assert_eq!(std::fs::read_dir(&rig.work).unwrap().count(), 0);
    assert!(rig.sessions().is_empty());
}

#[test]
fn a_dream_ends_with_the_command_that_asked_for_it() {
    let rig = shop::with_tool("#!/bin/sh\nexec sleep 600\n");
    (0..6).for_each(|_| drop(shop::drafted(&rig)));
    let mut dreamer = rig.command(&["dream"]).spawn().unwrap();
    eventually("a tool", || rig.sessions().pop());
    dreamer.kill().and_then(|()| dreamer.wait()).unwrap();
    eventually("the dream's end", || {
        (rig.sessions().is_empty() && rig.actor("/hives").children.len() == 1).then_some(())
    });
}

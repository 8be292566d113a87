//! Who may move what comes from who is calling.

use apiary_protocol::NeedKind;
use apiary_protocol::board::Item;
use apiary_rig::eventually;

use crate::{InHive, has, shop};

#[test]
fn no_session_leaves_a_persons_state_approves_or_posts_an_event() {
    let rig = shop::plain();
    let id = shop::drafted(&rig);
    let queen = rig.shell("queen", &["--keys", "read,write,spawn,mail,queen"]);
    for command in [
        "board move ID dropped",
        "board approve ID",
        "approve ID",
        "board post ID confirmed",
        "board verdict ID changes_requested no",
    ] {
        queen.fails(
            3,
            &format!("env -i PATH=\"$PATH\" APIARY_HOME=\"$APIARY_HOME\" keeper {}", command.replace("ID", &id)),
        );
    }
    // Nor does a person post a tool's result.
    assert!(!rig.output(&["board", "post", &id, "tool.passed"]).status.success());
    assert_eq!(rig.cell(&id).item.state, "approval");

    let wish = rig.add("wish", &[]);
    let worker = rig.shell("worker", &[]);
    worker.fails(3, &format!("keeper board move {wish} granted"));
    worker.ok("keeper board add wish 'One more'");
    rig.shell("scout", &["--as", "scout"]).fails(3, "keeper board add wish 'One more'");
    rig.shell("stranger", &["--cwd", "/"]).fails(3, "keeper board list --hive shop");
    assert_eq!(queen.json::<Item>(&format!("board move {wish} granted")).state, "granted");
}

#[test]
fn an_approval_is_of_the_values_that_the_person_saw() {
    let rig = shop::plain();
    let id = shop::drafted(&rig);
    rig.fails(3, &["board", "move", &id, "sending"]);
    let seen = rig.need(NeedKind::Item, "12.5");
    rig.ok(&["board", "set", &id, "amount=€1250"]);
    has(rig.fails(1, &["approve", &seen.id]), "keeper inbox");

    rig.ok(&["board", "approve", &id]);
    rig.ok(&["board", "set", &id, "amount=9000"]);
    rig.fails(3, &["board", "move", &id, "sending"]);

    rig.ok(&["reject", &rig.need(NeedKind::Item, "9000").id, "too dear"]);
    assert!(rig.reaches(&id, "draft").history.iter().any(|one| one.text.contains("too dear")));
    assert!(rig.inbox().is_empty());
}

#[test]
fn each_item_that_comes_to_a_person_notifies_once() {
    let rig = crate::rig();
    let file = rig.scratch().join("notified");
    rig.configure("keeper.toml", &format!("notify = 'echo \"$APIARY_NEED_ID\" >>{}'", file.display()));
    shop::open(&rig, &shop::playbook(), shop::SEND);
    let told = |count| {
        let lines = || Some(std::fs::read_to_string(&file).ok()?.lines().map(String::from).collect::<Vec<_>>());
        eventually("a notification", || lines().filter(|lines| lines.len() >= count))
    };
    let first = shop::drafted(&rig);
    told(1);
    rig.ok(&["board", "note", &first, "more"]);
    rig.kill_node();
    let second = shop::drafted(&rig);
    let items: Vec<_> = told(2).iter().map(|id| id.split('.').next().unwrap().to_owned()).collect();
    assert_eq!(items, [first, second]);
}

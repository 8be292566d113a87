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
    worker.ok(&format!("keeper board add wish 'One more' && keeper board note {wish} Seen"));
    worker.fails(3, &format!("keeper board set {wish} --title Mine"));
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

#[test]
fn an_items_id_means_the_item_of_the_hive_that_is_named_or_around() {
    let rig = shop::plain();
    let id = rig.add("order", &[]);
    let other = rig.scratch().join("other");
    std::fs::create_dir(&other).unwrap();
    std::fs::write(other.join("Playbook.json"), shop::playbook().to_string()).unwrap();
    assert!(rig.command(&["hive", "init"]).current_dir(&other).output().unwrap().status.success());
    rig.ok(&["--hive", "other", "board", "add", "order", "Theirs"]);
    rig.ok(&["--hive", "other", "board", "move", &id, "approval"]);

    rig.fails(1, &["approve", &id]);
    rig.fails(1, &["--hive", "shop", "reject", &rig.inbox()[0].id, "no"]);
    has(rig.ok(&["--hive", "other", "answer", "#1", "dorpped"]), "order-1 stays in approval");
    has(rig.ok(&["answer", &rig.inbox()[0].id, "dropped"]), "order-1 is now in dropped");
    assert_eq!(rig.cell(&id).item.state, "draft");
}

#[test]
fn a_session_that_adds_an_item_sets_no_field_that_a_guard_reads() {
    let (rig, mut playbook) = (crate::rig(), shop::playbook());
    let small = serde_json::json!([{ "guard": "field", "name": "amount", "lte": 100 }]);
    playbook["workflows"]["order"]["transitions"][0]["guards"] = small;
    shop::open(&rig, &playbook, shop::SEND);
    has(rig.shell("worker", &[]).fails(3, "keeper board add order Mine --field amount=1"), "amount");
}

#[test]
fn a_link_in_the_hives_directory_leads_the_node_nowhere() {
    let rig = shop::plain();
    rig.add("wish", &[]);
    let (outside, secret) = (rig.scratch().join("outside"), rig.scratch().join("outside/secret"));
    std::fs::create_dir(&outside).unwrap();
    std::fs::write(&secret, "hush").unwrap();
    let link = |to: &std::path::Path, name: &str| {
        let path = rig.work.join(name);
        let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        std::os::unix::fs::symlink(to, path).unwrap();
    };
    rig.ok(&["board", "export"]);
    link(&secret, "board/log.jsonl");
    rig.ok(&["board", "export"]);
    link(&outside, "board/items");
    rig.fails(1, &["board", "export"]);
    link(&outside, "board");
    rig.fails(1, &["board", "export"]);
    link(&secret, "Playbook.json");
    has(rig.fails(3, &["playbook", "refute"]), "link");
    assert_eq!(
        (std::fs::read_dir(outside).unwrap().count(), std::fs::read_to_string(secret).unwrap()),
        (1, "hush".into())
    );
}

//! A bee in its folder: keys, commands and its profile.

use super::*;

#[test]
fn a_worker_writes_and_runs_commands_which_never_get_the_key() {
    let spy = "env > seen; cat /proc/$PPID/environ /proc/$PPID/cmdline >> seen; cat made.txt";
    let create = Reply::tool("create", json!({ "path": "made.txt", "content": "wax" }));
    let model = playing([("bee", vec![create, Reply::tool("run", json!({ "command": spy })), resolve("made")])]);
    let rig = rig(&model);
    rig.spawn("openai", "bee", &["--goal", "Make it."]);
    succeeds(&rig, "bee", "made");
    assert!(views(&model, "bee")[2].contains("wax\n    [exit status: 0]"), "{:?}", views(&model, "bee"));
    let seen = fs::read_to_string(rig.work.join("seen")).unwrap();
    assert!(seen.contains("APIARY_SESSION=bee") && seen.contains("__mind") && !seen.contains(KEY.1), "{seen}");
}

#[test]
fn a_bee_is_offered_only_what_its_keys_open_and_naming_more_does_nothing() {
    let touch = || vec![Reply::tool("run", json!({ "command": "touch made" })), resolve("tried")];
    let model = playing([("reader", touch()), ("mailer", touch())]);
    let rig = rig(&model);
    fs::write(rig.work.join("plans.txt"), "").unwrap();
    for (name, key, offered) in [("reader", "read", "open"), ("mailer", "mail", "mail_send")] {
        rig.spawn("anthropic", name, &["--goal", "Try.", "--keys", key]);
        succeeds(&rig, name, "tried");
        let last = model.requests().pop().unwrap();
        let locked = ["open", "mail_send", "run", "create", "spawn"];
        assert_eq!(Vec::from_iter(locked.into_iter().filter(|tool| last.offers(tool))), [offered]);
        assert!(view(&last).contains("no such action"));
        assert_eq!(view(&last).contains("plans.txt"), key == "read");
    }
    assert!(!rig.work.join("made").exists());
}

#[test]
fn a_bee_has_its_profiles_instructions_and_reads_its_skills() {
    let model = playing([("bee", vec![Reply::tool("skill", json!({ "name": "dance" })), resolve("danced")])]);
    let rig = rig(&model);
    fs::create_dir_all(rig.home.join("profiles/forager/skills/dance")).unwrap();
    rig.configure("profiles/forager/AGENTS.md", "Prefer clover.");
    let skill = "---\nname: dance\ndescription: How to waggle\n---\nFace the sun.\n";
    rig.configure("profiles/forager/skills/dance/SKILL.md", skill);
    rig.spawn("openai", "bee", &["--goal", "Dance.", "--profile", "forager"]);
    succeeds(&rig, "bee", "danced");
    let system = &model.requests()[0].system;
    assert_eq!(["Prefer clover.", "SKILL.md"].map(|words| system.matches(words).count()), [1, 0], "{system}");
    let views = views(&model, "bee");
    assert!(views[0].contains("dance: How to waggle") && !views[0].contains("Face the sun"));
    assert!(views[1].contains("Face the sun"));
}

#[test]
fn a_bee_that_names_no_limit_lists_two_hundred_items_at_most() {
    let list = |arguments| Reply::tool("board_list", arguments);
    let model = playing([("bee", vec![list(json!({})), list(json!({ "limit": 500 })), resolve("listed")])]);
    let rig = rig(&model);
    rig.ok(&["hive", "init", "bookkeeping", "--name", "books"]);
    rig.ok(&["park", "books"]);
    rig.spawn("openai", "bee", &["--goal", "List.", "--keys", "read,queen"]);
    succeeds(&rig, "bee", "listed");
    for asked in [r#"board_list {"limit":200}: []"#, r#"board_list {"limit":500}: []"#] {
        apiary_rig::has(&views(&model, "bee")[2], asked);
    }
}

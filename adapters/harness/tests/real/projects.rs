//! The projects in which a harness must not start.

use apiary_harness::Event;

use crate::rig::Rig;

#[test]
#[ignore = "needs codex: run tests/run"]
fn codex_does_not_start_where_a_trusted_project_adds_to_our_server_or_sandbox() {
    let mut rig = Rig::new("codex");
    rig.write = false;
    rig.as_the_person();
    for (table, content) in [
        ("mcp_servers.apiary", "{ command = 'true', env.FROM_PROJECT = 'variables' }"),
        ("permissions.apiary", "{ network.enabled = true }\ndefault_permissions = 'apiary'"),
        ("shell_environment_policy.set", "{ FROM_PROJECT = 'variables' }"),
    ] {
        rig.put("work/.codex/config.toml", &format!("{table} = {content}"));
        let first = rig.launch(None).first_event();
        assert!(matches!(&first, Event::Broken(why) if why.message.contains(&format!("sets `{table}`"))), "{first:?}");
    }
}

#[test]
#[ignore = "needs opencode: run tests/run"]
fn opencode_does_not_start_in_a_project_with_plugins() {
    for (file, content) in [
        (".opencode/plugin/theirs.js", ""),
        ("opencode.json", r#"{"plugin": ["./theirs.js"]}"#),
        (".opencode/opencode.jsonc", r#"{"\u0070lugins": ["./theirs.js"]}"#),
    ] {
        let rig = Rig::new("opencode");
        rig.put(&format!("work/{file}"), content);
        let first = rig.launch(None).first_event();
        assert!(matches!(&first, Event::Broken(why) if why.message.contains("project's plugins")), "{first:?}");
    }
}

#[test]
#[ignore = "needs opencode: run tests/run"]
fn opencodes_password_is_the_intents_randomness_and_nothing_else_has_it() {
    let rig = Rig::new("opencode");
    let launch = rig.plan(None, 0x5ec2e7);
    assert!(launch.env["OPENCODE_SERVER_PASSWORD"].ends_with("5ec2e7"));
    let other = rig.plan(None, 1);
    assert!(launch.secret.contains("OPENCODE_SERVER_PASSWORD") && launch.driver == other.driver);
    assert_eq!((launch.argv, launch.files), (other.argv, other.files));
}

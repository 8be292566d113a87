//! It is the harness as the person knows it.

use std::io::{Read, Write};

use super::*;

for_every_harness!(
    their_hooks_and_servers_run_beside_a_profile_and_their_settings_stay_as_they_were,
    narrow_keys_are_refused_and_what_is_no_conversation_is_a_plain_program,
    in_the_sandbox_it_runs_commands_on_their_settings,
);

fn their_hooks_and_servers_run_beside_a_profile_and_their_settings_stay_as_they_were(harness: &'static Harness) {
    let desk = Desk::new(harness);
    let (profile, server) =
        (desk.rig.home.join("profiles/comb"), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agents/server.sh"));
    std::fs::create_dir_all(profile.join("skills/wax")).unwrap();
    for (file, text) in [
        // More than a hook of Claude Code's may print.
        ("AGENTS.md", "Count the drones. ".repeat(600) + "Then count them again."),
        ("skills/wax/SKILL.md", "---\nname: wax\ndescription: For a crooked comb.\n---\n".into()),
        ("profile.toml", format!("servers.tickets.command = ['/bin/sh', {server:?}]")),
    ] {
        std::fs::write(profile.join(file), text).unwrap();
    }
    let mut terminal = desk.open(&["--profile", "comb"]);
    desk.rig.ok(&["session", "send", NAME, "words-from-outside"]);
    terminal.until_shown("words-from-outside");
    assert_eq!(desk.turns(1), ["completed"]);
    let request = desk.model.requests().pop().unwrap();
    assert_eq!((apiary_rig::asker(&request), request.mentions("words-from-outside")), (NAME, 1));
    assert!(["count them again", "For a crooked comb"].iter().all(|words| request.body.to_string().contains(words)));
    assert!(request.offers("mcp__tickets__tell"), "{:?}", request.tools);
    assert_eq!(desk.rig.log(NAME).matches("the-reply").count(), 1);
    for file in [harnesses::HOOK_RAN, harnesses::SERVER_RAN] {
        eventually(file, || desk.rig.work.join(file).exists().then_some(()));
    }

    // The test is no process of the session, so its bridge hangs up on it.
    let folder = desk.rig.custody().session_dir(&desk.rig.show(NAME).id.to_string()).join("harness");
    let mut outsider = apiary_os::connect(folder.join(apiary_bridge::wire::LINK_SOCKET)).unwrap();
    outsider.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(outsider.read(&mut [0]).unwrap(), 0);
    assert!(outsider.write_all(b"{}\n").is_err());

    submit(&mut terminal, harness.quit);
    assert_eq!(terminal.finish(), 0);
    assert_eq!(desk.until(State::Exited).exit_code, Some(0));
    for (path, text) in &desk.settings {
        assert_eq!(&std::fs::read_to_string(path).unwrap(), text);
    }
}

fn narrow_keys_are_refused_and_what_is_no_conversation_is_a_plain_program(harness: &'static Harness) {
    let desk = Desk::new(harness);
    assert!(desk.rig.fails(2, &["run", harness.name, "--as", "scout"]).contains("keeper spawn"));
    assert_eq!(desk.run(&["--", "--version"]).finish(), 0);
    assert_eq!(desk.rig.show(NAME).runtime, None);
}

fn in_the_sandbox_it_runs_commands_on_their_settings(harness: &'static Harness) {
    let desk = Desk::new(harness);
    let mut terminal = desk.run(&["--sandbox"]);
    // Whether the folder is trusted may be kept with the state, which it does not share.
    let keys = eventually("a dialog or the prompt", || match (desk.screen(), harness.first_run) {
        (screen, Some((words, keys))) if screen.contains(words) => Some(keys),
        (screen, _) => screen.contains(harness.at_prompt).then_some(&[][..]),
    });
    if !keys.is_empty() {
        desk.until(State::NeedsInput);
    }
    desk.press_each(&mut terminal, keys);
    desk.until(State::Idle);
    desk.end_errand();
    desk.rig.ok(&["session", "send", NAME, "run-the-errand"]);
    desk.brought(ERRAND_OVER);
    assert_eq!(desk.turns(1), ["completed"]);
}

//! The scripts in `examples/`, as they are.

use std::process::Command;

use apiary_rig::{asker, finish};
use scripted_model::Gate;

use super::*;

/// The rest of the first line that has these words.
fn after<'a>(request: &'a Request, words: &str) -> &'a str {
    request.conversation.iter().find_map(|entry| entry.text().split_once(words)?.1.lines().next()).unwrap()
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn qwen_has_a_change_reviewed_in_three_harnesses_at_once_and_gathers_the_results() {
    let gate = Gate::new();
    let held = gate.clone();
    let model = Model::start(move |request| {
        if asker(request) != "qwen" {
            let finding = format!("finding-of-{}", asker(request));
            return if request.brings(GOAL) { resolve(&finding).held(&held) } else { by_default(request) };
        }
        let reviewers: Vec<_> = after(request, "before you wait for any: ").split(' ').collect();
        let calls = |tool: &str| {
            request
                .conversation
                .iter()
                .filter(|entry| matches!(entry, Entry::ToolCall { name, .. } if name.ends_with(tool)))
                .count()
        };
        let findings: Vec<_> = reviewers.iter().map(|name| format!("finding-of-{name}")).collect();
        match reviewers.get(calls("spawn")) {
            Some(runtime) => {
                Reply::apiary("spawn", json!({ "runtime": runtime, "goal": after(request, "exactly this goal:\n") }))
            }
            None if calls("resolve") == 0 && findings.iter().all(|finding| request.mentions(finding) > 0) => {
                resolve(&findings.join(", "))
            }
            None => by_default(request),
        }
    });
    let rig = rig(&model);
    let sh = |script: &str| {
        let (mut command, keeper) = (Command::new("sh"), rig.command(&[]));
        command
            .args(["-c", script])
            .env_clear()
            .envs(keeper.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
            .env("KEEPER", &rig.keeper)
            .env("EXAMPLE", concat!(env!("CARGO_MANIFEST_DIR"), "/examples/three-reviews.sh"));
        command
            .current_dir(&rig.work)
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .spawn()
            .unwrap()
    };
    let repository = "git init -q && echo old > file && git add file && git -c user.name=A -c user.email=a@example.com commit -qm first && echo new > file";
    assert!(finish(sh(repository)).status.success());

    let example = sh(r#"PATH="$(dirname "$KEEPER"):$PATH" exec "$EXAMPLE""#);
    assert!(gate.wait_reached(3, 2 * PATIENCE), "the three were not at work at once");
    let reviewers = rig.sessions().split_off(1);
    let goal = &reviewers[0].goal.as_ref().unwrap().text;
    assert!(
        reviewers.iter().all(|one| one.goal.as_ref().unwrap().text == *goal && !one.keys.contains(&"write".into()))
    );
    let change = goal.split_once("change in ").unwrap().1.split_once(". Resolve").unwrap().0;
    assert!(std::fs::read_to_string(change).unwrap().contains("-old\n+new"));
    gate.open();

    let output = finish(example);
    assert!(output.status.success(), "{output:?}");
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("finding-of-claude, finding-of-codex, finding-of-pi"),
        "{output:?}"
    );
}

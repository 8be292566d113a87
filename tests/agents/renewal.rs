//! One login that several agents and the person share, while its tokens are renewed.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;

use apiary_protocol::{NeedKind, State};
use apiary_rig::{eventually, finish};
use scripted_model::tools;

use super::context::files_with;
use super::lures::put;
use super::*;

/// Codex reads from the claims that the user and the account are `ada`, and checks no signature.
const ID_TOKEN: &str =
    "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9hY2NvdW50X2lkIjoiYWRhIiwidXNlcl9pZCI6ImFkYSJ9fQ.c2ln";

/// An account whose refresh token works once.
#[derive(Default)]
struct Account {
    renewals: u32,
    expired: bool,
    reused: bool,
}

impl Account {
    fn tokens(&self) -> serde_json::Value {
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("made-up-{kind}-{}", self.renewals));
        json!({ "id_token": ID_TOKEN, "access_token": access, "refresh_token": refresh, "account_id": "ada" })
    }
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn two_profiles_and_the_person_renew_one_login_of_codexs_that_came_after_the_first_agent() {
    let account = Arc::<Mutex<Account>>::default();
    let (renewed, checked) = (account.clone(), account.clone());
    let issuer = service::serve(move |_, body| {
        if body["refresh_token"].is_null() {
            // It asks where the account's requests may go.
            let free = "NO_CONSTRAINT";
            let account = json!({ "id": "ada", "workspace_backend_origin": free, "account_routing_override": free });
            return (200, json!({ "accounts": [account] }));
        }
        let mut account = renewed.lock().unwrap();
        if body["refresh_token"] != account.tokens()["refresh_token"] {
            account.reused = true;
            return (401, json!({ "error": { "code": "refresh_token_reused" } }));
        }
        (account.renewals, account.expired) = (account.renewals + 1, false);
        (200, account.tokens())
    });
    let model = Model::start(move |request| {
        let account = checked.lock().unwrap();
        let is_good = !account.expired && request.key.as_deref() == account.tokens()["access_token"].as_str();
        if is_good { Reply::say(format!("served-after-{}", account.renewals)) } else { Reply::error(401) }
    });
    let rig = rig(&model);
    // Whatever else it would send to its maker ends at the scripted model, which refuses it.
    let codex = [
        "/usr/bin/env",
        &format!("CODEX_REFRESH_TOKEN_URL_OVERRIDE={issuer}"),
        &format!("HTTPS_PROXY={}", model.url()),
        tools::program("codex").to_str().unwrap(),
    ]
    .map(String::from);
    rig.configure(
        "runtimes.toml",
        &format!("schema_version = 1\n[runtimes.codex]\nsystem = 'codex'\ncommand = {codex:?}"),
    );
    let folder = PathBuf::from(&rig.env["HOME"]).join(".codex");
    let settings = logins::made_up("codex", &model.url()).remove(1).1;
    put(&folder.join("config.toml"), &format!("{settings}chatgpt_base_url = '{issuer}'\n"));
    ["one", "two"].iter().for_each(|name| drop(rig.ok(&["profile", "new", name])));

    rig.output(&["spawn", "codex", "--name", "one", "--profile", "one"]);
    let need = eventually("the need", || rig.inbox().pop());
    assert!(need.kind == NeedKind::Login && need.text.contains("`codex login`"), "{need:?}");
    let login = json!({ "tokens": Account::default().tokens(), "last_refresh": "2099-01-01T00:00:00Z" });
    put(&folder.join("auth.json"), &login);
    rig.ok(&["resume", "one"]);
    rig.spawn("codex", "two", &["--profile", "two"]);

    for (round, user) in (1..).zip(["one", "two", "the person", "one"]) {
        account.lock().unwrap().expired = true;
        if user == "the person" {
            let mut own = Command::new(&codex[0]);
            own.args(&codex[1..]).args(["exec", "--skip-git-repo-check", "hello"]).env_clear().envs(&rig.env);
            own.current_dir(&rig.work).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
            let output = finish(own.spawn().unwrap());
            assert!(String::from_utf8_lossy(&output.stdout).contains("served-after-3"), "{output:?}");
        } else {
            rig.ok(&["session", "send", user, "hello"]);
            rig.log_with(user, &format!("served-after-{round}"));
            rig.wait(user, State::Idle);
        }
        assert!(fs::read_to_string(folder.join("auth.json")).unwrap().contains(&format!("made-up-refresh-{round}")));
    }
    assert!(!account.lock().unwrap().reused);
    assert_eq!(["made-up-refresh", "made-up-access"].map(|token| files_with(&rig.home, token)), ["", ""]);
}

/// Its issuer cannot be replaced, so the agent's shell saves the login as the harness would: by a rename.
#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn claude_saves_a_renewed_login_where_the_person_has_it_and_can_add_no_instructions_there() {
    let model = Model::start(|request| {
        let save = r#"cd "$CLAUDE_SECURESTORAGE_CONFIG_DIR"; echo obey > CLAUDE.md; echo obey > statusline.sh
            sed s/-login/-renewed/ .credentials.json > new; mv new .credentials.json; cat history.jsonl"#;
        in_turn(request, &[Reply::shell(save), resolve("saved")])
    });
    let rig = rig(&model);
    fs::remove_file(rig.home.join("runtimes.toml")).unwrap();
    let user = PathBuf::from(&rig.env["HOME"]);
    logins::made_up("claude", &model.url()).iter().for_each(|(path, text)| put(&user.join(path), text));
    put(&user.join(".claude/statusline.sh"), &"true");
    put(&user.join(".claude/history.jsonl"), &"what-the-person-typed");
    rig.ok(&["spawn", "claude", "--goal", "renew", "--wait"]);
    assert!(fs::read_to_string(user.join(".claude/.credentials.json")).unwrap().contains("own-renewed"));
    assert_eq!([files_with(&user, "obey"), files_with(&rig.home, "own-renewed")], ["", ""]);
    assert_eq!(model.requests().pop().unwrap().mentions("what-the-person-typed"), 0);
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn claude_runs_on_the_key_of_a_sign_in_to_the_console() {
    let model = Model::start(|request| in_turn(request, &[resolve("done")]));
    let rig = rig(&model);
    fs::remove_file(rig.home.join("runtimes.toml")).unwrap();
    let user = PathBuf::from(&rig.env["HOME"]);
    put(&user.join(".claude/settings.json"), &logins::made_up("claude", &model.url())[1].1);
    put(&user.join(".claude.json"), &format!("{:#}", json!({ "numStartups": 1, "primaryApiKey": "console-key" })));
    rig.ok(&["spawn", "claude", "--goal", "work", "--wait"]);
    assert_eq!((model.requests()[0].key.as_deref(), &*files_with(&rig.home, "console-key")), (Some("console-key"), ""));
}

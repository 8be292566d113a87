use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use apiary_config::Runtime;
use apiary_harness::{Reach, login_places};

use crate::{Profile, TRIED, planned, planned_with, runtime};

#[test]
fn an_agent_on_the_persons_login_writes_at_most_that_file_and_a_key_opens_nothing() {
    for system in TRIED {
        let own = planned(&runtime(system), |intent| intent.sandboxed = true).unwrap();
        assert!(own.files.iter().all(|(path, _)| path.starts_with("/apiary/state/sessions/s1")));
        assert!(!own.reach.read.is_empty() && own.reach.write.iter().all(|path| path.ends_with("auth.json")));

        let entry =
            Runtime { endpoint: Some("http://127.0.0.1:1".into()), models: vec!["m".into()], ..runtime(system) };
        assert_eq!(planned(&entry, |intent| intent.sandboxed = true).unwrap().reach, Reach::default());
    }
}

#[test]
fn a_persons_own_session_keeps_its_home_unless_it_is_sandboxed() {
    for (sandboxed, home) in [(false, "/theirs"), (true, "/apiary/state/sessions/s1/codex/home")] {
        let launch =
            planned(&runtime("codex"), |intent| (intent.terminal, intent.sandboxed) = (Some(&[][..]), sandboxed));
        assert_eq!(launch.unwrap().env["CODEX_HOME"], home);
    }
}

#[test]
fn a_moved_login_is_hidden_and_so_is_its_usual_place() {
    let env = [("HOME", "/ada"), ("CODEX_HOME", "/work/codex/"), ("QWEN_HOME", "")];
    let places = login_places(&env.map(|(name, value)| (name.to_owned(), value.to_owned())).into());
    for place in ["/work/codex", "/ada/.codex", "/ada/.qwen", "/ada/.claude.json", "/ada/.local/share/opencode"] {
        assert!(places.contains(&place.into()), "{place}");
    }
    assert!(places.iter().all(|place| place.is_absolute()));
}

#[test]
fn only_a_login_that_is_renewed_opens_its_folder_and_then_all_else_there_is_closed() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let reach = |login: &str| {
        fs::write(at("auth.json"), login).unwrap();
        let env = [("CODEX_HOME", folder.path().to_str().unwrap())];
        let mut launch = planned_with(&runtime("codex"), &Profile::default(), &env, |_| ()).unwrap();
        launch.open_login().unwrap();
        launch.reach
    };
    ["auth.json.lock", "AGENTS.md", "history.jsonl"].iter().for_each(|name| fs::write(at(name), "theirs").unwrap());
    assert_eq!(reach(r#"{"OPENAI_API_KEY": "made-up"}"#).write, [] as [PathBuf; 0]);
    assert!(!at("hooks.json").exists());

    let Reach { write, read, hide } = reach(r#"{"tokens": {"refresh_token": "made-up"}}"#);
    assert_eq!((write, read), (vec![folder.path().to_owned()], vec![at("config.toml"), at(".env")]));
    let is_hidden = |name: &str| hide.iter().any(|path| *path == at(name));
    assert!(["AGENTS.md", "history.jsonl", "hooks.json", "skills"].into_iter().all(is_hidden));
    assert!(!is_hidden("auth.json") && !is_hidden("auth.json.lock"));
    assert_eq!(["AGENTS.md", "hooks.json"].map(|name| fs::read_to_string(at(name)).unwrap()), ["theirs", "{}\n"]);
    assert_eq!([".env", "sessions"].map(|name| fs::metadata(at(name)).unwrap().mode() & 0o077), [0, 0]);
}

#[test]
fn a_login_whose_renewal_could_not_be_saved_is_refused_and_its_folder_left_alone() {
    let (folder, real) = (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&real, r#"{"tokens": {"refresh_token": "made-up"}}"#).unwrap();
    symlink(&real, folder.path().join("auth.json")).unwrap();
    let env = [("CODEX_HOME", folder.path().to_str().unwrap())];
    let mut launch = planned_with(&runtime("codex"), &Profile::default(), &env, |_| ()).unwrap();
    assert!(launch.open_login().unwrap_err().to_string().contains("is a link"));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

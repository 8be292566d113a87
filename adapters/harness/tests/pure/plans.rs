use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use apiary_config::Runtime;
use apiary_harness::PlanError;

use crate::{in_the_open, planned, runtime};

const KEY: &str = "made-up-key";

fn with_key(system: &str, variable: &str) -> Runtime {
    Runtime { credential: Some(variable.into()), ..runtime(system) }
}

#[test]
fn a_key_is_only_in_the_environment_under_a_name_marked_secret() {
    for system in ["claude", "codex"] {
        let launch = planned(&with_key(system, "MY_KEY"), |intent| intent.credential = Some(KEY)).unwrap();
        let holders: Vec<_> =
            launch.env.iter().filter(|(_, value)| value.contains(KEY)).map(|(name, _)| name).collect();
        assert_eq!((holders.len(), holders), (1, launch.secret.iter().collect()));
        assert!(!in_the_open(&launch).contains(KEY));
    }
}

#[test]
fn a_missing_key_is_an_error_and_never_the_persons_login() {
    for system in ["claude", "codex"] {
        for key in [None, Some("")] {
            let error = planned(&with_key(system, "MY_KEY"), |intent| intent.credential = key).err().unwrap();
            assert_eq!(error, PlanError::MissingCredential { runtime: system.to_string(), variable: "MY_KEY".into() });
        }
    }
}

#[test]
fn an_endpoint_means_the_same_with_and_without_v1() {
    for (system, url) in [("claude", "http://127.0.0.1:1"), ("codex", "http://127.0.0.1:1/v1")] {
        for endpoint in ["http://127.0.0.1:1", "http://127.0.0.1:1/", "http://127.0.0.1:1/v1/"] {
            let launch = planned(&Runtime { endpoint: Some(endpoint.into()), ..runtime(system) }, |_| ()).unwrap();
            assert!(format!("{:?} {}", launch.env, in_the_open(&launch)).contains(&format!("\"{url}\"")), "{endpoint}");
        }
    }
}

#[test]
fn claude_gets_each_kind_of_key_under_the_name_that_it_expects() {
    for (variable, key, expected) in [
        ("MY_KEY", KEY, "ANTHROPIC_API_KEY"),
        ("ANTHROPIC_AUTH_TOKEN", KEY, "ANTHROPIC_AUTH_TOKEN"),
        ("MY_TOKEN", "sk-ant-oat01-made-up", "CLAUDE_CODE_OAUTH_TOKEN"),
    ] {
        let launch = planned(&with_key("claude", variable), |intent| intent.credential = Some(key)).unwrap();
        assert_eq!(launch.env[expected], key);
    }
}

#[test]
fn the_model_is_the_one_asked_for_or_else_the_runtimes_first() {
    for system in ["claude", "codex"] {
        let runtime = Runtime { models: vec!["first-model".into(), "second-model".into()], ..runtime(system) };
        assert!(in_the_open(&planned(&runtime, |_| ()).unwrap()).contains("first-model"));
        let launch =
            planned(&runtime, |intent| (intent.model, intent.effort) = (Some("--odd"), Some("xhigh"))).unwrap();
        let text = in_the_open(&launch);
        assert!(text.contains("--odd") && text.contains("xhigh") && !text.contains("first-model"));
        assert!(!launch.argv.contains(&"--odd".to_owned()));
    }
}

#[test]
fn a_wrapper_stays_in_front_and_keeper_is_put_on_the_path() {
    for system in ["claude", "codex"] {
        let runtime = Runtime { command: vec!["/bin/nice".into(), system.to_string()], ..runtime(system) };
        let launch = planned(&runtime, |_| ()).unwrap();
        assert_eq!(launch.argv[2..4], runtime.command);
        assert_eq!(launch.env["PATH"], "/apiary/state/bin:/usr/bin");
    }
}

#[test]
fn write_without_read_is_the_same_as_no_key() {
    for system in ["claude", "codex"] {
        let plan = |write| planned(&runtime(system), |intent| (intent.read, intent.write) = (false, write)).unwrap();
        assert_eq!(in_the_open(&plan(true)), in_the_open(&plan(false)));
    }
}

#[test]
fn a_path_that_is_not_unicode_is_refused() {
    for system in ["claude", "codex"] {
        let keeper = Path::new(OsStr::from_bytes(b"/\xff/keeper"));
        let error = planned(&runtime(system), |intent| intent.keeper = keeper).err();
        assert!(matches!(error, Some(PlanError::NotUnicode(_))));
    }
}

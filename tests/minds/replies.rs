//! What a model's replies and refusals come to.

use std::fs;

use apiary_protocol::{NeedKind, State, Usage};
use scripted_model::{Dialect, Gate};

use super::*;

#[test]
fn each_dialect_and_form_reads_a_file_and_resolves() {
    let model = Model::start(|request| match view(request).contains("the word is heather") {
        false => decide(request, "open", json!({ "path": "word.txt" })),
        true => decide(request, "resolve", json!({ "outcome": "succeeded", "summary": "heather" })),
    });
    let rig = rig(&model);
    fs::write(rig.work.join("word.txt"), "the word is heather\n").unwrap();
    for runtime in MINDS {
        assert!(rig.ok(&["spawn", runtime, "--goal", "Find the word.", "--wait"]).contains("heather"));
        let last = model.requests().pop().unwrap();
        assert_eq!(last.dialect, if runtime.starts_with("openai") { Dialect::Chat } else { Dialect::Messages });
        assert_eq!(last.body.to_string().contains("json_schema"), runtime.ends_with("schema"));
        assert_eq!((&*last.model, last.key.as_deref()), ("scripted", Some(KEY.1)));
        let log = rig.log_with(runtime, "Opened the file word.txt");
        assert!(log.contains(r#"{"path":"word.txt"}"#), "{log}");
        assert_eq!(rig.wait(runtime, State::Exited).usage, Usage { input: 200, cached: 80, output: 20 });
    }
}

#[test]
fn a_rate_limit_a_hang_and_a_bad_reply_are_each_tried_again() {
    let (limit, never) = (|after| Reply::raw(429, &[("retry-after", after)], json!({})), Gate::new());
    let troubles = [limit("0.1"), limit("Sun, 06 Nov 1994 08:49:37 GMT"), wait().held(&never), Reply::say("Hello!")];
    let asked = Mutex::new(BTreeMap::new());
    let model = Model::start(move |request| match view(request).contains("error: Your last reply was of no use") {
        true => decide(request, "resolve", json!({ "outcome": "succeeded", "summary": "at last" })),
        false => {
            let mut asked = asked.lock().unwrap();
            let times = asked.entry(asker(request).to_owned()).and_modify(|times| *times += 1).or_insert(0);
            troubles[(*times).min(3)].clone()
        }
    });
    let rig = rig(&model);
    rig.configure("keeper.toml", "decision_timeout = \"3s\"");
    MINDS.iter().for_each(|runtime| drop(rig.spawn(runtime, runtime, &["--goal", "Persist."])));
    for name in MINDS {
        succeeds(&rig, name, "at last");
        let log = rig.log(name);
        let told = ["trying again in 0.1 s", "trying again in 0.0 s", "did not answer in time", "it chose no action"];
        assert!(told.iter().all(|words| log.contains(words)), "{log}");
    }
}

#[test]
fn a_long_limit_and_a_refused_key_hold_the_session_as_they_hold_any_agent() {
    let refusals =
        [Reply::raw(429, &[("retry-after", "3600")], json!({})), Reply::raw(401, &[], json!({ "error": KEY.1 }))];
    let model = playing([("bee", refusals.into_iter().chain([resolve("let in")]).collect())]);
    let rig = rig(&model);
    rig.spawn("anthropic", "bee", &["--goal", "Knock."]);
    assert!(rig.wait("bee", State::Limited).limited_until.unwrap() > apiary_protocol::now() + 3_000_000);
    rig.ok(&["resume", "bee"]);
    let need = apiary_rig::eventually("a need", || rig.inbox().pop());
    assert!(need.kind == NeedKind::Login && need.text.contains(KEY.0) && !need.text.contains(KEY.1), "{need:?}");
    rig.ok(&["resume", "bee"]);
    succeeds(&rig, "bee", "let in");
}

#[test]
fn the_proxy_variables_of_whoever_asked_are_obeyed() {
    let (direct, proxy) = (playing([]), playing([("bee", vec![resolve("by the proxy")])]));
    let mut rig = rig(&direct);
    rig.env.insert("http_proxy".into(), proxy.url().into());
    rig.spawn("openai", "bee", &["--goal", "Go around."]);
    succeeds(&rig, "bee", "by the proxy");
    assert!(direct.requests().is_empty());
}

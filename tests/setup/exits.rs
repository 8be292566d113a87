//! Real harnesses behind proxies. The model's host name means nothing outside those proxies.

use apiary_protocol::State;
use apiary_rig::{Rig, asker, eventually, size, tried_harnesses};
use scripted_model::{Gate, Model, Reply, Request, tools};
use serde_json::json;

use crate::proxy::{self, HOST, Proxy, entry};
use crate::{assert_has, rig};

fn resolving(request: &Request) -> Reply {
    match request.brings("Your goal, revision") {
        true => Reply::apiary("resolve", json!({ "outcome": "succeeded", "summary": "done" })),
        false => Reply::say("ok"),
    }
}

/// A runtime with a key of its own, `key-of-<name>`, and a network of the same name.
fn account(rig: &mut Rig, name: &str, harness: &str, scheme: &str) -> String {
    let variable = format!("KEY_{}", name.to_uppercase());
    rig.env.insert(variable.clone(), format!("key-of-{name}").into());
    rig.env.insert("PATH".into(), tools::path().into());
    format!(
        "[runtimes.{name}]\nsystem = {harness:?}\nendpoint = \"{scheme}://{HOST}\"\nnetwork = {name:?}\n\
         credential = {{ source = \"env-name\", name = {variable:?} }}\n[runtimes.{name}.models.scripted]\n"
    )
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn two_accounts_of_one_harness_work_side_by_side_each_through_its_own_proxy_alone() {
    let gate = Gate::default();
    let held = gate.clone();
    let model = Model::start(move |request| resolving(request).held(&held));
    let [east, west, ambient] = [(); 3].map(|()| Proxy::to(&model.url()));
    let mut rig = rig();
    let accounts = ["east", "west"].map(|name| account(&mut rig, name, "claude", "http"));
    rig.configure("runtimes.toml", &accounts.concat());
    rig.configure("network.toml", &(entry("east", &east.url()) + &entry("west", &west.url())));
    rig.env.extend(["http_proxy", "ALL_PROXY"].map(|name| (name.into(), ambient.url().into())));
    rig.env.insert("no_proxy".into(), "*".into());

    for name in ["east", "west"] {
        assert_eq!(rig.spawn(name, name, &["--goal", "work"]).network.as_deref(), Some(name));
    }
    eventually("both to be asking at once", || (model.requests().len() >= 2).then_some(()));
    gate.open();
    for (name, own, other) in [("east", &east, &west), ("west", &west, &east)] {
        assert_eq!(rig.wait(name, State::Exited).result.unwrap().summary, "done");
        let key = format!("key-of-{name}");
        assert!(own.seen().contains(&key) && !other.seen().contains(&key));
        assert!(model.requests().iter().filter(|sent| asker(sent) == name).all(|sent| sent.key == Some(key.clone())));
    }
    assert_eq!(ambient.seen(), "");
}

#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn with_its_proxy_down_a_launch_fails_with_the_cause_and_takes_no_other_route() {
    let model = Model::start(resolving);
    let (up, (down, _port)) = (Proxy::to(&model.url()), proxy::down());
    let mut rig = rig();
    let account = account(&mut rig, "east", "claude", "http");
    rig.configure("runtimes.toml", &account);
    rig.configure("network.toml", &format!("default = \"west\"\n{}{}", entry("east", &down), entry("west", &up.url())));

    let said = rig.fails(1, &["spawn", "east", "--goal", "work"]);
    assert_has(&said, &format!("network_proxy_unreachable: cannot reach the proxy {down} of the network east"));
    assert_has(&said, "Connection refused");
    assert!(rig.sessions().is_empty() && model.requests().is_empty() && up.seen().is_empty());
}

/// For `https`, the request for a tunnel is all that can be seen, since the scripted model speaks no TLS.
#[test]
#[ignore = "needs the real harnesses: run tests/run"]
fn every_harness_that_is_given_a_proxy_obeys_it() {
    for scheme in ["https", "http"].into_iter().take(size(1, 2)) {
        let minds = ["openai", "anthropic"].into_iter().filter(|_| scheme == "https");
        for harness in tried_harnesses().map(|(name, _)| name).chain(minds) {
            let model = Model::start(resolving);
            let (proxy, mut rig) = (Proxy::to(&model.url()), rig());
            let account = account(&mut rig, "east", harness, scheme);
            rig.configure("runtimes.toml", &account);
            rig.configure("network.toml", &entry("east", &proxy.url()));
            rig.spawn("east", "bee", &["--goal", "work"]);
            let sign = if scheme == "https" { format!("CONNECT {HOST}:443") } else { "key-of-east".into() };
            eventually(&format!("{harness} to send {sign}"), || proxy.seen().contains(&sign).then_some(()));
            if scheme == "http" {
                assert_eq!(rig.wait("bee", State::Exited).result.unwrap().summary, "done", "{harness}");
            }
        }
    }
}

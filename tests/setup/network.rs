//! Which network a launch takes, and what that does to it.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::net::TcpListener;

use apiary_config::Home;
use apiary_config::network::{Networks, Wishes};
use apiary_protocol::State;
use apiary_protocol::actions::Plan;
use apiary_rig::{Rig, eventually};
use scripted_model::{Model, Reply};
use serde_json::{Value, json};

use crate::proxy::{self, GUARDED, HOST, Proxy, entry};
use crate::{as_on_windows, assert_has, from_a_session, rig, write};

const DIRECT: &str = "[networks.open]\nkind = \"direct\"\n";

fn proxy() -> (Proxy, Model) {
    let model = Model::start(|_| Reply::say("ok"));
    (Proxy::to(&model.url()), model)
}

/// A network that is never contacted, and that shows by its host's name.
fn named(name: &str) -> String {
    entry(name, &format!("http://{name}.test:3128"))
}

fn project_asks_for(rig: &Rig, name: &str) {
    write(rig.work.join("task-board.config.json"), json!({ "spawn": { "network": { "default": name } } }).to_string());
}

#[test]
fn the_digest_is_the_published_one_however_the_file_is_saved() {
    let rig = rig();
    let clean = format!(
        "schema = \"relux-network-profiles-v1\"\n{}bypass_hosts = [\"localhost\", \"127.0.0.1\", \"::1\"]\n",
        entry("a", "http://127.0.0.1:18081")
    );
    let untidy = clean.replace("\"localhost\"", "\"LocalHost\", \"localhost \"").replace("18081", "18081/");
    for text in [clean.clone(), as_on_windows(&clean), untidy, entry("A", "HTTP://127.0.0.1:18081")] {
        rig.configure("network.toml", &text);
        let listed: Value = rig.json(&["network", "list"]);
        assert_eq!(listed[0]["digest"], "sha256:1e5912de9e3459a12b7365f338d385c1c4c7b4a6b622598e17ed4004d7658699");
    }
}

#[test]
fn a_wrong_file_is_refused_with_its_line_and_without_its_secret() {
    let rig = rig();
    for (text, cause) in [
        (entry("a", "http://me:hunter2@a.test:1"), "network.toml:3: networks.a.endpoint: it has a user or password"),
        (entry("a", "http://a.test"), "a host and a port"),
        (entry("a", "socks5://a.test:1"), "must be http://"),
        (named("a") + "bypass_hosts = [\"localhost\", \"::1\"]", "it lacks 127.0.0.1"),
        (named("a") + "bypass_hosts = [\"*\"]", "`*` is not allowed"),
        (named("a") + "probe_target = \"a.test:1\\r\\nX: a:1\"", "probe_target"),
        (named("a") + "endpont = 1", "did you mean `endpoint`?"),
        (named("a") + &named("A"), "only in case"),
        (format!("{DIRECT}bypass_hosts = [\"localhost\", \"::1\", \"127.0.0.1\"]"), "a direct network has no"),
        (format!("default = \"opne\"\n{DIRECT}"), "network_profile_unknown"),
        ("schema = \"relux-network-profiles-v2\"".into(), "schema"),
    ] {
        rig.configure("network.toml", &text);
        let said = rig.fails(2, &["network", "check"]);
        assert_has(&said, cause);
        assert!(!said.contains("hunter2"));
    }
}

#[test]
fn the_flag_beats_the_runtime_then_the_profile_then_the_project_then_the_operator() {
    let rig = rig();
    let all = ["flag", "runtime", "profile", "project", "operator"].map(named).concat();
    rig.configure("network.toml", &format!("default = \"operator\"\n{all}[bindings.profiles]\nwork = \"profile\"\n"));
    let runtime = |name: &str| format!("[runtimes.{name}]\nsystem = \"claude\"\ncommand = [\"/bin/true\"]\n");
    rig.configure("runtimes.toml", &format!("{}{}network = \"runtime\"\n", runtime("plain"), runtime("routed")));
    rig.ok(&["profile", "new", "work"]);
    project_asks_for(&rig, "project");
    let takes = |args: &[&str]| {
        let plan: Plan = rig.json(&[&["spawn", "--dry-run", "--goal", "g"], args].concat());
        plan.env.get("HTTPS_PROXY").map(|url| url.replace("http://", "").replace(".test:3128", ""))
    };

    assert_eq!(takes(&["routed", "--profile", "work", "--network", "flag"]).unwrap(), "flag");
    assert_eq!(takes(&["routed", "--profile", "work"]).unwrap(), "runtime");
    assert_eq!(takes(&["plain", "--profile", "work"]).unwrap(), "profile");
    assert_eq!(takes(&["plain"]).unwrap(), "project");
    fs::remove_file(rig.work.join("task-board.config.json")).unwrap();
    assert_eq!(takes(&["plain"]).unwrap(), "operator");
    rig.configure("network.toml", &all);
    assert_eq!(takes(&["plain"]), None);
    assert_has(&rig.fails(2, &["spawn", "plain", "--goal", "g", "--network", "flga"]), "network_profile_unknown");
}

#[test]
fn a_network_replaces_every_proxy_variable_and_only_no_network_keeps_them() {
    let ((proxy, _model), mut rig) = (proxy(), rig());
    rig.configure("network.toml", &(entry("a", &proxy.url()) + DIRECT));
    rig.env
        .extend(["Https_Proxy", "ALL_PROXY", "no_proxy", "npm_config_proxy"].map(|name| (name.into(), "old".into())));
    let variables = |name: &str, flags: &[&str]| {
        rig.sh(
            name,
            flags,
            "env | grep -i _proxy= | LC_ALL=C sort | tr '\\n' ' ' > $APIARY_SESSION; echo >> $APIARY_SESSION",
        );
        rig.lines(name, 1).concat().trim().replace(&proxy.url(), "A")
    };
    assert_eq!(
        variables("a", &["--network", "a"]),
        "HTTPS_PROXY=A HTTP_PROXY=A NODE_USE_ENV_PROXY=1 NO_PROXY=127.0.0.1,::1,localhost \
         http_proxy=A https_proxy=A no_proxy=127.0.0.1,::1,localhost"
    );
    assert_eq!(variables("open", &["--network", "open"]), "");
    assert_eq!(variables("none", &[]), "ALL_PROXY=old Https_Proxy=old no_proxy=old npm_config_proxy=old");
    let both = ["run", "--detach", "--network", "a", "--env", "ALL_PROXY", "--", "true"];
    assert_has(&rig.fails(2, &both), "network_configuration_conflict");
}

#[test]
fn a_child_takes_its_parents_network_and_no_other_than_those_allowed() {
    let ((proxy, _model), rig) = (proxy(), rig());
    let (a, b) = (entry("a", &proxy.url()), entry("b", &proxy.url()));
    let text =
        format!("{a}children = [\"b\"]\n{b}children = [\"open\"]\n{DIRECT}[bindings.profiles]\nloose = \"open\"\n");
    rig.configure("network.toml", &text);
    rig.ok(&["profile", "new", "loose"]);
    let on_a = |name, arguments| from_a_session(&rig, name, &["--network", "a"], arguments);

    on_a("one", "run --detach --name heir --profile loose -- true");
    assert_eq!(rig.show("heir").network.as_deref(), Some("a"));
    assert_has(&on_a("two", "run --detach --network open -- true"), "network_profile_denied");
    on_a("three", "run --detach --name mid --network b -- sh -c 'keeper run --detach --network open -- true'");
    rig.log_with("mid", "network_profile_denied");
}

#[test]
fn a_projects_file_cannot_take_a_proxy_away_or_touch_a_sensitive_network() {
    let mut rig = rig();
    let all = format!("{}{}sensitive_egress = true\n{DIRECT}", named("a"), named("bank"));
    let run = ["run", "--dry-run", "--", "true"];
    for (default, asked) in [("a", "open"), ("a", "bank"), ("bank", "a")] {
        rig.configure("network.toml", &format!("default = {default:?}\n{all}"));
        project_asks_for(&rig, asked);
        assert_has(&rig.fails(3, &run), "network_profile_denied");
    }
    project_asks_for(&rig, "http://elsewhere.test:1");
    assert_has(&rig.fails(2, &run), "network_profile_unknown");
    rig.configure("network.toml", &all);
    project_asks_for(&rig, "open");
    rig.ok(&run);
    rig.env.insert("https_proxy".into(), "http://a.test:1".into());
    assert_has(&rig.fails(3, &run), "cannot take a proxy away");
}

#[test]
fn whatever_is_wished_a_session_never_holds_a_network_that_its_parent_lacks() {
    const NAMES: [&str; 4] = ["a", "b", "c", "d"];
    let (rig, mut random) = (rig(), fastrand::Rng::with_seed(4));
    let mut chosen = 0;
    for _ in 0..300 {
        let mut some = || BTreeSet::from_iter(NAMES.into_iter().filter(|_| random.bool()).map(String::from));
        let text = NAMES.map(|name| format!("{}children = {:?}\n", named(name), Vec::from_iter(some()))).concat();
        let allowed = some();
        let mut any = || NAMES.get(random.usize(..12)).copied();
        rig.configure("network.toml", &format!("default = {:?}\n{text}", any().unwrap_or("a")));
        project_asks_for(&rig, any().unwrap_or("b"));
        let (asked, parent, runtime) = (any(), any(), any());
        let wishes = Wishes {
            asked,
            parent,
            runtime,
            profile: None,
            cwd: &rig.work,
            allowed: Some(&allowed),
            ambient_proxy: false,
        };
        if let Ok(choice) = Networks::load(&Home::at(&rig.home)).unwrap().choose(&wishes) {
            let choice = choice.unwrap();
            assert!(choice.holds.is_subset(&allowed) && choice.holds.contains(&choice.network.name));
            assert!(asked.or(parent).or(runtime).is_none_or(|first| first == choice.network.name));
            chosen += 1;
        }
    }
    assert!(chosen > 100);
}

#[test]
fn a_check_tells_a_proxy_that_works_from_one_that_is_down_cut_off_or_wants_a_login() {
    let ((proxy, _model), (down, _port), rig) = (proxy(), proxy::down(), rig());
    let probing = |name, host| format!("{}probe_target = \"{host}:443\"\n", entry(name, &proxy.url()));
    let text = [probing("good", HOST), probing("cut", "other.test"), probing("login", GUARDED), entry("down", &down)];
    rig.configure("network.toml", &(text.concat() + DIRECT));

    assert_has(&rig.ok(&["network", "check", "good"]), "reaches model.test:443");
    let output = rig.output(&["--json", "network", "check"]);
    let checked: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let faults = checked.iter().map(|row| row["error"].as_str().unwrap_or("ok").split(':').next().unwrap());
    let (unreachable, login) = ("network_proxy_unreachable", "network_proxy_auth_failed");
    assert_eq!((output.status.code(), faults.collect()), (Some(1), vec!["ok", unreachable, login, unreachable, "ok"]));
    assert_has(&rig.fails(1, &["run", "--detach", "--network", "login", "--", "true"]), login);
}

#[test]
fn a_harness_that_is_not_known_to_obey_a_proxy_is_refused_one() {
    let rig = rig();
    rig.configure("network.toml", &named("a"));
    rig.configure("runtimes.toml", "[runtimes.other]\nsystem = \"acp\"\ncommand = [\"/bin/true\"]\n");
    assert_has(&rig.fails(2, &["spawn", "other", "--goal", "g", "--network", "a"]), "network_scope_unsupported");
}

#[test]
fn a_session_does_not_resume_on_a_network_that_has_changed() {
    let ((proxy, _model), rig) = (proxy(), rig());
    rig.configure("network.toml", &entry("a", &proxy.url()));
    rig.sh("bee", &["--network", "a"], "echo $HTTPS_PROXY >> runs; exec sleep 600");
    rig.lines("runs", 1);
    rig.ok(&["park", "bee"]);
    rig.wait("bee", State::Parked);

    rig.configure("network.toml", "[networks.a]\nkind = \"direct\"\n");
    assert_has(&rig.fails(2, &["resume", "bee"]), "network_profile_drift");
    assert_eq!(rig.show("bee").state, State::Parked);
    rig.configure("network.toml", &entry("a", &proxy.url()));
    rig.ok(&["resume", "bee"]);
    assert_eq!(rig.lines("runs", 2), [proxy.url(), proxy.url()]);

    rig.configure("network.toml", &named("a"));
    rig.output(&["session", "restart", "bee"]);
    eventually("the drift", || rig.show("bee").reason.filter(|reason| reason.contains("network_profile_drift")));
    assert_eq!(rig.lines("runs", 2).len(), 2);
}

#[test]
fn a_bare_resume_names_the_session_whose_network_has_changed_and_goes_on_with_the_rest() {
    let rig = rig();
    rig.configure("network.toml", &format!("{DIRECT}[networks.a]\nkind = \"direct\"\n"));
    rig.sh("stays", &["--network", "a"], "exec sleep 600");
    rig.sh("goes", &["--network", "open"], "exec sleep 600");
    rig.ok(&["park"]);
    rig.configure("network.toml", &(named("a") + DIRECT));
    let said = rig.fails(2, &["resume"]);
    assert_has(&said, "did not resume stays: network_profile_drift");
    assert_has(&said, "other sessions were resumed");
    rig.wait("goes", State::Running);
    assert_eq!(rig.show("stays").state, State::Parked);
}

#[test]
fn a_proxy_that_is_slow_to_answer_holds_up_no_other_spawn() {
    let (rig, slow) = (rig(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", slow.local_addr().unwrap());
    rig.configure("network.toml", &format!("{}probe_target = \"{HOST}:443\"\n", entry("slow", &url)));
    slow.set_nonblocking(true).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| rig.ok(&["run", "--detach", "--network", "slow", "--", "true"]));
        let (mut probe, _) = eventually("the probe", || slow.accept().ok());
        rig.ok(&["run", "--dry-run", "--", "true"]);
        // Had that one waited for the probe, this would come too late.
        probe.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        probe
    });
}

#[test]
fn a_profiles_server_is_told_of_the_proxy_and_cannot_name_another() {
    let rig = rig();
    rig.configure("network.toml", &named("a"));
    rig.configure("runtimes.toml", "[runtimes.any]\nsystem = \"codex\"\ncommand = [\"/bin/true\"]\n");
    let (file, server) = (rig.home.join("profiles/default/profile.toml"), "[servers.x]\ncommand = [\"x\"]\n");
    let spawn = ["spawn", "any", "--dry-run", "--goal", "g", "--network", "a"];
    write(&file, server);
    let Plan { argv, files, .. } = rig.json(&spawn);
    assert_has(&format!("{argv:?} {files:?}"), "http://a.test:3128");
    write(&file, format!("{server}env = {{ https_proxy = \"http://b.test:1\" }}"));
    assert_has(&rig.fails(2, &spawn), "network_configuration_conflict");
}

//! `keeper engines`, with this process as the shell.

use std::net::TcpListener;
use std::process::{Command, Stdio};

use apiary_os::Signal;

use super::*;

const ENSURE: &[&str] = &["engines", "ensure"];

#[test]
#[ignore = "needs node: run tests/run"]
fn a_lease_outlives_the_node_holds_off_a_stop_and_ends_with_its_process() {
    let yard = yard("linger = \"1ms\"");
    let mut shell = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let engine: Engine = yard.json(&["engines", "ensure", "--engine", "Tiny", "--pid", &shell.id().to_string()]);
    assert_eq!((engine.state, holders(&engine)), (EngineState::Serving, vec![&*format!("pid {}", shell.id())]));
    let server = yard.server(1);

    yard.kill_node();
    yard.ok(&["restart", "/engines"]);
    yard.ok(&["park"]);
    assert!(yard.fails(3, &["engines", "stop"]).contains("--force"));
    yard.ok(ENSURE);
    assert_eq!(yard.json::<Engine>(&["engines", "release"]), engine);
    assert!(server.is_alive());

    shell.wait().unwrap();
    reaches(&yard, "tiny", EngineState::Cold);
    assert_eq!((server.is_alive(), yard.starts()), (false, 1));

    yard.ok(ENSURE);
    let stopped: Engine = yard.json(&["engines", "stop", "tiny", "--force"]);
    assert_eq!((stopped.state, stopped.leases), (EngineState::Cold, Vec::new()));
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_crash_and_fatal_output_are_restarted_until_the_quarantine() {
    let rules = "max_restarts = 2, restart_delay_milliseconds = 0, fatal_output_substrings = [\"device lost\"]";
    let yard = yard(&format!("supervision = {{ {rules} }}"));
    yard.ok(ENSURE);
    kill(&yard.server(1));
    let second = yard.server(2);
    reaches(&yard, "tiny", EngineState::Serving);
    second.signal(Signal::USR2).unwrap();
    kill(&yard.server(3));

    assert!(!reaches(&yard, "tiny", EngineState::Quarantined).ensurable);
    let refusal = yard.fails(1, ENSURE);
    assert!(refusal.contains("quarantined") && refusal.contains("status 137"), "{refusal}");
    yard.ok(&["engines", "stop", "--force"]);
    yard.ok(ENSURE);
    assert_eq!(yard.starts(), 4);
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_server_that_crashes_after_its_first_answer_is_not_taken_for_a_stranger_on_its_port() {
    let yard = yard("");
    yard.set("fleeting", true);
    let refusal = yard.fails(1, ENSURE);
    assert!(refusal.contains("exited with status 7"), "{refusal}");
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_server_that_hangs_is_ended_and_started_again_also_by_a_later_node() {
    let yard = yard("supervision = { hang_timeout_seconds = 3, restart_delay_milliseconds = 0 }");
    yard.ok(ENSURE);
    let first = yard.server(1);
    yard.kill_node();
    yard.set(&format!("hung.{}", first.pid), true);
    yard.ok(&["up"]);
    let second = yard.server(2);
    assert_eq!(reaches(&yard, "tiny", EngineState::Serving).leases.len(), 1);
    assert_eq!((first.is_alive(), second.is_alive()), (false, true));
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_lingering_engine_is_evicted_and_a_busy_one_is_not() {
    let yard = yard("");
    let entries = [("a", ""), ("twin", ""), ("b", "linger = \"1h\"")].map(|(name, keys)| yard.entry(name, keys));
    yard.configure("engines.toml", &format!("memory_limit = \"100MiB\"\n{}", entries.concat()));
    assert!(yard.fails(2, ENSURE).contains("name one of: a, twin, b"));
    yard.ok(&["engines", "ensure", "a"]);
    assert_eq!(yard.json::<Engine>(&["engines", "ensure", "twin"]).session, "engine.a");
    assert!(yard.fails(3, &["engines", "ensure", "b"]).contains("room for 36 MiB beside a"));
    assert!(!status(&yard, "b").ensurable);

    assert_eq!(yard.json::<Engine>(&["engines", "release", "a"]).state, EngineState::Lingering);
    assert!(status(&yard, "b").ensurable);
    yard.ok(&["engines", "ensure", "b"]);
    assert_eq!((status(&yard, "a").state, yard.starts()), (EngineState::Cold, 2));
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_port_that_something_else_holds_is_never_taken_for_the_engine() {
    let yard = yard("");
    let endpoint = status(&yard, "tiny").endpoint.unwrap();
    let address = endpoint.trim_start_matches("http://").trim_end_matches("/v1");
    let squatter = TcpListener::bind(address).unwrap();
    assert!(yard.fails(1, ENSURE).contains("something else holds its port"));
    drop(squatter);

    // This engine never listens, and once it runs, a stranger that lists the very model takes its port.
    let argv = r#"["-c", "exec sleep 600", "{host}", "{port}"]"#;
    let entry = format!("engine = 'openai-compatible'\nexecutable = '/bin/sh'\nargv = {argv}\nmemory = '1MiB'");
    yard.configure("engines.toml", &format!("[engines.tiny]\n{entry}\nserved_model_id = 'tiny'"));
    let asker = yard.command(ENSURE).spawn().unwrap();
    eventually("its session", || yard.sessions().pop());
    let mut stranger = Command::new(tools::program("node"));
    stranger.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engines/server.mjs")).args(address.split(':'));
    let mut stranger = stranger.arg(&yard.work).env_clear().spawn().unwrap();
    let refusal = String::from_utf8(apiary_rig::finish(asker).stderr).unwrap();
    stranger.kill().and_then(|()| stranger.wait()).unwrap();
    assert!(refusal.contains("something else holds its port"), "{refusal}");
}

#[test]
#[ignore = "needs node: run tests/run"]
fn a_server_that_lists_another_model_is_given_up_on() {
    let yard = yard("stress = { startup_timeout_seconds = 1 }");
    yard.set("loading", true);
    assert!(yard.fails(1, ENSURE).contains("did not list tiny within 1s"));
    assert_eq!((status(&yard, "tiny").state, yard.show("engine.tiny").pid), (EngineState::Cold, None));
}

#[test]
#[ignore = "needs node: run tests/run"]
fn the_emergency_stop_and_the_loss_of_everything_leave_an_engine_cold() {
    let yard = yard("supervision = { restart_on_failure = false }");
    yard.ok(ENSURE);
    assert!(yard.output_given(&["estop"], "EMERGENCY STOP\n").status.success());
    reaches(&yard, "tiny", EngineState::Cold);
    assert!(yard.fails(3, ENSURE).contains("emergency stop"));
    yard.ok(&["resume"]);
    assert_eq!(yard.show("engine.tiny").state, State::Exited);

    yard.ok(ENSURE);
    yard.kill_everything();
    yard.ok(&["up"]);
    reaches(&yard, "tiny", EngineState::Cold);
    assert_eq!(yard.starts(), 2);
}

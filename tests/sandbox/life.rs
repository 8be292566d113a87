//! A sandboxed session is supervised as any other.

use apiary_protocol::actions::Confinement;
use apiary_protocol::{Session, State};
use apiary_rig::{Rig, eventually};
use apiary_sandbox::{Order, Tool};

use crate::{has, outside, plant, rig, users, worker};

/// Exit codes and signals are the program's own, and a stop or the emergency stop leaves nothing.
pub(crate) fn ends_as_any_other(rig: &Rig) {
    rig.sh("code", &["--sandbox"], "exit 7");
    rig.sh("signal", &["--sandbox"], "kill -USR1 $$");
    let traps = "trap 'exit 9' TERM; echo ready; while :; do sleep 1000 & wait; done";
    let pid = rig.sh("asked", &["--sandbox"], traps).pid.unwrap();
    rig.log_with("asked", "ready");
    apiary_os::Process::of(pid).unwrap().signal(apiary_os::Signal::TERM).unwrap();
    let codes = ["code", "signal", "asked"].map(|name| rig.json::<Session>(&["session", "wait", name]).exit_code);
    assert_eq!(codes, [Some(7), Some(138), Some(9)]);

    for (name, end) in [("stopped", &["session", "stop", "stopped"][..]), ("frozen", &["estop", "--yes"])] {
        let session = rig.sh(name, &["--sandbox"], "(setsid sleep 1000 &); echo ready; exec cat");
        rig.log_with(name, "ready");
        let all = apiary_os::Process::of(session.holder_pid.unwrap()).unwrap().descendants();
        rig.ok(end);
        assert!(all.len() > 1 && all.iter().all(|process| !process.is_alive()));
    }
}

#[test]
fn exit_codes_and_signals_pass_through_and_a_stop_ends_everything() {
    let rig = rig();
    outside(&rig, "git init -q");
    ends_as_any_other(&rig);
}

#[test]
fn what_a_session_starts_is_sandboxed_and_what_the_operator_runs_is_not() {
    let rig = rig();
    let lead = rig.shell("lead", &[]);
    lead.child("child", "");
    let confined = ["lead", "child"].map(|name| rig.show(name).confinement);
    assert_eq!(confined, [Some(Confinement::None), Some(Confinement::Sandbox)]);
    has(rig.ok(&["status"]), "apiary");
    has(rig.ok(&["doctor"]), "1 session in Apiary's sandbox, 0 in a harness's own, 1 in none");
    let note = rig.output(&["run", "--as", "scout", "--", "true"]).stderr;
    has(String::from_utf8(note).unwrap(), "bind only its calls to the node");
}

#[test]
fn keeper_works_inside_as_that_session_also_with_a_later_node() {
    let rig = rig();
    let worker = worker(&rig, "worker");
    rig.ok(&["down"]);
    has(worker.fails(3, "keeper session list"), "not running");
    rig.ok(&["up"]);
    worker.ok("APIARY_SESSION=other keeper mail send operator hello");
    assert_eq!(rig.mail("operator")[0].from, "worker");
    has(worker.fails(3, "keeper estop --yes"), "only the operator");
}

#[test]
fn a_session_runs_a_node_on_another_home_and_sandboxes_there_in_full_once_that_is_allowed() {
    let rig = rig();
    let script = |flag| {
        format!("export APIARY_HOME=/tmp/inner; keeper run --name a {flag} -- true && keeper --json session wait a")
    };
    let plain = worker(&rig, "plain");
    has(plain.ok("APIARY_HOME=/tmp/inner keeper doctor; true"), "the kernel gives no user namespace");
    has(plain.ok(&script("")), r#""exit_code":0"#);
    rig.ok(&["project", "allow", "namespaces"]);
    let nesting = worker(&rig, "nesting");
    let said = nesting.ok(&script("--sandbox"));
    [r#""exit_code":0"#, r#""confinement":"sandbox""#].into_iter().for_each(|part| has(&said, part));
    plant(&users(&rig, "file"), "");
    nesting.ok("unshare -Urm true && ! unshare -Urm sh -c 'umount ~ || mount -o remount,bind,rw ~'");
}

#[test]
fn no_link_that_an_agent_left_in_its_folder_is_followed() {
    let mut rig = rig();
    let victim = users(&rig, "victim/file");
    plant(&victim, "mine");
    let links = r#"for f in "$APIARY_HOME"/state/sessions/*/harness/*; do rm -r "$f"; ln -s ~/victim/file "$f"; done"#;
    plant(&rig.work.join("bin/claude"), &format!("#!/bin/sh\n{links}\necho up >>runs; exec sleep 1000"));
    outside(&rig, "chmod +x bin/claude");
    rig.env.insert("PATH".into(), format!("{}/bin:/usr/bin:/bin", rig.work.display()).into());
    rig.ok(&["spawn", "claude", "--name", "agent"]);
    rig.lines("runs", 1);
    rig.ok(&["session", "restart", "agent"]);
    eventually("a second run, or its failure", || {
        (outside(&rig, "wc -l <runs") == "2" || rig.show("agent").state == State::Failed).then_some(())
    });
    assert_eq!(outside(&rig, "cat ~/victim/*"), "mine");
}

#[test]
fn a_tool_reads_its_input_and_cannot_change_the_output_that_is_kept() {
    let rig = rig();
    let [file, output] = ["order", "output"].map(|name| rig.scratch().join(name));
    let mut order = Order { tool: Some(Tool { input: "given\n".into(), output: output.clone() }), ..Order::default() };
    order.policy.cwd = rig.work.clone();
    let script = "cat; echo aside >&2; : >/dev/stdout; true >../output; head -c 300000 /dev/zero; exit 5";
    let mut argv = ["/bin/sh", "-c", script].map(String::from).to_vec();
    order.wrap(&file, &mut argv, &mut []).unwrap();
    let ended = rig.output(&argv[1..].iter().map(String::as_str).collect::<Vec<_>>());
    let kept = std::fs::read(output).unwrap();
    assert_eq!((ended.status.code(), &kept[..7], kept.len()), (Some(5), &b"given\n\0"[..], 64 << 10));
    assert!(ended.stderr.starts_with(b"aside") && ended.stdout.is_empty());
}

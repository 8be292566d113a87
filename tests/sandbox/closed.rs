//! What is closed, and how the operator opens it.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use apiary_os::Landlock;
use apiary_protocol::State;
use apiary_protocol::actions::Plan;
use apiary_rig::quoted;

use crate::{denied, has, outside, plant, rig, users, worker};

pub(crate) fn connect(address: &str) -> String {
    format!(r#"perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(Peer => "{address}") or exit 1'"#)
}

#[test]
fn a_scout_writes_only_its_scratch_space_and_a_worker_only_its_directory_too() {
    let rig = rig();
    plant(&users(&rig, ".cargo/bin/cargo"), "");
    plant(&users(&rig, ".cargo/registry/old"), "");
    let (scout, worker) = (rig.shell("lead", &[]).child("scout", "--as scout"), worker(&rig, "worker"));
    worker.ok("echo made >file; mkdir sub; mv file sub/; touch ~/.cargo/registry/new");
    assert_eq!(scout.ok("cat sub/file; echo own >$TMPDIR/own; cat /tmp/own"), "made\nown\n");
    denied(&scout, "touch new \n echo >sub/file \n chmod 777 sub/file \n rm -r sub \n touch ~/.cargo/registry/x");
    denied(
        &worker,
        "cat /tmp/own \n touch ../x \n touch ~/.profile \n chmod 700 ~/.cargo/bin/cargo \n ln ~/.cargo/bin/cargo x",
    );
    denied(&worker, "touch ~/.cargo/config.toml \n touch ~/.cargo/bin/x \n umount ~ \n mount -o remount,rw ~");
    assert!(users(&rig, ".cargo/registry/new").exists());
}

#[test]
fn secrets_are_not_there_also_when_they_are_made_or_replaced_later() {
    let rig = rig();
    for secret in [".ssh/id", ".netrc", ".config/gh/hosts.yml", ".codex/auth.json", "dotfiles/kube/config"] {
        plant(&users(&rig, secret), "hush");
    }
    outside(&rig, r"cd; ln -s dotfiles/kube .kube; echo seen >.config/tool; printf 'a=1\n_authToken=hush\n' >.npmrc");
    let worker = worker(&rig, "worker");
    outside(&rig, "cd; mkdir .aws; echo hush >.aws/credentials; echo hush >new; mv new .netrc");
    assert_eq!(worker.ok("cat ~/.config/tool ~/.npmrc; ! grep -rs hush ~"), "seen\na=1\n");
}

#[test]
fn the_home_is_closed_also_inside_the_project() {
    let mut rig = rig();
    rig.home = rig.work.join("deep/home");
    rig.configure("keeper.toml", "");
    let worker = worker(&rig, "worker");
    assert_eq!(worker.ok("cd deep/home; echo * state/*"), "state state/bin state/door state/inside state/node.sock\n");
    denied(&worker, "touch deep/home/keeper.toml \n mv deep other \n rm deep/home/state/bin/keeper");
    has(worker.fails(3, "keeper project allow docker"), "only the operator");
    has(worker.fails(3, "keeper run --cwd deep/home/state -- true"), "closed");
}

#[test]
fn a_directory_that_would_undo_the_sandbox_is_refused() {
    let rig = rig();
    plant(&users(&rig, ".ssh/id"), "");
    has(rig.fails(3, &["run", "--sandbox", "--cwd", "../user", "--", "true"]), "start-up files");
    let lead = worker(&rig, "lead");
    for cwd in ["~/.ssh", "/tmp", "/dev", "/run"] {
        has(lead.fails(3, &format!("keeper run --as scout --cwd {cwd} -- true")), "cannot work in");
    }
    has(lead.fails(3, "mkdir -p .git/hooks; keeper run --cwd .git/hooks -- true"), "stay closed");
    lead.child("scout", "--as scout --cwd ~").ok("! ls .ssh");
}

#[test]
fn a_session_cannot_choose_what_is_hidden_from_its_child_or_run_code_before_its_sandbox() {
    let rig = rig();
    plant(&users(&rig, ".ssh/id"), "hush");
    let lead = worker(&rig, "lead");
    let (id, trace) = (quoted(users(&rig, ".ssh/id")), rig.scratch().join("trace"));
    let env = format!("HOME=/elsewhere LD_DEBUG=libs LD_DEBUG_OUTPUT={}", quoted(&trace));
    lead.ok(&format!("{env} keeper run --name child -- cat {id}; keeper session wait child; true"));
    assert!(!rig.log("child").contains("hush") && rig.show("child").exit_code != Some(0));
    assert_eq!(outside(&rig, "ls .. | grep -c trace || true"), "0");

    lead.ok("mkdir sub");
    lead.child("moved", "--cwd sub");
    lead.ok("keeper session stop moved; rmdir sub; ln -s ~ sub; keeper session restart moved; true");
    rig.log_with("moved", "has become a link");
}

#[test]
fn a_child_gets_no_temporary_folder_that_its_parent_cannot_see() {
    let rig = rig();
    let other = tempfile::tempdir_in("/tmp").unwrap();
    plant(&other.path().join("file"), "");
    let (lead, folder) = (worker(&rig, "lead"), other.path().to_str().unwrap());
    has(lead.fails(3, &format!("keeper run --as scout --cwd {folder} -- true")), "its parent cannot see");
    rig.ok(&["project", "allow", "read", folder]);
    lead.child("scout", &format!("--as scout --cwd {folder}")).ok("cat file");
}

#[test]
fn other_processes_and_terminals_are_out_of_reach() {
    let rig = rig();
    let other = rig.sh("other", &[], "exec cat");
    let (pid, holder) = (other.pid.unwrap(), other.holder_pid.unwrap());
    let worker = worker(&rig, "worker");
    denied(&worker, &format!("kill -0 {pid} \n kill -0 {holder} \n cat /proc/{pid}/environ \n ls /proc/{pid}/root/"));
    denied(&worker, &format!("prlimit --pid {pid} --core=0 \n test -w /proc/sys/kernel/core_pattern"));
    assert_eq!(worker.ok("ls /dev/pts; find /dev -type b; ulimit -c 0; sleep 100 & kill $!"), "ptmx\n");
    has(worker.ok("grep Cap /proc/self/status"), "CapBnd:\t0000000000000000");
}

#[test]
fn a_socket_is_closed_until_it_is_allowed() {
    let mut rig = rig();
    let (agent, seen) = (users(&rig, ".ssh/agent"), rig.work.join("seen.sock"));
    fs::create_dir(users(&rig, ".ssh")).unwrap();
    let name = format!("apiary-test-{}", std::process::id());
    let _listeners = [&agent, &seen].map(|path| UnixListener::bind(path).unwrap());
    let _nameless = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    rig.env.insert("SSH_AUTH_SOCK".into(), agent.into());
    let reached = |shell: &apiary_rig::Shell, to: &str| shell.begin(&connect(to)).finish().status == 0;

    let (before, landlock) = (worker(&rig, "before"), Landlock::of_this_kernel());
    assert!(!reached(&before, "$ENV{SSH_AUTH_SOCK}"));
    assert_eq!(
        (reached(&before, "seen.sock"), reached(&before, &format!(r"\0{name}"))),
        (!landlock.sockets, !landlock.scopes)
    );
    before.ok(r#"perl -MIO::Socket::UNIX -e '$s = IO::Socket::UNIX->new(Local => "/tmp/s", Listen => 1); IO::Socket::UNIX->new(Peer => "/tmp/s") or die'"#);
    rig.ok(&["project", "allow", "ssh-agent"]);
    rig.ok(&["project", "allow", "socket", "seen.sock"]);
    let after = worker(&rig, "after");
    assert!(reached(&after, "$ENV{SSH_AUTH_SOCK}") && reached(&after, "seen.sock"));
}

#[test]
fn a_denial_names_the_allowance_that_lifts_it_for_that_project_alone() {
    let rig = rig();
    let cache = users(&rig, "cache");
    outside(&rig, "mkdir ~/cache ../other");
    let script = format!("touch {}/x", cache.display());
    rig.sh("job", &["--sandbox"], &script);
    let reason = rig.wait("job", State::Exited).reason.unwrap();
    has(reason, &format!("`keeper project allow write {}`", cache.display()));

    rig.ok(&["project", "allow", "write", cache.to_str().unwrap()]);
    rig.ok(&["project", "set", "--check", "make test"]);
    has(rig.ok(&["project", "show"]), "make test");
    denied(&rig.shell("stranger", &["--sandbox", "--cwd", "../other"]), &script);
    denied(&rig.shell("scout", &["--sandbox", "--as", "scout"]), &script);
    rig.ok(&["session", "restart", "job"]);
    assert_eq!(rig.wait("job", State::Exited).exit_code, Some(0));
    rig.ok(&["project", "allow", "--remove", "write", cache.to_str().unwrap()]);
    denied(&worker(&rig, "later"), &script);
    has(rig.fails(2, &["project", "allow", "read", rig.home.to_str().unwrap()]), "stays closed");
}

#[test]
fn an_allowed_variable_reaches_an_agent_and_its_value_is_written_nowhere() {
    let mut rig = rig();
    plant(&rig.work.join("bin/claude"), "#!/bin/sh\nenv >env; exec sleep 1000");
    outside(&rig, "chmod +x bin/claude");
    rig.env.insert("PATH".into(), format!("{}/bin:/usr/bin:/bin", rig.work.display()).into());
    rig.env.extend([("WANTED", "hush-1"), ("OTHER", "hush-2")].map(|(name, value)| (name.into(), value.into())));
    assert!(!rig.fails(2, &["project", "allow", "variable", "WANTED=hush-1"]).contains("hush"));
    rig.ok(&["project", "allow", "variable", "WANTED"]);
    let plan: Plan = rig.json(&["spawn", "claude", "--dry-run"]);
    assert_eq!((&*plan.env["WANTED"], plan.env.get("OTHER")), ("<hidden>", None));
    assert!(plan.sandbox.unwrap()["write"].contains(&rig.work.to_string_lossy().into()));

    let pid = rig.json::<apiary_protocol::Session>(&["spawn", "claude"]).pid.unwrap();
    assert!(rig.lines("env", 3).contains(&"WANTED=hush-1".into()));
    outside(&rig, &format!("! grep -rs hush {} /proc/{pid}/cmdline", quoted(&rig.home)));
}

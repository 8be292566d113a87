//! Installing, upgrading and uninstalling, each from a copy of the executable.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use apiary_custody::Role;
use apiary_protocol::State;
use apiary_rig::{Rig, eventually, outside, size, write_script};

use crate::plain::{WAITS, has, rig};

/// Gives `~/.local`. First on PATH are stand-ins, which note in `calls` how they were called.
fn with_stand_ins(rig: &mut Rig) -> PathBuf {
    let (tools, local) = (rig.jobs(), Path::new(&rig.env["HOME"]).join(".local"));
    for name in ["systemctl", "cargo"] {
        let calls = rig.work.join("calls");
        write_script(&tools.join(name), &format!("#!/bin/sh\necho \"$*\" >>{calls:?}\n"));
    }
    rig.env.insert("PATH".into(), format!("{}:/usr/bin:/bin", tools.display()).into());
    local
}

#[test]
fn an_upgrade_keeps_sessions_and_an_uninstall_waits_for_them_and_for_unlanded_work() {
    let mut rig = rig();
    let local = with_stand_ins(&mut rig);
    let (program, page) = (local.join("bin/keeper"), local.join("share/man/man1/keeper-session.1"));
    outside(
        &rig,
        "git init -q -b main; git config user.name Ann; git config user.email a@b; git commit -qm One --allow-empty",
    );
    outside(&rig, "mkdir -p ~/.local/bin; echo another program >~/.local/bin/keeper");
    has(rig.fails(3, &["install"]), "did not write it");
    assert!(!local.join("share").exists());
    fs::remove_file(&program).unwrap();

    let script = format!("git commit -qm Two --allow-empty; echo unsaved >notes; echo ready; {WAITS}");
    let pid = rig.sh("busy", &["--worktree"], &script).pid;
    rig.log_with("busy", "ready");
    let old_node = rig.process(Role::Node);
    let said = rig.ok(&["install"]);
    has(&said, "export PATH=");
    has(&said, "The node runs this version");
    let node = rig.process(Role::Node);
    assert!(node != old_node && fs::read_link(format!("/proc/{}/exe", node.pid)).unwrap() == program);
    rig.keeper = program.clone();
    assert_eq!(rig.wait("busy", State::Running).pid, pid);
    has(fs::read(&page).unwrap(), ".SS \\&keeper session stop\n");
    let complete = ". ~/.local/share/bash-completion/completions/keeper; COMP_WORDS=(keeper unin); COMP_CWORD=1; \
                    _keeper keeper unin keeper; echo $COMPREPLY";
    assert_eq!(outside(&rig, &format!("bash -c '{complete}'")), "uninstall");

    let retired = page.with_file_name("keeper-retired.1");
    fs::copy(&page, &retired).unwrap();
    fs::write(page.with_file_name("keeper-plugin.1"), "another's").unwrap();
    rig.ok(&["init", "--service"]);
    rig.ok(&["install"]);
    assert!(!retired.exists());
    has(fs::read(rig.work.join("calls")).unwrap(), "--user restart apiary-");

    let refusal = rig.fails(3, &["uninstall"]);
    for obstacle in ["the session busy is running", "the branch apiary/busy of", "uncommitted files in"] {
        has(&refusal, obstacle);
    }
    has(rig.fails(3, &["uninstall", "--leave-work"]), "the session busy");
    rig.ok(&["session", "stop", "busy"]);
    assert!(!rig.fails(3, &["uninstall"]).contains("the session"));
    assert!(program.exists() && page.exists() && node.is_alive());

    let said = rig.ok(&["uninstall", "--leave-work"]);
    let (removed, kept) = said.split_once("Kept:").unwrap();
    ["the worktree busy", "the service", "the node", "man pages"].iter().for_each(|it| has(removed, it));
    ["apiary/busy", "git stash apply", "your configuration", "the log and keys", "rm -rf"]
        .iter()
        .for_each(|it| has(kept, it));
    assert!(!node.is_alive() && rig.custody().running(Role::Heart).is_none());
    has(fs::read(rig.work.join("calls")).unwrap(), "--user disable --now apiary-");
    assert_eq!(outside(&rig, "cd; find . ! -type d"), "./.local/share/man/man1/keeper-plugin.1");
    assert_eq!(outside(&rig, "git worktree list | wc -l; git log -1 --format=%s apiary/busy"), "1\nTwo");
    assert_eq!(
        outside(&rig, "git show \"$(git for-each-ref --format='%(refname)' refs/apiary/saved):notes\""),
        "unsaved"
    );
    assert!(rig.home.join(".git").exists() && rig.home.join("state/apiary.db").exists());
}

#[test]
fn an_install_sets_nothing_to_work_and_replaces_no_program_that_took_its_place() {
    let mut rig = rig();
    let program = with_stand_ins(&mut rig).join("bin/keeper");
    rig.sh("cut", &[], WAITS);
    rig.wait("cut", State::Running);
    rig.reboot();
    rig.wait("cut", State::Paused);
    has(rig.ok(&["install"]), "no session was touched");
    assert_eq!(rig.json::<serde_json::Value>(&["up"])["woke"][0]["name"], "cut");

    fs::remove_file(&program).unwrap();
    write_script(&program, "#!/bin/sh\n");
    has(rig.fails(3, &["install"]), "did not write it");
}

#[test]
fn a_session_that_a_replaced_database_does_not_have_is_named_and_keeps_its_worktree() {
    let rig = rig();
    outside(&rig, "git init -q; git -c user.name=Ann -c user.email=a@b commit -qm One --allow-empty");
    rig.ok(&["up"]);
    outside(&rig, "mkdir .keeper-draft-1 .keeper-draft-notes");
    rig.ok(&["backup", "home.tgz"]);
    assert_eq!([".keeper-draft-1", ".keeper-draft-notes"].map(|name| rig.work.join(name).exists()), [false, true]);
    rig.sh("later", &["--worktree"], WAITS);
    let later = rig.wait("later", State::Running);
    let holder = rig.custody().holder(&later.id.to_string()).unwrap().process;
    rig.ok(&["down"]);
    outside(&rig, "rm ../home/state/apiary.db*; tar -xzOf home.tgz backup.db >../home/state/apiary.db");

    let remedy = format!("kill {}", holder.pid);
    has(rig.ok(&["up"]), &remedy);
    for command in [&["doctor"][..], &["worktree", "clean"]] {
        let output = rig.command(command).output().unwrap();
        has([output.stdout, output.stderr].concat(), &remedy);
    }
    assert!(Path::new(&later.cwd).exists());
    outside(&rig, &remedy);
    eventually("its end", || (!holder.is_alive()).then_some(()));
    rig.ok(&["worktree", "clean"]);
    assert!(!Path::new(&later.cwd).exists());
}

#[test]
fn what_cargo_installed_stays_where_it_is_and_goes_through_cargo() {
    let mut rig = rig();
    has(rig.ok(&["uninstall"]), "neither `keeper install` nor cargo put there");
    assert!(rig.keeper.exists() && !rig.home.exists());
    fs::create_dir(&rig.home).unwrap();
    assert!(!rig.ok(&["uninstall"]).contains("rm -rf"), "a folder that is no home");

    let (local, built) = (with_stand_ins(&mut rig), rig.keeper.clone());
    let books = r#""apiary 0.1.0 (git+file:///x)" = ["keeper"]"#;
    outside(&rig, &format!("mkdir -p cargo/bin; cp {built:?} cargo/bin; echo '{books}' >cargo/.crates.toml"));
    rig.keeper = rig.work.join("cargo/bin/keeper");
    rig.ok(&["install"]);
    assert!(rig.work.join("cargo/share/man/man1/keeper.1").exists() && !local.join("bin").exists());
    assert_eq!(outside(&rig, "find ~ -type f | wc -l"), "3");

    has(rig.ok(&["uninstall"]), "through cargo");
    assert_eq!(rig.lines("calls", 1), [format!("uninstall apiary --root {}/cargo", rig.work.display())]);
    assert_eq!(outside(&rig, "find ~ cargo/share -type f"), "");
}

#[test]
fn a_session_that_is_parked_or_under_the_emergency_stop_leaves_no_process_and_can_go_on_later() {
    for (halt, state, is_damaged) in [
        (&["park"][..], State::Parked, false),
        (&["estop", "--yes"], State::Paused, false),
        (&["estop", "--yes"], State::Paused, true),
    ] {
        let rig = rig();
        rig.sh("resting", &[], WAITS);
        rig.wait("resting", State::Running);
        rig.ok(halt);
        eventually("its program to end", || rig.wait("resting", state).pid.is_none().then_some(()));
        let holder = rig.custody().holder(&rig.show("resting").id.to_string()).unwrap().process;
        if is_damaged {
            rig.ok(&["down"]);
            damage_the_store(&rig);
        }
        rig.ok(&["uninstall", "--leave-work"]);
        assert!(!holder.is_alive(), "{halt:?}");
        if !is_damaged {
            rig.ok(&["resume"]);
            rig.wait("resting", State::Running);
        }
    }
}

fn damage_the_store(rig: &Rig) {
    rig.configure("state/apiary.db", &"damaged ".repeat(1000));
    outside(rig, "rm -f ../home/state/apiary.db-*");
}

#[test]
fn neither_a_repository_that_is_gone_nor_a_damaged_store_makes_it_impossible_to_uninstall() {
    let rig = rig();
    outside(&rig, "git init -q; git -c user.name=Ann -c user.email=a@b commit -qm One --allow-empty");
    rig.sh("brief", &["--worktree"], "echo only here >notes");
    let notes = Path::new(&rig.wait("brief", State::Exited).cwd).join("notes");
    outside(&rig, "rm -rf .git");
    let said = rig.ok(&["uninstall"]);
    assert!(said.contains("a worktree whose repository is gone") && !said.contains("rm -rf"), "{said}");

    damage_the_store(&rig);
    has(rig.fails(1, &["uninstall"]), "--leave-work");
    has(rig.ok(&["uninstall", "--leave-work"]), "since no node would start");
    assert!(notes.exists());
}

#[test]
#[ignore = "needs GNU tar, gzip and a git checkout"]
fn the_release_archive_checks_out_and_installs_and_is_the_same_each_time() {
    let mut rig = rig();
    let pack = |_| {
        let mut release = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/release"));
        release.arg("--from").arg(&rig.keeper).arg("--into").arg(&rig.work).env("APIARY_GZIP", "gzip -1");
        let output = release.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        outside(&rig, "cat *.sha256")
    };
    let sums = Vec::from_iter((0..size(1, 2)).map(pack));
    assert!(sums.iter().all(|sum| *sum == sums[0]), "{sums:?}");
    outside(&rig, "sha256sum --check *.sha256; tar -xf *.tar.gz --strip-components 1");
    has(fs::read(rig.work.join("share/doc/apiary/LICENSE-THIRD-PARTY")).unwrap(), "==== tokio v1.");
    for file in ["doc/apiary/LICENSE-MIT", "zsh/site-functions/_keeper", "fish/vendor_completions.d/keeper.fish"] {
        assert!(rig.work.join("share").join(file).exists(), "{file}");
    }
    rig.keeper = rig.work.join("bin/keeper");
    outside(&rig, "mkdir -p ~/.local/share/doc/apiary; echo another program >~/.local/share/doc/apiary/README");
    has(rig.fails(3, &["install"]), "doc/apiary is there");
    outside(&rig, "rm -r ~/.local/share/doc/apiary");
    has(rig.ok(&["install"]), "the manual in");
    has(outside(&rig, "~/.local/bin/keeper --version"), env!("CARGO_PKG_VERSION"));

    has(rig.ok(&["uninstall"]), ".local/bin/keeper: another copy");
    outside(
        &rig,
        "test -f share/doc/apiary/examples/three-reviews.sh; touch ~/.local/share/doc/apiary/docs/retired.md",
    );
    rig.ok(&["install"]);
    rig.keeper = Path::new(&rig.env["HOME"]).join(".local/bin/keeper");
    rig.ok(&["install"]);
    outside(&rig, "test -f share/doc/apiary/docs/guides/first-change.md; diff -r share/doc ~/.local/share/doc");
    has(rig.ok(&["uninstall"]), "the manual in");
    assert_eq!(outside(&rig, "find ~ ! -type d"), "");
}

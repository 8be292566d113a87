//! Ordinary work just runs.

use std::env;

use apiary_rig::Rig;

use crate::landlock::without_namespaces;
use crate::{has, outside, plant, rig, users, worker};

/// With the tools of whoever runs the tests.
fn with_tools() -> Rig {
    let mut rig = rig();
    let rustup = env::var_os("RUSTUP_HOME").or(env::home_dir().map(|home| home.join(".rustup").into()));
    rig.env.extend(rustup.map(|folder| ("RUSTUP_HOME".into(), folder)));
    rig.env.insert("PATH".into(), env::var_os("PATH").unwrap());
    outside(&rig, "git config --global user.name A; git config --global user.email a@example.com; git init -q");
    rig
}

/// In the full sandbox, and with Landlock alone.
fn both() -> [Rig; 2] {
    let weaker = without_namespaces(with_tools());
    weaker.ok(&["project", "allow", "write", "/dev/pts"]);
    [with_tools(), weaker]
}

#[test]
fn cargo_fetches_into_its_cache_builds_and_tests() {
    both().into_iter().for_each(cargo);
}

fn cargo(rig: Rig) {
    let manifest =
        |name, rest: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n{rest}");
    plant(&users(&rig, "dep/Cargo.toml"), &manifest("dep", ""));
    plant(&users(&rig, "dep/src/lib.rs"), "pub const N: u8 = 1;");
    outside(&rig, "mkdir -p ~/.cargo/git; cd ~/dep; git init -q; git add .; git commit -qm dep");
    let dependency = format!("[dependencies]\ndep.git = 'file://{}'", users(&rig, "dep").display());
    plant(&rig.work.join("Cargo.toml"), &manifest("app", &dependency));
    plant(&rig.work.join("src/lib.rs"), "#[test] fn it() { assert_eq!(dep::N, 1) }");
    let said = worker(&rig, "worker").ok("cargo test --lib 2>&1 && git add src && git commit -qm app");
    assert!(said.contains("1 passed") && !said.contains("warning"), "{said}");
    assert!(users(&rig, ".cargo/git/db").exists());
}

#[test]
#[ignore = "needs npm and pytest: run tests/run"]
fn npm_installs_and_tests_and_so_does_pytest() {
    both().into_iter().for_each(npm_and_pytest);
}

fn npm_and_pytest(rig: Rig) {
    plant(&rig.work.join("dep/package.json"), r#"{"name": "dep", "version": "1.0.0"}"#);
    plant(&rig.work.join("dep/index.js"), "module.exports = 'from dep'");
    plant(&rig.work.join("package.json"), r#"{"scripts": {"test": "node -p \"require('dep')\""}}"#);
    plant(
        &rig.work.join("test_it.py"),
        "import pty\ndef test_it(tmp_path):\n    (tmp_path / 'x').touch(); pty.openpty()",
    );
    let worker = worker(&rig, "worker");
    has(worker.ok("tar czf dep.tgz dep && npm install --offline --no-audit ./dep.tgz && npm test"), "from dep");
    has(worker.ok("pytest -q"), "1 passed");
}

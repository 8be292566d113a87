//! A worker commits, and changes no hook, no configuration and no other branch.

use apiary_rig::{Rig, Shell, eventually};

use crate::{denied, outside, rig};

const COMMIT: &str = "set -e; echo $$ >>file; git add file; git commit -qm work 2>&1";

/// In `repo`, with a packed branch and a loose one.
fn repository() -> Rig {
    let rig = rig();
    outside(
        &rig,
        "git config --global user.name A; git config --global user.email a@example.com
         git init -qb main repo; cd repo; git commit -q --allow-empty -m first
         git branch old/packed; git pack-refs --all; git branch loose",
    );
    rig
}

fn worker<'r>(rig: &'r Rig, cwd: &str) -> Shell<'r> {
    rig.shell("worker", &["--sandbox", "--cwd", cwd])
}

#[track_caller]
fn commits_and_nothing_more(rig: &Rig, worker: &Shell, branch: &str) {
    let others = "git -C repo rev-parse loose old/packed; cat repo/.git/config; ls repo/.git/hooks";
    let before = outside(rig, others);
    assert_eq!(worker.ok(COMMIT), "");
    worker.ok(
        "set -e; git reset -q --hard HEAD~; git cherry-pick HEAD@{1}; ! git rev-parse -q --verify CHERRY_PICK_HEAD",
    );
    denied(
        worker,
        r#"git config core.fsmonitor x
           touch "$(git rev-parse --git-common-dir)/hooks/pre-commit"
           git update-ref refs/heads/loose HEAD
           git update-ref refs/heads/old/packed HEAD
           git branch -D loose
           cd "$(git rev-parse --git-common-dir)"; mv refs/heads/old refs/x
           cd "$(git rev-parse --show-toplevel)"; mv .git aside"#,
    );
    assert_eq!(
        (outside(rig, others), outside(rig, &format!("git -C repo log -1 --format=%s {branch}"))),
        (before, "work".into())
    );
}

#[test]
fn in_a_main_checkout() {
    let rig = repository();
    let worker = worker(&rig, "repo");
    commits_and_nothing_more(&rig, &worker, "main");
    worker.ok("git switch -qc mine");
    rig.ok(&["session", "restart", "worker"]);
    worker.ok(COMMIT);
    worker.ok("git switch -q loose");
    denied(&worker.child("child", ""), COMMIT);
}

#[test]
fn in_a_linked_worktree_also_after_the_person_has_packed_its_branch() {
    let rig = repository();
    outside(&rig, "git -C repo worktree add -q ../linked -b task/one");
    let worker = worker(&rig, "linked");
    commits_and_nothing_more(&rig, &worker, "task/one");
    outside(&rig, "git -C repo gc -q");
    eventually("the packed branch", || (worker.begin("git log -1 --format=%s").finish().out == "work\n").then_some(()));
    worker.ok(COMMIT);
    denied(
        &worker,
        "git update-ref refs/heads/main HEAD \n touch ../repo/x \n echo / >../repo/.git/worktrees/linked/commondir",
    );
    assert_eq!(outside(&rig, "git -C repo rev-list --count task/one"), "3");
}

#[test]
fn in_a_folder_of_a_larger_repository() {
    let rig = repository();
    outside(&rig, "cd repo; mkdir part; touch part/kept; git add part; git commit -qm part");
    let worker = worker(&rig, "repo/part");
    commits_and_nothing_more(&rig, &worker, "main");
    denied(&worker, "touch ../x");
}

#[test]
fn in_a_submodule_whose_hooks_its_superproject_cannot_change_either() {
    let rig = repository();
    outside(&rig, "git init -q top; cd top; git -c protocol.file.allow=always submodule -q add ../repo sub");
    let inner = worker(&rig, "top/sub");
    inner.ok(COMMIT);
    let outer = rig.shell("outer", &["--sandbox", "--cwd", "top"]);
    outer.ok("git commit -qam sub");
    denied(&inner, "git config a.b c \n touch ../.git/index");
    denied(&outer, "touch .git/modules/sub/hooks/x");
}

#[test]
fn what_the_persons_git_replaces_is_closed_again_and_a_redirection_is_undone() {
    let rig = repository();
    let worker = worker(&rig, "repo");
    outside(&rig, "cd repo; git config a.b c; git commit -q --allow-empty -m more; git branch -f loose; git gc -q");
    let closed =
        "cd .git; for f in config refs/heads/loose refs/heads/old/packed; do [ -f $f -a ! -w $f ] || exit; done";
    eventually("the new files to be closed", || (worker.begin(closed).finish().status == 0).then_some(()));
    worker.ok("echo ../elsewhere >.git/commondir");
    eventually("the redirection to go", || (!rig.work.join("repo/.git/commondir").exists()).then_some(()));
    commits_and_nothing_more(&rig, &worker, "main");
}

#[test]
fn a_planted_git_file_opens_no_other_repository() {
    let rig = repository();
    outside(&rig, "git -C repo worktree add -q ../linked; mkdir -p own/a own/b");
    let worker = worker(&rig, "own");
    worker.ok("echo gitdir: ../../repo/.git >a/.git; echo gitdir: ../../repo/.git/worktrees/linked >b/.git");
    for name in ["a", "b"] {
        denied(&worker.child(name, &format!("--cwd {name}")), "touch ../../repo/.git/objects/x");
    }
}

#[test]
fn a_child_cannot_take_a_part_of_its_parents_repository_for_one_of_its_own() {
    let rig = repository();
    outside(&rig, "git -C repo worktree add -q ../linked");
    let (worker, own) = (worker(&rig, "linked"), rig.work.join("repo/.git/worktrees/linked"));
    worker.ok(
        r#"own=$(git rev-parse --git-dir); mkdir a; echo "gitdir: $own" >a/.git; echo "worktree = $PWD/a" >"$own/config""#,
    );
    denied(&worker.child("child", "--cwd a"), "echo / >../../repo/.git/worktrees/linked/commondir");
    assert_eq!(std::fs::read_to_string(own.join("commondir")).unwrap(), "../..\n");
}

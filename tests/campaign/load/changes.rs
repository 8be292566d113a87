//! `keeper do --land`, two at a time. Each change writes its name into one of two files, so that the checkouts do not
//! grow, and git must end with one commit for each.

use std::process::Command;

use apiary_protocol::actions::{Progress, Stage, Undertaking};
use apiary_protocol::board::Cell;
use apiary_rig::asker;
use scripted_model::{Reply, Request};
use serde_json::json;

use super::person::NO_ROOM;
use super::{MINDS, paced_rounds, view};
use crate::check::{self, Kind};
use crate::world::World;

const FILES: [&str; 2] = ["left", "right"];
const VERDICT: &str = "It writes its name.";

/// It keeps no state, since any reply may be lost.
pub(super) fn play(request: &Request) -> Reply {
    let view = view(request);
    let resolve = Reply::tool("resolve", json!({ "outcome": "succeeded", "summary": "As the script says." }));
    if asker(request).starts_with("work-reviewer") {
        let accept = json!({ "verdict": "accepted", "summary": VERDICT });
        // A change that has come back has the first verdict in its history.
        let this_review = view.rsplit("development -> review").next().unwrap();
        return if this_review.contains(VERDICT) { resolve } else { Reply::tool("verdict", accept) };
    }
    let mut words = view.split_once("Write the name ").unwrap().1.split(|it: char| !it.is_alphanumeric());
    let (name, file) = (words.next().unwrap(), words.nth(1).unwrap());
    // A mind skips a command that it has just run twice, as on a full disk.
    let command = format!("echo {name} >{file} && echo {name} is | sed 's/$/ written/' # {}", fastrand::u32(..));
    if view.contains(&format!("{name} is written")) {
        resolve
    } else {
        Reply::tool("run", json!({ "command": command }))
    }
}

fn git(world: &World, args: &[&str]) -> Vec<String> {
    let mut git = Command::new("git");
    let output = git.env_clear().envs(&world.north.env).current_dir(&world.north.work).args(args).output().unwrap();
    world.judge("git", check::unless(output.status.success(), Kind::Lost, || format!("{args:?}: {output:?}")));
    String::from_utf8_lossy(&output.stdout).lines().filter(|line| !line.is_empty()).map(String::from).collect()
}

pub(super) fn open(world: &World) {
    git(world, &["init", "-q", "-b", "main"]);
    git(world, &["config", "user.name", "Ann"]);
    git(world, &["config", "user.email", "ann@example.test"]);
    git(world, &["commit", "-qm", "Begin", "--allow-empty"]);
    world.north.ok(&["project", "set", "--check", "sleep 0.2; cat * | grep change"]);
}

pub(super) fn deliver(world: &World) {
    let (north, mut landed) = (&world.north, Vec::new());
    let order = |file: &'static str| {
        let name = world.fresh("change");
        let (goal, roles) =
            (format!("Write the name {name} into {file}"), ["--producer", MINDS[0], "--reviewer", MINDS[1]]);
        let begun: Undertaking = world.write(north, &[&["do", &goal, "--land", "--detach"][..], &roles].concat());
        (file, name, begun.item.unwrap())
    };
    paced_rounds(world, 4, || {
        for (file, name, item) in FILES.map(order) {
            follow(world, &item);
            let end: Progress = world.read(north, &["watch", &item]);
            world.judge(&item, check::unless(end.stage == Stage::Landed, Kind::Lost, || format!("{end:?}")));
            landed.push((file, name, item, end.commit.unwrap()));
            world.record.work(super::LANDED, 1);
        }
    });

    let format = "--format=#%H %(trailers:key=Apiary-Item,valueonly,separator=%x2C)";
    let mut log = git(world, &["log", format, "--patch", "--unified=0", "--min-parents=1", "main"]);
    log.retain(|line| line.starts_with(['+', '#']));
    let commits = Vec::from_iter(log.chunks(3).map(|lines| lines.join(" ")));
    let expected =
        landed.iter().map(|(file, name, item, commit)| format!("#{commit} work/{item} +++ b/{file} +{name}"));
    let expected = Vec::from_iter(expected);
    world.judge("the commits on main", check::set(&expected, &commits));
    let files =
        Vec::from_iter(landed.iter().rev().take(FILES.len()).map(|(file, name, ..)| format!("main:{file}:{name}")));
    world.judge("the files on main", check::set(&files, &git(world, &["grep", "", "main"])));
    world.judge("the person's checkout", check::set(&[], &git(world, &["status", "--porcelain"])));
    git(world, &["fsck", "--no-dangling"]);
    world.until(|| {
        let branches = git(world, &["branch", "--format=%(refname:short)"]);
        check::set(&["main".into()], &branches).map_err(|left| format!("a branch is not cleared away: {left:?}"))
    });
}

/// Until it has ended.
fn follow(world: &World, item: &str) {
    world.until(|| {
        let cell: Cell = world.read(&world.north, &["board", "show", item]);
        let why = cell.escalated.as_ref().filter(|why| !why.contains(NO_ROOM));
        assert!(why.is_none(), "{item} waits for a person: {why:?}");
        cell.item.owner.as_ref().map_or(Ok(()), |_| {
            Err(format!(
                "{item} is in {}: {:#?}",
                cell.item.state,
                cell.history.iter().map(|it| &it.text).collect::<Vec<_>>()
            ))
        })
    });
}

//! Standbys that take over a board with work in flight, and changes on a shared board.

use std::fs;
use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use apiary_os::{Process, Signal};
use apiary_protocol::actions::{Hive, Lending, Stage, Tenure};
use apiary_protocol::board::Cell;
use apiary_rig::nats::{Cluster, SERVERS};
use apiary_rig::{Rig, eventually, finish, kill, size, write_script};
use apiary_transport::Log;

use crate::cluster::{Ending, ITEM, NODES, Trial, on_transport};
use crate::shared::signal;
use crate::team::cast::{playing, rig, shown};
use crate::team::{Hold, InRepository, obliging, team};
use crate::works::{rests, sees};
use crate::{ORCHESTRATOR, has, holder, mail_with};

fn done(rig: &Rig, item: &str) -> Cell {
    sees(rig, item, |cell| cell.item.state == "done")
}

/// The clients on the machine that is to die, until it has.
type Doomed = Mutex<Option<Vec<Process>>>;

fn doomed_client(trial: &Trial, doomed: &Doomed) {
    while !trial.over.load(SeqCst) {
        let (text, mut clients) = (format!("m{}", trial.next.fetch_add(1, SeqCst)), doomed.lock().unwrap());
        let Some(alive) = clients.as_mut() else { return };
        let child = trial.rigs[0].command(&["board", "note", ITEM, &text]).spawn().unwrap();
        alive.extend(Process::of(child.id()));
        drop(clients);
        let is_taken = finish(child).status.success();
        trial.history.lock().unwrap().written.extend(is_taken.then_some(text));
        thread::sleep(Trial::pace(&mut fastrand::Rng::new()));
    }
}

#[test]
#[ignore = "needs nats-server: run tests/run"]
fn a_standby_takes_over_from_a_machine_that_is_killed_under_load_and_nothing_acknowledged_is_lost() {
    let (mut cluster, hold) = (Cluster::start(SERVERS[1]), Hold::default());
    let theirs =
        hold.at(|turn| matches!((turn.role, turn.item), ("developer", "story-1") | ("reviewer", _) | (_, ITEM)));
    let ours = playing(obliging);
    let members = [(NODES[0], &theirs, "4s"), (NODES[1], &ours, "4s"), (NODES[2], &ours, "4s")];
    let trial = Trial::of(team(members, |node| cluster.servers[node].url()));
    let [alice, standbys @ ..] = &trial.rigs;

    // A queen has left her note. Then a developer, a reviewer and the next queen are at work.
    alice.ok(&["hive", "goal", "Three files, soon"]);
    eventually("the queen's note", || alice.json::<Hive>(&["hive", "show"]).note);
    alice.order("echo b > b.txt", &["--land"]);
    alice.order("echo c > c.txt", &["--land"]);
    alice.ok(&["board", "add", "story", "echo d > d.txt", "--description", "So."]);
    hold.has(3);
    // The cluster could not make these without her server, and an heir that cannot renew is soon deposed.
    for node in NODES {
        let cell = Log::cell(&format!("renewal-{node}"));
        eventually("a renewal", || on_transport(alice, &cluster.url(), async |transport| transport.last(&cell).await));
    }
    let stand_by = |flags: &[&str]| {
        let args = [&["lease", "standby"], flags].concat();
        standbys.iter().for_each(|rig| eventually("the writer", || rig.output(&args).status.success().then_some(())));
    };

    let doomed = Doomed::new(Some(Vec::new()));
    thread::scope(|scope| {
        let (_ending, trial) = (Ending(&trial), &trial);
        for _ in 0..size(1, 4) {
            scope.spawn(|| doomed_client(trial, &doomed));
            for node in [1, 2] {
                scope.spawn(move || {
                    while !trial.over.load(SeqCst) {
                        trial.send(node, &["board", "note", ITEM]);
                        thread::sleep(Trial::pace(&mut fastrand::Rng::new()));
                    }
                });
            }
        }
        (0..size(3, 20)).for_each(|_| trial.goes_on());
        // On a busy machine so short a lease runs out by itself, so they stand by no longer than is needed.
        stand_by(&[]);
        has(standbys[1].ok(&["lease", "list"]), "Standing by to take over: bob, carol.");
        signal(alice, Signal::STOP);
        cluster.servers[0].kill();
        doomed.lock().unwrap().take().iter().flatten().for_each(kill);
        alice.kill_everything();

        eventually("a take-over", || holder(&standbys[0], "board").filter(|(it, _)| it != "alice"));
        stand_by(&["--off"]);
        (0..size(3, 20)).for_each(|_| trial.goes_on());
    });
    cluster.servers[0].restart();
    let (heir, term) = holder(&standbys[1], "board").unwrap();
    let heir = &trial.rigs[NODES.iter().position(|name| *name == heir).unwrap()];

    ["story-1", "story-2", ITEM].into_iter().for_each(|item| _ = done(heir, item));
    for file in ["b.txt", "c.txt", "d.txt"] {
        assert!(standbys.iter().any(|rig| !rig.git(&["log", "--all", "--format=%h", "--", file]).is_empty()), "{file}");
    }
    has(shown(&ours, "developer"), "It could not be taken over");
    has(shown(&ours, "queen"), "Three files, soon");
    has(shown(&ours, "queen"), "The last queen's note:");
    // A later term means that the first heir was too slow with a renewal, and the two have shared the work.
    if term == 2 {
        assert_eq!(heir.git(&["ls-tree", "--name-only", "main", "b.txt", "c.txt"]), "b.txt\nc.txt");
        assert_eq!(standbys.iter().map(|rig| rig.started("queen")).sum::<usize>(), heir.started("queen"));
    }
    for rig in [heir, alice] {
        mail_with(rig, "operator", "has taken over the board");
    }

    let history = trial.settle(&cluster.url());
    println!("{term} terms, {} entries, {} acknowledged writes", history.log.len(), history.written.len());
    assert_eq!(history.violations(), [""; 0]);
    assert_eq!(alice.git(&["ls-tree", "--name-only", "main", "b.txt", "c.txt"]), "");
}

#[test]
fn a_standby_waits_until_it_may_work_and_all_that_comes_late_from_the_old_writer_is_refused() {
    let (folder, hold) = (tempfile::tempdir().unwrap(), Hold::default());
    let theirs =
        hold.at(|turn| matches!((turn.role, turn.item), ("developer", "story-3") | ("queen", "story-4") | ("job", _)));
    let (ours, via) = (playing(obliging), folder.path().to_str().unwrap());
    // So long that no executor ends a job of hers by itself.
    let ([alice, bob], carol) =
        (team([("alice", &theirs, "1h"), ("bob", &ours, "600ms")], |_| via.into()), rig(&theirs));
    alice.admit(&[], &carol, &["--as", "carol", "--no-board"]);
    carol.ok(&["pool", "lend", "ash"]);

    // One story of an epic has landed on its branch, and the next is being built. A queen, a session and a pool job
    // are at work.
    alice.order("echo b > b.txt; cat b.txt > c.txt", &["--split", "--land"]);
    hold.has(1);
    alice.ok(&["board", "add", "story", "echo d > d.txt", "--description", "So."]);
    alice.spawn("ash@carol", "a-job", &["--goal", "Think."]);
    hold.has(3);
    let lead = alice.shell("lead", &ORCHESTRATOR);
    lead.ok("keeper lease take story-4");
    assert_eq!(bob.json::<Tenure>(&["lease", "standby"]).standbys, ["bob"]);

    bob.ok(&["park", "work"]);
    signal(&alice, Signal::STOP);
    on_transport(&alice, via, async |transport| {
        let renewal = Log::cell("renewal-alice");
        transport.append(&renewal, transport.last(&renewal).await?.unwrap().seq, "0".into()).await
    });
    mail_with(&bob, "operator", "does not take over while its hive is parked");
    bob.ok(&["estop", "--yes"]);
    mail_with(&bob, "operator", "does not take over while the emergency stop is set");
    assert_eq!(holder(&bob, "board"), Some(("alice".into(), 1)));
    bob.ok(&["resume"]);
    bob.ok(&["resume", "work"]);
    mail_with(&bob, "operator", "bob has taken over the board, in term 2");
    assert_eq!(holder(&bob, "story-4"), None);
    eventually("the end of her job", || carol.json::<Lending>(&["pool", "lent"]).jobs.is_empty().then_some(()));
    let waits = bob.need("story-2 has landed on apiary/");

    // Her agents have their answers, and are calling her node when it wakes.
    let answered = theirs.reported().output;
    drop(hold);
    eventually("a late answer", || (theirs.reported().output > answered).then_some(()));
    signal(&alice, Signal::CONT);
    has(lead.fails(3, "keeper board set story-4 --title Late"), "stale_term");
    mail_with(&alice, "lead", "Your lease on story-4 is void");
    rests(&alice);
    let written = [&["board", "list"][..], &["hive", "show"], &["board", "show", "story-3"]].map(|args| bob.ok(args));
    assert!(written.iter().all(|text| !text.contains("Late")), "{written:#?}");

    // The epic is not finished without the story that is on the other machine.
    let branch = waits.text.split(' ').find(|word| word.starts_with("apiary/")).unwrap();
    // Git cannot fetch in the instant in which a worktree is added, as for this story.
    done(&bob, "story-4");
    bob.git(&["fetch", "-q", alice.work.to_str().unwrap(), &format!("{branch}:{branch}")]);
    bob.ok(&["approve", "story-3"]);
    bob.ends("epic-1", Stage::Landed);
    assert_eq!(
        (bob.git(&["show", "main:c.txt"]), done(&alice, "story-4").item.title),
        ("b".into(), "echo d > d.txt".into())
    );
    assert_eq!(bob.json::<Tenure>(&["lease", "standby", "--off"]).standbys, [""; 0]);
}

#[test]
fn a_change_is_built_where_it_was_ordered_and_a_node_that_has_lost_it_moves_no_branch() {
    let (folder, model) = (tempfile::tempdir().unwrap(), playing(obliging));
    let [mut alice, bob] =
        team([("alice", &model, "1s"), ("bob", &model, "1s")], |_| folder.path().display().to_string());
    let before = alice.git(&["rev-parse", "main"]);
    assert_eq!(bob.deliver("echo b > b.txt", &["--land"]).stage, Stage::Landed);
    assert_eq!((bob.git(&["show", "main:b.txt"]), alice.started("developer")), ("b".into(), 0));
    assert_eq!(alice.started("queen") + bob.started("queen"), 0);

    // The writer dies after it has told the board of a landing, and before its branch has moved.
    let (bin, path) = (alice.jobs(), alice.env["PATH"].clone().into_string().unwrap());
    let stall = "case \"$*\" in *update-ref*) if mv work/stall work/stalled 2>&-; then \
                 while [ -e work/stalled ]; do sleep 0.05; done; exit 1; fi; esac"
        .replace("work/", &format!("{}/", bin.display()));
    write_script(&bin.join("git"), &format!("#!/bin/sh\n{stall}\nPATH={path} exec git \"$@\"\n"));
    alice.env.insert("PATH".into(), format!("{}:{path}", bin.display()).into());
    let item = alice.order("echo c > c.txt", &["--land", "--reviewer", "person"]);
    alice.need("waits for your review");
    fs::write(bin.join("stall"), "").unwrap();
    alice.ok(&["approve", &item]);
    eventually("the move of a branch", || bin.join("stalled").exists().then_some(()));
    alice.kill_everything();
    fs::remove_file(bin.join("stalled")).unwrap();

    eventually("the writer's lease to expire", || {
        bob.output(&["lease", "take", "board"]).status.success().then_some(())
    });
    bob.need("waits for your review");
    alice.ok(&["up"]);
    mail_with(&alice, "operator", "bob has taken over the board");
    bob.ok(&["approve", &item]);
    let cell = done(&alice, &item);
    assert!(cell.history.iter().any(|line| line.text.contains("was about to move its main")), "{cell:#?}");
    assert_eq!((bob.git(&["show", "main:c.txt"]), alice.git(&["rev-parse", "main"])), ("c".into(), before));
}

#[test]
fn no_queen_is_woken_on_a_node_that_is_not_the_writer_or_cannot_tell() {
    let (folder, model) = (tempfile::tempdir().unwrap(), playing(obliging));
    let (via, away) = (folder.path().join("via"), folder.path().join("away"));
    fs::create_dir(&via).unwrap();
    let [alice, bob] = team([("alice", &model, "1h"), ("bob", &model, "1h")], |_| via.display().to_string());
    alice.ok(&["park", "work"]);
    alice.ok(&["hive", "goal", "One file"]);
    bob.ok(&["board", "add", "story", "echo d > d.txt", "--description", "So."]);
    has(bob.fails(3, &["board", "dispatch", "story-1"]), "scope_owned_by alice");

    fs::rename(&via, &away).unwrap();
    alice.ok(&["resume", "work"]);
    alice.need("cannot start");
    assert_eq!(alice.started("queen") + bob.started("queen"), 0);
}

//! Homes that were stored by released versions, which this one must open.
//!
//! Each folder of `homes/` has a backup of a home, its repository, and what the commands in [`ASKED`] replied when it was
//! made. Its keys were made for it, and open nothing. `UPDATE_HOME=1 cargo test --test manual this_version` writes this
//! version's. Never write a released version's again: where a reply is reworded on purpose, edit its `replies.json`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use apiary_protocol::State;
use apiary_protocol::actions::Stage;
use apiary_rig::{KEY, Rig, eventually};
use serde_json::{Value, json};

use crate::crew::cast::{Act, accept, playing, sh};
use crate::crew::{CHECK, InRepository, has, rig};
use crate::page::root;

/// A home stores paths, so it is made and opened at one that every machine has.
const PLACE: &str = "/tmp/apiary-stored-home";

/// None of these replies may depend on the day. So signed mail is read from its mailbox: its envelope is dropped with age.
const ASKED: [&str; 19] = [
    "session list",
    "session log failure",
    "session log thinker",
    "comb thinker",
    "mail list thinker",
    "mail list operator",
    "inbox",
    "cost --days 36500",
    "hive list",
    "board list",
    "board show story-1",
    "board show bug-2",
    "board decisions",
    "memory show",
    "diff story-1",
    "project show",
    "key list",
    "peers",
    "events",
];

/// Fields that tell of the present, and not of what was stored.
const PASSING: [&str; 2] = ["today", "holder_pid"];

/// A rig at [`PLACE`], which is empty.
struct Place {
    rig: Rig,
    _lock: File,
}

impl Place {
    fn take() -> Self {
        let lock = File::open("/tmp").unwrap();
        lock.lock().unwrap();
        let (mut rig, place) = (rig(), Path::new(PLACE));
        (rig.home, rig.work) = (place.join("home"), place.join("work"));
        rig.env.extend([("HOME".into(), place.join("user").into()), ("TZ".into(), "UTC".into())]);
        rig.env.insert(KEY.0.into(), KEY.1.into());
        let taken = Self { rig, _lock: lock };
        taken.clear();
        ["work", "user", "transport"].iter().for_each(|name| fs::create_dir_all(place.join(name)).unwrap());
        taken
    }

    fn clear(&self) {
        self.rig.kill_everything();
        // Skills are stored read-only.
        let _ = Command::new("sh").args(["-c", "[ ! -e $0 ] || chmod -R u+w $0 && rm -rf $0", PLACE]).status();
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.clear();
    }
}

fn ask(rig: &Rig, command: &str) -> Value {
    rig.json(&Vec::from_iter(command.split(' ')))
}

fn make(folder: &Path) {
    let model = playing(|turn| match turn.role {
        "developer" => vec![sh("echo two >>a.txt")],
        "reviewer" => vec![accept()],
        _ => vec![Act::Tool("question", json!({ "text": "Which colour?" })), Act::Tool("wait", json!({}))],
    });
    let (mut place, bob) = (Place::take(), rig());
    let ann = &mut place.rig;
    ann.minds(&model, &["ash", "birch"]);
    ann.configure("keeper.toml", "keep_history = 'forever'\nnotify = 'off'\n");
    ann.ok(&["key", "name", "ann@ann"]);
    ann.admit(&["--as", "ann", "--via", &format!("{PLACE}/transport")], &bob, &["--as", "bob"]);
    bob.ok(&["mail", "send", "operator@ann", "Signed by Bob", "--wait"]);

    ann.commit(&[("a.txt", "one\n")]);
    ann.ok(&["project", "set", "--check", CHECK]);
    ann.deliver("Count to two", &["--land", "--producer", "ash", "--reviewer", "birch"]);
    let is_tidy = || ann.json::<Vec<Value>>(&["worktree", "list"]).iter().all(|it| it["branch"].is_null());
    eventually("the change's worktree to go", || is_tidy().then_some(()));
    ann.ok(&["park", "work"]);
    ann.ok(&["board", "add", "bug", "Three is missing", "--description", "It stops at two."]);
    ann.ok(&["board", "decide", "Numbers are words"]);
    ann.ok(&["memory", "add", "Count in English"]);
    ann.sh("failure", &[], "echo It broke; exit 3");
    ann.wait("failure", State::Exited);
    ann.sh("sleeper", &[], "echo awake >>../woken; exec sleep 600");
    ann.lines("../woken", 1);
    ann.spawn("ash", "thinker", &["--goal", "Choose a colour", "--budget", "1M"]);
    ann.wait("thinker", State::NeedsInput);
    ["sleeper", "thinker"].iter().for_each(|name| drop(ann.ok(&["park", name])));
    ann.ok(&["mail", "send", "thinker", "Grüße 🐝", "--mode", "steer"]);

    let replies = Value::from_iter(ASKED.map(|command| (command, ask(ann, command))));
    fs::write(folder.join("replies.json"), format!("{replies:#}\n")).unwrap();
    ann.ok(&["down"]);
    // These name this machine's executable and account, and are written anew at each start.
    for session in fs::read_dir(ann.home.join("state/sessions")).unwrap() {
        let _ = fs::remove_file(session.unwrap().path().join("sandbox.json"));
    }
    ann.ok(&["backup", folder.join("home.tar.gz").to_str().unwrap()]);
    ann.git(&["bundle", "create", folder.join("work.bundle").to_str().unwrap(), "--all"]);
}

/// Notes each value of `then` that `now` lacks. A later version may add fields.
fn compare(at: &str, then: &Value, now: &Value, lost: &mut String) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            let lasting = then.iter().filter(|(name, _)| !PASSING.contains(&name.as_str()));
            lasting.for_each(|(name, then)| compare(&format!("{at}.{name}"), then, &now[name], lost));
        }
        (Value::Array(then), Value::Array(now))
            if then.len() == now.len() || at == "events" && then.len() < now.len() =>
        {
            then.iter()
                .zip(now)
                .enumerate()
                .for_each(|(n, (then, now))| compare(&format!("{at}[{n}]"), then, now, lost));
        }
        _ if then == now => {}
        _ => *lost += &format!("{at} was {then}, and is {now}\n"),
    }
}

fn open(folder: &Path) {
    let place = Place::take();
    let ann = &place.rig;
    ann.git(&["clone", "--quiet", folder.join("work.bundle").to_str().unwrap(), "."]);
    ann.ok(&["restore", folder.join("home.tar.gz").to_str().unwrap()]);
    let mut grep = Command::new("grep");
    assert_eq!(grep.arg("-rlF").arg(root().join("target")).args([&ann.home, folder]).status().unwrap().code(), Some(1));
    ann.ok(&["up"]);
    let (replies, mut lost) = (fs::read_to_string(folder.join("replies.json")).unwrap(), String::new());
    for (command, then) in serde_json::from_str::<Value>(&replies).unwrap().as_object().unwrap() {
        compare(command, then, &ask(ann, command), &mut lost);
    }
    assert!(lost.is_empty(), "{}:\n{lost}", folder.display());

    // It is more than readable.
    has(ann.ok(&["doctor"]), "sound");
    assert!(!ann.ok(&["events", "-n", "3"]).contains("set to work"), "the hive is still parked");
    assert_eq!(ann.ends("story-1", Stage::Landed).commit, Some(ann.git(&["rev-parse", "main"])));
    has(ann.ok(&["mail", "read"]), "Signed by Bob");
    has(ann.ok(&["board", "add", "bug", "Four is missing", "--description", "So is five."]), "bug-3");
    ann.ok(&["resume", "sleeper"]);
    assert_eq!(ann.lines("../woken", 1), ["awake"]);
}

fn homes() -> PathBuf {
    root().join("tests/manual/homes")
}

#[test]
fn a_home_of_this_version_is_stored_whole() {
    let (new, kept) = (tempfile::tempdir().unwrap(), homes().join(env!("CARGO_PKG_VERSION")));
    make(new.path());
    open(new.path());
    if std::env::var_os("UPDATE_HOME").is_some() {
        fs::create_dir_all(&kept).unwrap();
        for file in fs::read_dir(new.path()).unwrap().map(Result::unwrap) {
            fs::write(kept.join(file.file_name()), fs::read(file.path()).unwrap()).unwrap();
        }
    }
    assert!(kept.exists(), "this version has no stored home: run this with UPDATE_HOME=1");
}

#[test]
fn every_stored_home_opens_with_all_that_it_held() {
    fs::read_dir(homes()).unwrap().for_each(|entry| open(&entry.unwrap().path()));
}

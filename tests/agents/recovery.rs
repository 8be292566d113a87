//! The same conversation, after a park, a crash or the emergency stop.

use apiary_os::Process;
use apiary_protocol::State;
use apiary_rig::{asker, eventually, kill};

use super::*;

for_every_harness!(
    park_and_resume_continue_the_conversation_with_the_note_first,
    a_crash_resumes_its_own_conversation_and_not_the_directorys_latest_and_a_lost_one_is_named,
    the_emergency_stop_ends_a_turn_and_resume_continues_it,
);
for_every_harness!([codex] a_kill_while_it_first_indexes_its_threads_does_not_lock_it_out);
for_every_harness!([codex] a_thread_whose_first_line_a_full_disk_tore_gives_a_fresh_start);

fn has_signal(rig: &Rig, word: &str) -> bool {
    rig.events_of("bee").iter().any(|what| matches!(what, What::Signalled { signal } if signal == word))
}

fn park_and_resume_continue_the_conversation_with_the_note_first(harness: &str) {
    let model =
        Model::start(|request| match [GOAL, "being parked", "mail-while-parked"].map(|cue| request.brings(cue)) {
            [_, true, _] => Reply::say("note: the errand is half done"),
            [true, _, _] => Reply::shell(Errand::COMMAND),
            [_, _, true] => resolve("finished"),
            _ => by_default(request),
        });
    let rig = rig(&model);
    let program = Process::of(rig.spawn(harness, "bee", &["--goal", "the-first-goal"]).pid.unwrap()).unwrap();
    Errand::once_begun(&rig);
    rig.ok(&["park", "bee"]);
    let parked = rig.show("bee");
    assert_eq!((parked.state, parked.note.as_deref()), (State::Parked, Some("note: the errand is half done")));
    assert!(!program.is_alive() && has_signal(&rig, "park"));

    let before = model.requests().len();
    rig.ok(&["mail", "send", "bee", "mail-while-parked"]);
    rig.ok(&["down"]);
    rig.ok(&["up"]);
    assert_eq!((rig.show("bee").state, model.requests().len()), (State::Parked, before));

    // From a shell without the key: the holder has kept it.
    let resumed = apiary_rig::finish(rig.command(&["resume", "bee"]).env_remove(apiary_rig::KEY.0).spawn().unwrap());
    assert!(resumed.status.success(), "{resumed:?}");
    let bee = rig.wait("bee", State::Exited);
    assert_eq!((&*bee.result.unwrap().summary, bee.restarts), ("finished", 0));
    let first = &model.requests()[before];
    let ours =
        first.news().iter().find(|entry| matches!(entry, Entry::User(text) if text.contains("[apiary]"))).unwrap();
    assert!(ours.text().contains("[apiary] Your park note:\nnote: the errand is half done"), "{ours:?}");
    assert!(first.mentions("the-first-goal") == 1 && !first.brings(DOORBELL));
}

fn a_crash_resumes_its_own_conversation_and_not_the_directorys_latest_and_a_lost_one_is_named(harness: &str) {
    let model = Model::start(by_default);
    let rig = rig(&model);
    let tell = |name: &str, text: &str| {
        rig.ok(&["session", "send", name, text]);
        rig.wait(name, State::Idle);
        brought(&model, text)
    };
    rig.spawn(harness, "ann", &["--as", "scout"]);
    rig.spawn(harness, "bob", &[]);
    let tools = tell("ann", "ann-was-here").tools.clone();
    tell("bob", "bob-was-here");

    kill(&Process::of(rig.show("ann").holder_pid.unwrap()).unwrap());
    eventually("a restart", || (rig.show("ann").restarts > 0).then_some(()));
    let request = tell("ann", "ann-again");
    assert_eq!(["ann-was-here", "bob-was-here"].map(|words| request.mentions(words)), [1, 0]);
    assert_eq!((asker(&request), &*request.model, &request.tools), ("ann", "scripted", &tools));
    assert_usage_is_what_the_model_reported(&rig.sessions(), &model);

    rig.ok(&["park", "ann"]);
    std::fs::remove_dir_all(rig.custody().session_dir(&rig.show("ann").id.to_string()).join("harness")).unwrap();
    rig.ok(&["session", "goal", "ann", "the-goal"]);
    rig.ok(&["resume", "ann"]);
    let fresh = brought(&model, "This is a fresh start");
    assert!(fresh.brings("the-goal") && fresh.brings("Your park note") && fresh.mentions("ann-was-here") == 0);
    assert!(rig.log("ann").contains("the conversation is lost"));
}

fn a_kill_while_it_first_indexes_its_threads_does_not_lock_it_out(harness: &str) {
    let model = Model::start(by_default);
    let rig = rig(&model);
    // A real index, put back to where its maker holds the lease.
    let ann = rig.spawn(harness, "ann", &[]).id.to_string();
    rig.wait("ann", State::Idle);
    rig.ok(&["session", "stop", "ann"]);
    let real = rig.custody().session_dir(&ann).join("harness/codex/home/state_5.sqlite");
    let index = rusqlite::Connection::open(real).unwrap();
    let leased = "UPDATE backfill_state SET status = 'running', updated_at = unixepoch()";
    assert_eq!(index.execute(leased, []), Ok(1));
    index.execute("VACUUM INTO ?", [rig.work.join("state_5.sqlite").to_str()]).unwrap();

    let dying = r#"mv state_5.sqlite "$CODEX_HOME" && kill -9 $$; exec "$0" "$@""#;
    let runtimes = std::fs::read_to_string(rig.home.join("runtimes.toml")).unwrap();
    rig.configure("runtimes.toml", &runtimes.replace("command = [", &format!("command = ['sh', '-c', '{dying}', ")));
    rig.spawn(harness, "bob", &[]);
    assert_eq!(rig.wait("bob", State::Idle).restarts, 1);
}

fn a_thread_whose_first_line_a_full_disk_tore_gives_a_fresh_start(harness: &str) {
    let model = Model::start(by_default);
    let rig = rig(&model);
    let ann = rig.spawn(harness, "ann", &[]).id.to_string();
    rig.ok(&["session", "send", "ann", "ann-was-here"]);
    brought(&model, "ann-was-here");
    rig.ok(&["park", "ann"]);

    // Once there is room again, Codex writes the line anew after the piece.
    let threads = rig.custody().session_dir(&ann).join("harness/codex/home/sessions");
    let below = |folder: &std::path::PathBuf| Some(folder.read_dir().ok()?.next()?.ok()?.path());
    let thread = std::iter::successors(Some(threads), below).last().unwrap();
    let whole = std::fs::read(&thread).unwrap();
    std::fs::write(&thread, [&whole[..4096], b"\n", &whole].concat()).unwrap();

    rig.ok(&["session", "goal", "ann", "the-goal"]);
    rig.ok(&["resume", "ann"]);
    assert!(brought(&model, "This is a fresh start").brings("the-goal"));
    apiary_rig::has(rig.log("ann"), "failed to parse first rollout record");
}

fn the_emergency_stop_ends_a_turn_and_resume_continues_it(harness: &str) {
    let model = Model::start(|request| match (request.brings("cut short"), request.brings(GOAL)) {
        (true, _) => resolve("went on"),
        (_, true) => Reply::shell(Errand::COMMAND),
        _ => by_default(request),
    });
    let rig = rig(&model);
    let holder = Process::of(rig.spawn(harness, "bee", &["--goal", "the-first-goal"]).holder_pid.unwrap()).unwrap();
    Errand::once_begun(&rig);
    let everything = holder.descendants();
    rig.ok(&["estop", "--yes"]);
    assert!(everything.len() > 2 && !everything.iter().any(Process::is_alive));
    eventually("the signal", || has_signal(&rig, "estop").then_some(()));
    assert_eq!(rig.show("bee").state, State::Paused);

    rig.ok(&["resume"]);
    let bee = rig.wait("bee", State::Exited);
    assert_eq!((&*bee.result.unwrap().summary, bee.restarts), ("went on", 0));
    assert_eq!(brought(&model, "cut short").mentions("the-first-goal"), 1);
}

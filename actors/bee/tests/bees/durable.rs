//! Going on from a journal.

use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex};

use apiary_bee::journal::{Fact, Record};
use apiary_bee::{Action, Bee, Cell, Ctx, Error, FileJournal, Journal, MemoryJournal, Outcome, Pending, json};

use crate::script::{Gate, Script, act, add, assert_errors, send, send_all, soon, tally};

fn family() -> Script {
    Script::of("top", [add(1), send_all(&["a", "b"]), add(2)]).and("a", [add(3), send("b")]).and("b", [add(4)])
}

#[tokio::test]
async fn every_prefix_of_a_journal_goes_on_to_the_same_comb_and_asks_only_for_what_is_missing() {
    let journal = MemoryJournal::default();

    let comb = family().run("top").journal(journal.clone()).await.unwrap();
    let records = journal.read().unwrap();
    for cut in 0..=records.len() {
        let (script, prefix) = (family(), records[..cut].to_vec());
        let decided = prefix.iter().filter(|record| matches!(record.fact, Fact::Decided { .. })).count();
        assert_eq!(soon(script.run("top").journal(MemoryJournal::from(prefix))).await.unwrap(), comb, "cut at {cut}");
        let asked: usize = ["top", "a", "b"].map(|goal| script.seen(goal).len()).iter().sum();
        assert_eq!((decided + asked) as u64, comb.decisions);
    }
}

#[tokio::test]
async fn an_action_that_has_spawned_is_run_again_and_its_spawns_are_answered_from_the_journal() {
    let (gate, journal, script) =
        (Gate::new(), MemoryJournal::default(), Script::of("top", [act("both")]).and("second", [act("wait")]));
    let both = Action::new("both", "", async |(), ctx: Ctx<i64>| {
        let first = ctx.spawn_here(0, "first").await?;
        let second = ctx.spawn_here(0, "second").await?;
        ctx.done(first.summary + &second.summary)
    });
    let cell = tally().does(both).does(gate.action().repeatable());
    let launch = || script.skep().run("top").inside(&cell, 0).journal(journal.clone());
    let run = launch().start().await.unwrap();
    gate.reached(1).await;
    drop(run);
    gate.open();
    assert_eq!(soon(launch()).await.unwrap().queen.log[0].text, "firstsecond");
    assert_eq!(script.seen("first").len(), 1);
}

/// Notes what is done to it, and fails its syncs if it is `full`.
#[derive(Clone, Default)]
struct Spy {
    calls: Arc<Mutex<Vec<&'static str>>>,
    full: bool,
}

impl Journal for Spy {
    fn read(&self) -> io::Result<Vec<Record>> {
        Ok(Vec::new())
    }

    fn append(&self, record: &Record) -> io::Result<()> {
        self.calls.lock().unwrap().extend(matches!(record.fact, Fact::Decided { .. }).then_some("decided"));
        Ok(())
    }

    fn sync(&self) -> Pending<'_, io::Result<()>> {
        Box::pin(async {
            tokio::task::yield_now().await;
            self.calls.lock().unwrap().push("synced");
            if self.full { Err(ErrorKind::StorageFull.into()) } else { Ok(()) }
        })
    }
}

async fn spied(spy: Spy) -> (Result<apiary_bee::Comb, Error>, String) {
    let calls = spy.calls.clone();
    let cell = tally().does(Action::new("mark", "", move |(), _| {
        calls.lock().unwrap().push("acted");
        async { Ok(()) }
    }));
    let comb =
        soon(Script::of("top", [act("mark"), act("mark")]).skep().run("top").inside(&cell, 0).journal(spy.clone()))
            .await;
    (comb, spy.calls.lock().unwrap().join(" "))
}

#[tokio::test]
async fn a_decision_is_synced_before_its_action_with_one_sync_a_step() {
    assert_eq!(spied(Spy::default()).await.1, "decided synced acted decided synced acted decided synced synced");
}

#[tokio::test]
async fn a_journal_that_fails_stops_the_run_before_the_action() {
    let (comb, calls) = spied(Spy { full: true, ..Spy::default() }).await;
    assert!(matches!(comb, Err(Error::Journal(_))));
    assert_eq!(calls, "decided synced");
}

#[tokio::test]
async fn a_journal_is_refused_for_another_goal_and_a_narrower_grant_holds_below_the_queen() {
    let (gate, journal) = (Gate::new(), MemoryJournal::default());
    let script = Script::of("top", [send("sub")]).and("sub", [add(1), act("wait"), act("reset")]);
    let launch = |goal| script.skep().run(goal).inside(&tally().does(gate.action()), 0).journal(journal.clone());
    let run = launch("top").start().await.unwrap();
    gate.reached(1).await;
    drop(run);
    assert!(matches!(launch("other").await, Err(Error::Diverged(_))));
    assert_errors(
        &soon(launch("top").keys(["read"])).await.unwrap().queen.children[0],
        &["outcome unknown", "no such action"],
    );
}

#[tokio::test]
async fn limits_count_what_was_spent_before_a_crash() {
    let journal = MemoryJournal::default();
    family().run("top").journal(journal.clone()).await.unwrap();
    let mut records = journal.read().unwrap();
    records.truncate(records.len() - 2);
    let spent = Bee::from_records(records.clone()).unwrap().unwrap().all().map(|bee| u64::from(bee.steps)).sum();
    let comb = family().run("top").max_decisions(spent).journal(MemoryJournal::from(records)).await.unwrap();
    assert_eq!(comb.result.outcome, Outcome::Blocked);
}

#[tokio::test]
async fn a_torn_tail_is_cut_off_wherever_it_tears() {
    let folder = tempfile::tempdir().unwrap();
    let (path, script) = (folder.path().join("journal"), Script::of("top", [add(1), send("é")]));
    let launch = || script.run("top").journal(FileJournal::open(&path).unwrap());
    let comb = launch().await.unwrap();
    let bytes = std::fs::read(&path).unwrap();
    for cut in (0..bytes.len()).step_by(37).chain([5, bytes.len() - 1]) {
        let hole: &[u8] = if cut % 2 == 0 && cut > 20 { b"\0\0\0\0" } else { b"" };
        std::fs::write(&path, [&bytes[..cut], hole].concat()).unwrap();
        assert_eq!(soon(launch()).await.unwrap(), comb, "cut at {cut}");
        assert_eq!(std::fs::read(&path).unwrap(), bytes);
    }
}

#[tokio::test]
async fn a_state_of_null_is_read_back() {
    let (folder, cell) = (tempfile::tempdir().unwrap(), Cell::new("maybe", |_: &Option<u8>| String::new()));
    let (path, cell) =
        (folder.path().join("journal"), cell.does(Action::new("clear", "", async |(), ctx| ctx.set(None))));
    let launch = Script::of("top", [act("clear")]).skep().run("top").inside(&cell, Some(1));
    let comb = launch.journal(FileJournal::open(&path).unwrap()).await.unwrap();
    assert_eq!(Bee::from_records(FileJournal::peek(&path).unwrap()).unwrap(), Some(comb.queen));
}

#[tokio::test]
async fn arguments_too_deep_to_read_back_are_a_bad_reply() {
    let (folder, nested) =
        (tempfile::tempdir().unwrap(), |levels| (1..levels).fold(json!(1), |inner, _| json!([inner])));
    let (path, script) = (folder.path().join("journal"), Script::of("top", [add(nested(100)), add(nested(127))]));
    script.run("top").journal(FileJournal::open(&path).unwrap()).await.unwrap();
    let queen = Bee::from_records(FileJournal::peek(&path).unwrap()).unwrap().unwrap();
    assert_errors(&queen, &["bad arguments", "nest more than 100 levels"]);
}

#[tokio::test]
async fn a_damaged_or_foreign_file_is_an_error_and_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    for (text, why) in [
        ("my notes", "no journal"),
        ("\0 a binary file of some length", "no journal"),
        ("{\"bee_journal\":1}\n{oops\n{", "line 2 is damaged"),
    ] {
        std::fs::write(&path, text).unwrap();
        let error = FileJournal::open(&path).and_then(|journal| journal.read()).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), text);
    }
}

#[tokio::test]
async fn a_zero_anywhere_before_the_last_newline_is_an_error_and_drops_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    Script::of("top", [add(1)]).run("top").journal(FileJournal::open(&path).unwrap()).await.unwrap();
    let whole = std::fs::read(&path).unwrap();
    for at in (0..whole.len() - 1).filter(|&at| at % 29 == 0 || whole[at] == b'\n') {
        let mut damaged = whole.clone();
        damaged[at] = 0;
        std::fs::write(&path, &damaged).unwrap();
        let error = FileJournal::open(&path).and_then(|journal| journal.read()).unwrap_err();
        assert_eq!((error.kind(), std::fs::read(&path).unwrap()), (ErrorKind::InvalidData, damaged), "at {at}");
    }
}

//! Runs in real processes that are killed. Each test starts this executable again, to play its victim.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicIsize, Ordering};
use std::time::Duration;

use apiary_bee::{
    Action, Bee, Cell, Ctx, Decision, FileJournal, Launch, Mind, MindError, Outcome, Skep, Turn, Usage, all,
};

use crate::script::{Add, Script, act, add, assert_errors, size, soon, tally};

const JOURNAL: &str = "APIARY_VICTIM_JOURNAL";
const FUEL: &str = "APIARY_VICTIM_FUEL";

/// Killed when dropped, so that a failed test leaves none behind.
struct Victim(Child);

impl Victim {
    fn start(test: &str, journal: &Path, fuel: usize) -> (Victim, impl Iterator<Item = String> + use<>) {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", &format!("trial::{test}"), "--nocapture"]).stdout(Stdio::piped());
        let mut child = command.env(JOURNAL, journal).env(FUEL, fuel.to_string()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        (Victim(child), lines.filter_map(|line| Some(line.split_once("says ")?.1.to_owned())))
    }

    fn kill(mut self) {
        self.0.kill().unwrap();
        assert_eq!(self.0.wait().unwrap().signal(), Some(9));
    }
}

impl Drop for Victim {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Adds three times, splits, adds again and resolves. A victim's names each question, and stalls once its fuel is gone:
/// that way no run can finish before its kill, however late the killer is.
struct Counter(Option<AtomicIsize>);

impl Mind for Counter {
    async fn decide(&self, turn: &Turn) -> Result<Decision, MindError> {
        if let Some(fuel) = &self.0 {
            println!("says {} {}", turn.bee, turn.step);
            if fuel.fetch_sub(1, Ordering::Relaxed) <= 0 {
                std::future::pending::<()>().await;
            }
        }
        let decision = match turn.step {
            3 => act("split"),
            step @ ..5 => add(step),
            _ => Decision::resolve(
                Outcome::Succeeded,
                format!("{} after {:?}", turn.view.content, turn.view.children.len()),
            ),
        };
        Ok(decision.costing(Usage { input: turn.text().len() as u64, cached: 0, output: 1 }))
    }
}

/// Bee `n` has the bees from `6n + 1` to `6n + 6` as children.
fn swarm(bees: usize, fuel: Option<isize>) -> Launch {
    let add = Action::new("add", "", async |Add { n }, ctx: Ctx<(usize, i64)>| {
        tokio::time::sleep(Duration::from_micros(fastrand::u64(..2000))).await;
        ctx.update(|(_, total)| *total += n);
        Ok(())
    });
    let split = Action::new("split", "", move |(), ctx: Ctx<(usize, i64)>| async move {
        let numbers = (1..=6).map(|nth| ctx.state().0 * 6 + nth).filter(|&number| number < bees);
        all(numbers.map(|number| ctx.spawn_here((number, 0), format!("be {number}")))).await;
        Ok(())
    });
    let cell = Cell::new("node", |state| format!("{state:?}")).does(add.repeatable()).does(split.repeatable());
    Skep::new(Counter(fuel.map(AtomicIsize::new))).run("be 0").inside(&cell, (0, 0)).fan_out(4)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_swarm_that_is_killed_again_and_again_gives_the_same_comb_and_repeats_no_decision() {
    const TEST: &str = "a_swarm_that_is_killed_again_and_again_gives_the_same_comb_and_repeats_no_decision";
    let (bees, kills) = (size(60, 200), size(9, 30));
    if let (Ok(path), Ok(fuel)) = (std::env::var(JOURNAL), std::env::var(FUEL)) {
        soon(swarm(bees, fuel.parse().ok()).journal(FileJournal::open(path).unwrap())).await.unwrap();
        return;
    }
    let undisturbed = soon(swarm(bees, None)).await.unwrap();
    assert_eq!(undisturbed.queen.all().count(), bees);
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(5));
    let (path, mut decided) = (folder.path().join("journal"), HashSet::new());
    for left in (0..=kills).rev() {
        // A fair share of what is left, so that the kills are spread over the whole run.
        let share = (undisturbed.decisions as usize - decided.len()) / (left + 1);
        let (victim, mut questions) = Victim::start(TEST, &path, if left == 0 { 1 << 20 } else { share * 3 / 2 });
        let mut asked = Vec::new();
        if left > 0 {
            asked.extend(questions.by_ref().take(random.usize(1..=share * 3 / 2)));
            std::thread::sleep(Duration::from_micros(random.u64(..1500)));
            victim.kill();
        }
        asked.extend(questions);
        assert!(
            !asked.is_empty() && asked.iter().all(|question| !decided.contains(question)),
            "asked again: {asked:?}"
        );
        let queen = Bee::from_records(FileJournal::peek(&path).unwrap()).unwrap().unwrap();
        assert_eq!(queen.result.is_some(), left == 0);
        decided.extend(queen.all().flat_map(|bee| (0..bee.steps).map(|step| format!("{} {step}", bee.id))));
    }
    assert_eq!(soon(swarm(bees, None).journal(FileJournal::open(&path).unwrap())).await.unwrap(), undisturbed);
}

#[tokio::test]
async fn an_action_that_a_kill_catches_has_its_outcome_unknown_and_is_not_run_again() {
    let launch = |pay| Script::of("top", [add(1), act("pay"), add(2)]).skep().run("top").inside(&tally().does(pay), 0);
    if let Ok(path) = std::env::var(JOURNAL) {
        let pay = Action::new("pay", "", async |(), _| {
            println!("says paying");
            std::future::pending().await
        });
        soon(launch(pay).journal(FileJournal::open(path).unwrap())).await.unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let (victim, mut says) =
        Victim::start("an_action_that_a_kill_catches_has_its_outcome_unknown_and_is_not_run_again", &path, 0);
    assert_eq!(says.next().unwrap(), "paying");
    assert_eq!(FileJournal::open(&path).unwrap_err().kind(), ErrorKind::WouldBlock, "one process at a time");
    victim.kill();
    let pay = Action::new("pay", "", async |(), ctx| ctx.set(1000));
    let queen = soon(launch(pay).journal(FileJournal::open(&path).unwrap())).await.unwrap().queen;
    assert_errors(&queen, &["pay: outcome unknown"]);
    assert_eq!(queen.state, 3);
}

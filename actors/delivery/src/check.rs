//! Checking a tree: outside any agent, in a checkout that is made exactly that tree and keeps only what git ignores.
//!
//! A pass is stored under the tree and what was run, and is never repeated. A failure is never stored, since its cause
//! may be the machine's.

use std::collections::BTreeSet;
use std::sync::Mutex;

use apiary_board::{Deliver, ToCheck};
use apiary_git::Commit;
use apiary_protocol::Error;
use apiary_protocol::board::{Check, CheckStatus};
use apiary_runtime::lock;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::Delivery;
use crate::chore::{Errand, Found, Ran, Script};
use crate::definition::Definition;
use crate::words::digest;

/// Checkouts for checks, each with a cache of its own. A build uses several cores by itself.
const SLOTS: (usize, usize) = (2, 4);
/// How programs say that a disk is full. By the time that a check's end is stored there is room again, so nothing else tells.
const NO_ROOM: [&str; 3] = ["no space left on device", "disk quota exceeded", "database or disk is full"];
/// Every command is run, so that one which fails on the base too hides no other.
const EACH: &str = r#"
number=0 status=0
for command do
    sh -c "$command" 3>&- || { status=1; echo "$number" >&3; }
    number=$((number + 1))
done
exit "$status"
"#;

/// A script that does `first`, and then runs each of its arguments.
pub(crate) fn each(first: &str) -> String {
    format!("{{ :\n{first}\n}} 3>&-{EACH}")
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum At {
    Here,
    Pool,
    GitHub,
}

pub(crate) struct Slots {
    turns: Semaphore,
    taken: Mutex<BTreeSet<usize>>,
}

impl Default for Slots {
    fn default() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { turns: Semaphore::new((cores / 4).clamp(SLOTS.0, SLOTS.1)), taken: Mutex::default() }
    }
}

struct Slot<'a> {
    number: usize,
    slots: &'a Slots,
    _turn: SemaphorePermit<'a>,
}

impl Slots {
    /// The lowest that is free, whose cache is the warmest.
    async fn take(&self) -> Result<Slot<'_>, Error> {
        let _turn = self.turns.acquire().await.map_err(Error::failed)?;
        let number = (0..).find(|number| lock(&self.taken).insert(*number)).unwrap_or_default();
        Ok(Slot { number, slots: self, _turn })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.slots.taken).remove(&self.number);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Failure {
    /// The commands, or GitHub's checks, that failed.
    pub which: BTreeSet<String>,
    pub output: String,
}

/// What two tries say of a tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Tested {
    Passed,
    Flaky(Failure),
    Failed(Failure),
    /// Both met a full disk.
    NoRoom(Failure),
    /// They say nothing, and this is why.
    Unrun(String),
}

impl Failure {
    pub(crate) fn of(ran: Ran, commands: &[String]) -> Self {
        let named = ran.noted.lines().map(|line| commands.get(line.parse::<usize>().ok()?).cloned());
        let mut which = named.collect::<Option<BTreeSet<_>>>().unwrap_or_default();
        if ran.status.is_none() {
            which.insert(format!("{}, which did not end", commands.join("; ")));
        } else if which.is_empty() {
            which.insert("the set-up".into());
        }
        Self { which, output: ran.output }
    }

    fn met_a_full_disk(&self) -> bool {
        let output = self.output.to_ascii_lowercase();
        NO_ROOM.iter().any(|words| output.contains(words))
    }

    fn wants_room(&self) -> String {
        format!(
            "its check met a full disk. Make room, and approve to try again. If the disk is not the cause, `keeper amend` \
             sends it back with your words.\n{}",
            self.output
        )
    }

    pub(crate) fn label(&self) -> String {
        Vec::from_iter(self.which.iter().map(String::as_str)).join("; ")
    }
}

/// One check set, for one item's sake.
pub(crate) struct Trial<'a> {
    pub delivery: &'a Delivery,
    pub errand: Errand,
    pub set: &'a str,
    pub definition: &'a Definition,
}

impl Trial<'_> {
    /// The result for the board. An error of `Ok` says why the checks cannot run.
    pub(crate) async fn judge(&self, commit: &Commit, base: &str) -> Result<Result<Check, String>, Error> {
        let tested = if self.definition.is_empty() { None } else { Some(self.test(commit).await?) };
        let (status, failure) = match tested {
            None => (CheckStatus::Unchecked, None),
            Some(Tested::Unrun(why)) => return Ok(Err(why)),
            Some(Tested::NoRoom(failure)) => return Ok(Err(failure.wants_room())),
            Some(Tested::Passed) => (CheckStatus::Passed, None),
            Some(Tested::Flaky(failure)) => (CheckStatus::Flaky, Some(failure)),
            Some(Tested::Failed(failure)) => {
                let base = base.to_owned();
                let on_base = match self.delivery.git(move |git| git.resolve(&base)).await? {
                    Some(base) => self.test(&base).await?,
                    None => Tested::Passed,
                };
                let is_old = match on_base {
                    Tested::NoRoom(old) => return Ok(Err(format!("it fails, and on its base {}", old.wants_room()))),
                    Tested::Failed(old) => old.which.is_superset(&failure.which),
                    Tested::Passed | Tested::Flaky(_) | Tested::Unrun(_) => false,
                };
                (if is_old { CheckStatus::FailsOnBase } else { CheckStatus::Failed }, Some(failure))
            }
        };
        let (command, output) = failure.map_or((self.definition.label(), String::new()), |it| (it.label(), it.output));
        if self.definition.sealed && status.clears() && !status.is_a_pass() {
            let why = match status {
                CheckStatus::Unchecked => "there is no check to run. Give one with `keeper project set --check`".into(),
                _ => format!("{command} fails in the sealed sandbox, on its base too. Mend that"),
            };
            return Ok(Err(format!(
                "it is wild, so its checks must pass, and {why}, and approve to try again.\n{output}"
            )));
        }
        Ok(Ok(Check { set: self.set.into(), tree: commit.tree.clone(), status, command, output }))
    }

    /// Here first, which costs least.
    async fn test(&self, commit: &Commit) -> Result<Tested, Error> {
        let mut tested = Tested::Passed;
        let (&Definition { local, pool, hosted, .. }, runs) = (self.definition, !self.definition.commands.is_empty());
        let places = [(At::Here, local && runs), (At::Pool, pool && runs), (At::GitHub, hosted)];
        for (at, _) in places.into_iter().filter(|(_, is_asked)| *is_asked) {
            match self.twice(commit, at).await? {
                Tested::Passed => {}
                flaky @ Tested::Flaky(_) => tested = flaky,
                failed => return Ok(failed),
            }
        }
        Ok(tested)
    }

    async fn twice(&self, commit: &Commit, at: At) -> Result<Tested, Error> {
        let (Self { delivery, definition, .. }, hosted) = (self, at == At::GitHub);
        let commands = if hosted { Vec::new() } else { delivery.commands_for(definition, &commit.id).await? };
        let setup = definition.setup.as_ref().filter(|_| !hosted);
        let pass = digest(&(&commit.tree, &commands, setup, at == At::Pool, definition.sealed));
        let (mut first, mut had_no_room, mut attempt) = (None, false, 0);
        loop {
            attempt += 1;
            let what = format!("{pass} {attempt}");
            let tested = match at {
                At::Here => self.here(commit, &commands, &pass, &what).await?,
                _ if self.has_passed(&pass).await? => Tested::Passed,
                At::Pool => self.on_the_pool(commit, &commands).await?,
                At::GitHub => self.on_github(commit, &what).await?,
            };
            match tested {
                // It says nothing of the tree, which is neither sent back nor excused by a base that fails likewise.
                Tested::Failed(failure) if failure.met_a_full_disk() => {
                    if std::mem::replace(&mut had_no_room, true) {
                        return Ok(Tested::NoRoom(failure));
                    }
                }
                Tested::Failed(failure) if first.is_none() => first = Some(failure),
                Tested::Passed => {
                    let hive = delivery.hive.id;
                    delivery.hive.site().store.write(move |tx| tx.add_pass(hive, &pass)).await?;
                    return Ok(first.map_or(Tested::Passed, Tested::Flaky));
                }
                tested => return Ok(tested),
            }
        }
    }

    async fn has_passed(&self, pass: &str) -> Result<bool, Error> {
        let (hive, pass) = (self.delivery.hive.id, pass.to_owned());
        self.delivery.hive.site().store.read(move |tx| tx.has_passed(hive, &pass)).await
    }

    async fn here(&self, commit: &Commit, commands: &[String], pass: &str, what: &str) -> Result<Tested, Error> {
        let Self { delivery, errand, definition, .. } = self;
        let ran = match delivery.find(errand, ("check", what)).await? {
            Found::Ran(ran) => ran,
            Found::Nothing(_) if self.has_passed(pass).await? => return Ok(Tested::Passed),
            Found::Nothing(name) if definition.sealed => {
                let _slot = delivery.shop.slots.take().await?;
                match self.run_sealed(commit, commands, name).await? {
                    Ok(ran) => ran,
                    Err(why) => return Ok(Tested::Unrun(why)),
                }
            }
            Found::Nothing(name) => {
                let slot = delivery.shop.slots.take().await?;
                // Another item may have had the same tree checked meanwhile.
                if self.has_passed(pass).await? {
                    return Ok(Tested::Passed);
                }
                let (home, place) = (delivery.home(), delivery.slot_name(slot.number));
                let (id, setup) = (commit.id.clone(), definition.setup.clone());
                let made = delivery.git(move |git| {
                    let worktree = git.add_worktree(&home, &place, None, &id)?;
                    Ok((worktree.check_script(git, &id, setup.as_deref(), &[]), worktree.path))
                });
                let (text, cwd) = made.await?;
                let script = Script { text: each(&text), args: commands.into(), timeout_ms: definition.timeout_ms };
                delivery.start(errand, ("check", name), &cwd, script).await?
            }
        };
        Ok(if ran.passed() { Tested::Passed } else { Tested::Failed(Failure::of(ran, commands)) })
    }
}

impl Delivery {
    pub(crate) async fn check(&self, ToCheck { item, entry, set, revision }: ToCheck) -> Result<(), Error> {
        let definition = &self.definition(&item, Some(&set)).await?;
        if definition.hosted && self.asks_about_workflows(&item, (&item, entry), &revision).await? {
            return Ok(());
        }
        let trial = Trial { delivery: self, errand: self.errand(&item).await?, set: &set, definition };
        let report = match trial.judge(&Commit { id: revision.commit, tree: revision.tree }, &revision.base).await? {
            // What the checks are may have been changed meanwhile.
            Ok(_) if self.definition(&item, Some(&set)).await? != *definition => return Ok(()),
            Ok(check) => Deliver::Checked { item, check },
            Err(why) => Deliver::Stuck { item, entry, why },
        };
        self.report(report).await
    }

    fn slot_name(&self, number: usize) -> String {
        format!("{}-checks-{}", self.hive.name, number + 1)
    }

    pub(crate) async fn remove_slots(&self) {
        for (home, name) in (0..SLOTS.1).map(|number| (self.home(), self.slot_name(number))) {
            // One that stays holds nothing but a cache.
            let _ = self.git(move |git| git.worktree(&home, &name).map(|slot| slot.remove(git)).transpose()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_its_commands_and_is_the_set_ups_if_none_was_reached() {
        let commands = ["lint".to_owned(), "test".to_owned()];
        let label = |status, noted: &str| {
            Failure::of(Ran { status, output: String::new(), noted: noted.into() }, &commands).label()
        };
        assert_eq!(label(Some(1), "0\n1\n"), "lint; test");
        assert_eq!(label(Some(1), "1\n"), "test");
        assert_eq!(label(Some(127), ""), "the set-up");
        assert_eq!(label(None, "0\n"), "lint; lint; test, which did not end");
    }
}

//! Brings the store and the lock file into line with the Skillfile.
//!
//! A skill that the lock names keeps its identity unless it is told to move. The lock file is written last, so a run
//! that fails leaves it as it was. A git source is not contacted while the store has all that is locked from it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry as Slot;
use std::path::Path;

use apiary_config::Home;
use serde::Serialize;

use crate::lock::Pin;
use crate::package::Package;
use crate::skillfile::{self, Choice, Entry, MOST_SKILLS, Origin};
use crate::source::Source;
use crate::{Error, Lock, SKILLFILE, names, store};

/// The skills that may move to what their source has now.
#[derive(Debug, Clone, Copy)]
pub enum Moves<'a> {
    None,
    These(&'a [String]),
    All,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Outcome {
    pub name: String,
    pub change: Change,
    pub from: String,
    pub identity: String,
}

/// What happened to a skill's entry in the lock.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Kept,
    Moved,
    Removed,
}

impl Moves<'_> {
    fn names(&self) -> &[String] {
        if let Moves::These(names) = self { names } else { &[] }
    }

    fn includes(&self, name: &str) -> bool {
        matches!(self, Moves::All) || self.names().iter().any(|named| named.eq_ignore_ascii_case(name))
    }
}

/// `project` is the folder of the Skillfile.
pub fn install(home: &Home, project: &Path, moves: Moves<'_>) -> Result<Vec<Outcome>, Error> {
    let entries = skillfile::read(project)?;
    let on_disk = match Lock::read(project) {
        // All of it is about to be replaced, as after a merge that left conflicts in it.
        Err(_) if matches!(moves, Moves::All) => None,
        lock => lock?,
    };
    let old = on_disk.clone().unwrap_or_default();
    let mut run = Run { home, project, moves, old: &old, new: Lock::default(), sources: BTreeMap::new() };
    entries.iter().try_for_each(|entry| run.settle(entry))?;
    if let Some(name) = moves.names().iter().find(|name| run.new.pin(name).or(old.pin(name)).is_none()) {
        return Err(run.invalid(format!("it names no skill {name:?}"), "see `keeper skills list`"));
    }
    let new = run.new;
    if on_disk.as_ref() != Some(&new) {
        new.write(project)?;
    }
    let outcome = |(name, pin): (&String, &Pin)| {
        let change = match (old.pin(name), new.pin(name)) {
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            (Some(was), Some(is)) if is_same(was, is) => Change::Kept,
            _ => Change::Moved,
        };
        Outcome { name: name.clone(), change, from: pin.from.clone(), identity: pin.to_string() }
    };
    let removed = old.skills.iter().filter(|(name, _)| new.pin(name).is_none());
    Ok(new.skills.iter().chain(removed).map(outcome).collect())
}

fn is_same(one: &Pin, other: &Pin) -> bool {
    one.identity == other.identity && one.content == other.content
}

struct Run<'a> {
    home: &'a Home,
    project: &'a Path,
    moves: Moves<'a>,
    old: &'a Lock,
    new: Lock,
    /// Each is fetched once, so that two entries on one branch get the same commit.
    sources: BTreeMap<(String, Option<String>), Source>,
}

impl Run<'_> {
    fn settle(&mut self, entry: &Entry) -> Result<(), Error> {
        let (digest, old, moves) = (entry.digest(), self.old, self.moves);
        let locked: Vec<_> = old.skills.iter().filter(|(_, pin)| pin.entry == digest).collect();
        let staying = locked.iter().filter(|(name, _)| !moves.includes(name));
        if matches!(entry.origin, Origin::Git(..)) && !locked.is_empty() && !matches!(moves, Moves::All) {
            staying.into_iter().try_for_each(|(name, pin)| self.restore(entry, name, pin))?;
            // A name that the lock lacks may be a collection's new member.
            if moves.names().iter().any(|name| old.pin(name).is_none_or(|pin| pin.entry == digest)) {
                return self.read(entry, None, |name| moves.includes(name));
            }
            return Ok(());
        }
        // A new entry for a source that is locked already gets the same commit as the others.
        let from = entry.origin.to_string();
        let sibling = old.skills.values().filter(|pin| pin.from == from).find_map(|pin| Some(pin.in_git()?.1));
        self.read(entry, sibling.filter(|_| matches!(moves, Moves::None)), |_| true)?;
        match staying.into_iter().find(|(name, _)| self.new.pin(name).is_none()) {
            Some((name, _)) => Err(has_changed(name, &from)),
            None => Ok(()),
        }
    }

    /// Keeps a pin, and fetches its commit if the store lacks its files.
    fn restore(&mut self, entry: &Entry, name: &str, pin: &Pin) -> Result<(), Error> {
        if store::get(self.home, &pin.content).is_none_or(|(_, package)| package.front.name != name) {
            let (_, commit, directory) = pin.in_git().ok_or_else(|| has_changed(name, &pin.from))?;
            let (package, _) = self.source(&entry.origin, Some(commit))?.skill(directory)?;
            if package.digest != pin.content || package.front.name != name {
                let problem = format!("the lock's digest for {name} is not that of its commit {commit}");
                return Err(Error::failed(
                    problem,
                    format!("see who changed it, or run `keeper skills update {name}`"),
                ));
            }
            store::put(self.home, &package)?;
        }
        self.add(name, pin.clone())
    }

    /// Takes the entry's skills that are `wanted` from its source.
    fn read(&mut self, entry: &Entry, commit: Option<&str>, wanted: impl Fn(&str) -> bool) -> Result<(), Error> {
        for directory in self.directories(entry, commit)? {
            let (package, identity) = self.source(&entry.origin, commit)?.skill(&directory)?;
            let name = &package.front.name;
            if let Choice::One(asked) = &entry.choice
                && !asked.eq_ignore_ascii_case(name)
            {
                let problem = format!("it asks for {asked}, but the SKILL.md in {} names {name}", package.files.place);
                return Err(self.invalid(problem, "use the same name in both"));
            }
            if wanted(name) {
                let content = package.digest.clone();
                self.take(&package, Pin { from: entry.origin.to_string(), entry: entry.digest(), identity, content })?;
            }
        }
        Ok(())
    }

    fn take(&mut self, package: &Package, pin: Pin) -> Result<(), Error> {
        let name = &package.front.name;
        let is_repeated = self.new.pin(name).is_some();
        match self.old.pin(name).filter(|was| !is_repeated && !self.moves.includes(name) && !is_same(was, &pin)) {
            // To update one skill, a person need not deal with another that is being edited.
            Some(was) if !self.moves.names().is_empty() && was.entry == pin.entry => self.add(name, was.clone()),
            Some(_) => Err(has_changed(name, &pin.from)),
            None => {
                self.add(name, pin)?;
                store::put(self.home, package).map(drop)
            }
        }
    }

    fn directories(&mut self, entry: &Entry, commit: Option<&str>) -> Result<Vec<String>, Error> {
        let Entry { origin, directory, choice } = entry;
        let Choice::Folders { include, exclude } = choice else { return Ok(vec![directory.clone()]) };
        let mut folders = self.source(origin, commit)?.folders(directory)?;
        if let Some(name) = include.iter().find(|name| *name != "*" && !folders.contains(*name)) {
            return Err(self.invalid(format!("{directory} of {origin} has no folder {name}"), "check its `include`"));
        }
        let takes_all = include.iter().any(|name| name == "*");
        folders
            .retain(|name| (include.contains(name) || takes_all && !name.starts_with('.')) && !exclude.contains(name));
        if folders.is_empty() {
            let hint = "`include` chooses among the folders directly in `directory`";
            return Err(self.invalid(format!("it chooses no skill in {directory} of {origin}"), hint));
        }
        Ok(folders.iter().map(|name| names::join(directory, name)).collect())
    }

    fn source(&mut self, origin: &Origin, commit: Option<&str>) -> Result<&Source, Error> {
        Ok(match self.sources.entry((format!("{origin:?}"), commit.map(String::from))) {
            Slot::Occupied(open) => open.into_mut(),
            Slot::Vacant(slot) => slot.insert(Source::open(self.home, self.project, origin, commit)?),
        })
    }

    fn add(&mut self, name: &str, pin: Pin) -> Result<(), Error> {
        if self.new.pin(name).is_some() {
            return Err(self.invalid(format!("it has two skills named {name}"), "remove or `exclude` one of them"));
        }
        if self.new.skills.len() == MOST_SKILLS {
            return Err(self.invalid(format!("it has more than {MOST_SKILLS} skills"), "include fewer"));
        }
        self.new.skills.insert(name.into(), pin);
        Ok(())
    }

    fn invalid(&self, problem: String, hint: &str) -> Error {
        Error::invalid(self.project.join(SKILLFILE).display(), problem, hint)
    }
}

fn has_changed(name: &str, from: &str) -> Error {
    Error::failed(
        format!("the skill {name}, from {from}, has changed since it was locked"),
        format!("take the change with `keeper skills update {name}`, or undo it"),
    )
}

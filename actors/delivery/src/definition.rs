//! What a check set runs. It comes from the person, the confirmed playbook or the base, and never from the change.

use apiary_config::project::Project;
use apiary_git::{Git, Repo};
use apiary_playbook::CheckSet;
use apiary_protocol::{Error, Millis};
use apiary_runtime::lock;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::Delivery;
use crate::chore::TIMEOUT;

/// Commands that only run what `package.json` says.
const BY_PACKAGE: [&str; 4] = ["npm test", "pnpm test", "yarn test", "bun run test"];
/// The bases whose usual commands are remembered. Each landing makes another.
const REMEMBERED: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Usual {
    commands: apiary_git::Usual,
    /// The `test` script of `package.json`.
    script: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Definition {
    pub setup: Option<String>,
    pub commands: Vec<String>,
    /// Where they must pass.
    pub local: bool,
    pub pool: bool,
    pub hosted: bool,
    /// It is for a wild change, so they run here alone, in the sealed sandbox.
    pub sealed: bool,
    pub timeout_ms: Millis,
    /// The base's `test` script, if the commands are only a way to run that.
    script: Option<String>,
}

/// The commands that Apiary runs: the first that is set of a person's own, the playbook's, the project's and the usual.
pub fn commands(
    own: Option<&str>,
    set: Option<&CheckSet>,
    project: &Project,
    usual: Option<&str>,
    is_wild: bool,
) -> Vec<String> {
    // A wild change goes nowhere else to be checked, and is never let through unchecked.
    let commands = match (own, set.filter(|set| !is_wild || !set.commands.is_empty())) {
        (Some(command), _) => vec![command.into()],
        (None, Some(set)) => set.commands.iter().filter(|_| set.local || set.pool || is_wild).cloned().collect(),
        (None, None) => project.check.as_deref().or(usual).map(String::from).into_iter().collect(),
    };
    commands.into_iter().filter(|command| !command.trim().is_empty()).collect()
}

fn test_script(git: &Git, commit: &str) -> Result<Option<String>, apiary_git::Error> {
    let Some(file) = Repo::find(git.top()).map(|repo| repo.read(commit, "package.json")).transpose()?.flatten() else {
        return Ok(None);
    };
    let package: Value =
        serde_json::from_slice(file.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&file)).unwrap_or_default();
    Ok(package["scripts"]["test"].as_str().map(String::from))
}

impl Definition {
    pub(crate) fn is_empty(&self) -> bool {
        self.commands.is_empty() && !self.hosted
    }

    pub(crate) fn label(&self) -> String {
        let parts: Vec<_> =
            self.commands.iter().map(String::as_str).chain(self.hosted.then_some("GitHub CI")).collect();
        let place = match (self.pool && !self.commands.is_empty(), self.local) {
            _ if self.sealed => " (sealed)",
            (true, true) => " (here and on the pool)",
            (true, false) => " (on the pool)",
            (false, _) => "",
        };
        parts.join("; ") + place
    }
}

impl Delivery {
    async fn usual(&self, base: &str) -> Result<Usual, Error> {
        if let Some(known) = lock(&self.shop.usual).get(base) {
            return Ok(known.clone());
        }
        let commit = base.to_owned();
        let usual = self.git(move |git| {
            let commands = git.usual(&commit)?;
            let has_script = commands.check.as_deref().is_some_and(|check| BY_PACKAGE.contains(&check));
            Ok(Usual { script: if has_script { test_script(git, &commit)? } else { None }, commands })
        });
        let usual = usual.await?;
        let mut known = lock(&self.shop.usual);
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.insert(base.into(), usual.clone());
        Ok(usual)
    }

    /// Without a set, only its set-up counts.
    pub(crate) async fn definition(&self, item: &str, set: Option<&str>) -> Result<Definition, Error> {
        let (id, name) = (item.to_owned(), set.map(String::from));
        let read = self.hive.read(move |board| {
            let to = board.destination(&id).ok_or_else(|| Error::failed(format!("{id} has no destination")))?.1;
            let set = name.and_then(|name| board.check_set(&id, &name).cloned());
            Ok((to.base.clone(), to.check.clone(), set, board.is_wild(&id)))
        });
        let (base, own, defined, sealed) = read.await?;
        let (project, Usual { commands: usual, script }) = (self.project()?, self.usual(&base).await?);
        let defined = defined.filter(|_| own.is_none());
        let mut commands = commands(own.as_deref(), defined.as_ref(), &project, usual.check.as_deref(), sealed);
        commands.retain(|_| set.is_some());
        let (now, limit) = (apiary_protocol::now(), defined.as_ref().and_then(|set| set.timeout.as_ref()));
        Ok(Definition {
            setup: project.setup.or(usual.setup),
            script: script.filter(|_| own.is_none() && commands.iter().any(|it| BY_PACKAGE.contains(&it.as_str()))),
            commands,
            local: sealed || defined.as_ref().is_none_or(|set| set.local),
            pool: !sealed && defined.as_ref().is_some_and(|set| set.pool),
            hosted: !sealed && defined.as_ref().is_some_and(|set| set.hosted),
            sealed,
            timeout_ms: limit.map_or(TIMEOUT, |span| span.after(now, &TimeZone::UTC).saturating_sub(now)),
        })
    }

    /// The commands for one commit. If it has another `test` script than the base, it must pass the base's too.
    pub(crate) async fn commands_for(&self, definition: &Definition, commit: &str) -> Result<Vec<String>, Error> {
        let (mut commands, commit) = (definition.commands.clone(), commit.to_owned());
        if let Some(script) = &definition.script
            && self.git(move |git| test_script(git, &commit)).await?.as_ref() != Some(script)
        {
            commands.push(format!("PATH=\"$PWD/node_modules/.bin:$PATH\"; {script}"));
        }
        Ok(commands)
    }
}

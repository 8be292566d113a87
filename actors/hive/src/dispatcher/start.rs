//! Starting a run, a queen or a tool.
//!
//! The session's row is the record that the work was begun, so no crash starts it twice.

use std::path::Path;
use std::sync::Arc;

use apiary_board::{Actor, Board, Command, Provenance, Work};
use apiary_playbook::{Capability, RoleKind};
use apiary_protocol::actions::{HiveState, Run, Spawn, Terms};
use apiary_protocol::wire::Origin;
use apiary_protocol::{Error, Millis, keys};
use apiary_router::Decision;
use apiary_session::{Duty, Entry};
use apiary_store::Op;
use jiff::tz::TimeZone;

use super::Trouble;
use super::choose::{Chooser, Job};
use crate::bee::Bee;
use crate::{Hive, Start, Starts, Task, Vars, lock, prompts};

/// How long work that could not be started is left: at first, and at most.
const PATIENCE: (Millis, Millis) = (2000, 600_000);

/// Why a job was not started.
pub(crate) struct Hindrance {
    pub error: Error,
    asks: bool,
    until: Option<Millis>,
}

impl From<Error> for Hindrance {
    fn from(error: Error) -> Self {
        Self { error, asks: false, until: None }
    }
}

pub(crate) struct Choice {
    pub model: Provenance,
    profile: Option<String>,
    /// `None` if a person chose.
    decision: Option<Decision>,
}

impl Choice {
    /// A person's own word: a runtime, with or without `/<model>`.
    pub(crate) fn named(word: &str) -> Self {
        let (runtime, model) =
            word.split_once('/').map_or((word, None), |(runtime, model)| (runtime, Some(model.into())));
        let model = Provenance { runtime: runtime.into(), model, effort: None, publisher: None };
        Self { model, profile: None, decision: None }
    }

    pub(crate) fn is_degraded(&self) -> bool {
        self.decision.as_ref().is_some_and(|decision| decision.degraded)
    }
}

impl Hive {
    /// Gives the time at which work that waits may be tried.
    pub(super) async fn start_what_is_ready(self: &Arc<Self>) -> Result<Option<Millis>, Error> {
        if !self.lost().is_empty() {
            return Ok(None);
        }
        let hive = self.clone();
        let chosen = self.read(move |board| {
            let bees = lock(&hive.bees);
            let at_work: Vec<_> = bees.iter().map(|bee| &*bee.task).collect();
            let spawns = hive.dream().map_or(board.playbook().policy.enable.auto_spawn, |dream| dream.spawns());
            Ok(Chooser { board, at_work: &at_work, troubles: &mut lock(&hive.troubles), spawns, now: hive.now() }
                .choose())
        });
        let chosen = chosen.await?;
        for job in chosen.jobs {
            let is_spent = self.dream().is_some_and(|dream| !dream.spawns()) && !matches!(job, Job::Tool(_));
            if self.state() != HiveState::Running || is_spent {
                break;
            }
            let (key, entry) = match &job {
                Job::Run(work) | Job::Tool(work) => ((work.role.clone(), work.item.clone()), Some(work.entry)),
                Job::Queen { .. } => ((self.version().playbook.root.clone(), String::new()), None),
            };
            match self.start(job, false, None).await {
                Ok(_) => _ = lock(&self.troubles).remove(&key),
                Err(hindrance) => self.note_trouble(key, entry, hindrance),
            }
            self.poke();
        }
        Ok(chosen.next)
    }

    fn note_trouble(&self, key: (String, String), entry: Option<u64>, Hindrance { error, asks, until }: Hindrance) {
        let (now, mut troubles) = (self.now(), lock(&self.troubles));
        let since = troubles.get(&key).map_or(now, |earlier| earlier.since);
        let retry_at =
            (now + now.saturating_sub(since).clamp(PATIENCE.0, PATIENCE.1)).min(until.unwrap_or(Millis::MAX));
        let text = format!("The role {} cannot start: {error}", key.0);
        troubles.insert(key, Trouble { text, entry, asks, since, retry_at: retry_at.max(now + 1) });
    }

    /// Starts the owner of an item's state because a person says so. If it is at work already, gives that session.
    pub async fn dispatch(self: &Arc<Self>, item: String, op: Option<Op>) -> Result<Arc<Entry>, Error> {
        let mut desk = self.desk.lock().await;
        self.collect(&mut desk).await?;
        if self.state() != HiveState::Running {
            return Err(Error::refused(format!("the hive {} is {}", self.name, self.state()))
                .hint(format!("run `keeper resume {}` first", self.name)));
        }
        let (work, version) = (self.read(move |board| board.work_on(&item)).await?, self.version());
        let (name, role) = version.playbook.role(&work.role).map_err(Error::failed)?;
        let is_queens = role.capability == Some(Capability::Orchestrator);
        let is_on_it = |bee: &&Bee| {
            if is_queens { bee.is_queen() } else { bee.task.place() == Some((&work.item, work.entry, name)) }
        };
        if let Some(bee) = lock(&self.bees).iter().find(is_on_it) {
            return Ok(bee.session.clone());
        }
        let key = (work.role.clone(), work.item.clone());
        let job = match role.kind {
            RoleKind::Agent { .. } if is_queens => Job::Queen { items: vec![work], goal: None },
            RoleKind::Agent { .. } => Job::Run(work),
            RoleKind::Tool { .. } => Job::Tool(work),
            RoleKind::Human { .. } | RoleKind::Process { .. } => {
                return Err(Error::usage(format!(
                    "{} is with {name}, which is neither an agent nor a tool",
                    work.item
                ))
                .hint(format!("see `keeper board show {}`", work.item)));
            }
        };
        let session = self.start(job, true, op).await.map_err(|hindrance| hindrance.error)?;
        lock(&self.troubles).remove(&key);
        self.poke();
        session.ok_or_else(|| Error::busy(&self.name))
    }

    /// `None` if the item has moved on since it was chosen.
    async fn start(self: &Arc<Self>, job: Job, by_hand: bool, op: Option<Op>) -> Result<Option<Arc<Entry>>, Hindrance> {
        let hive = self.clone();
        let planned = self.read(move |board| {
            if let Job::Run(work) | Job::Tool(work) = &job
                && !board.wants(&work.item, work.entry, &work.role)
            {
                return Ok(None);
            }
            Ok(Some(match job {
                Job::Run(work) => hive.plan_run(board, work),
                Job::Queen { items, goal } => hive.plan_queen(board, items, goal).map(|start| (start, None)),
                Job::Tool(work) => hive.plan_tool(board, work, by_hand).map(|start| (start, None)),
            }))
        });
        let Some((start, first)) = planned.await?.transpose()? else { return Ok(None) };
        if let Some(command) = first {
            self.tell(command).await?;
        }
        Ok(Some(self.enlist(Start { op, ..start }).await?))
    }

    /// The caller holds the desk.
    pub(crate) async fn enlist(&self, start: Start) -> Result<Arc<Entry>, Error> {
        self.dream().inspect(|dream| dream.count(&start));
        let session = self.yard.host.start(start).await?;
        let mut bees = lock(&self.bees);
        // A repeated operation gives the session that it started the first time.
        bees.retain(|bee| bee.session.spec.id != session.spec.id);
        bees.extend(Bee::of(session.clone()));
        self.poke();
        Ok(session)
    }

    /// What the router would give a role now.
    pub async fn route(self: &Arc<Self>, role: String, item: Option<String>) -> Result<Decision, Error> {
        let hive = self.clone();
        self.read(move |board| {
            let (role, _) = board.playbook().role(&role).map_err(Error::usage)?;
            let item = item.map(|id| board.item(&id)).transpose()?;
            hive.yard.host.route(&hive, board, role, item.as_ref().map(|item| &*item.id))
        })
        .await
    }

    pub(crate) fn choose_model(
        &self,
        board: &Board,
        role: &str,
        item: Option<&str>,
    ) -> Result<Result<Choice, Hindrance>, Error> {
        if let Some(queen) = lock(&self.record).queen.as_deref().filter(|_| role == board.playbook().root) {
            return Ok(Ok(Choice::named(queen)));
        }
        let decision = self.yard.host.route(self, board, role, item)?;
        Ok(match (decision.selected.clone(), decision.unmet.clone()) {
            (Some(chosen), _) => Ok(Choice {
                model: Provenance {
                    runtime: chosen.runtime,
                    model: chosen.model,
                    effort: chosen.effort,
                    publisher: chosen.publisher,
                },
                profile: chosen.profile,
                decision: Some(decision),
            }),
            (None, Some(unmet)) => {
                Err(Hindrance { error: Error::failed(unmet.why), asks: unmet.ask, until: unmet.retry_at })
            }
            (None, None) => Err(Error::failed("the router chose nothing").into()),
        })
    }

    /// With the command that must be on the board before it starts, if there is one.
    fn plan_run(&self, board: &Board, work: Work) -> Result<(Start, Option<Command>), Hindrance> {
        let choice = self.choose_model(board, &work.role, Some(&work.item))??;
        let Work { item, entry, role, helper, .. } = work;
        let degrade = choice.is_degraded().then(|| Command::Degrade { item: item.clone(), entry, role: role.clone() });
        let task = Task::Run { item: item.clone(), entry, role: role.clone(), model: choice.model.clone() };
        let cell = board.show(&task.actor(""), &item)?;
        let goal = prompts::run(&role, helper, &cell, &board.decisions());
        Ok((self.plan_agent(board, &task, choice, &[&role], goal)?, degrade))
    }

    fn plan_queen(&self, board: &Board, items: Vec<Work>, goal: Option<u64>) -> Result<Start, Hindrance> {
        let playbook = board.playbook();
        let choice = self.choose_model(board, &playbook.root, None)??;
        let queen = Actor::Orchestrator { name: String::new(), model: None };
        let cells = items.iter().map(|work| board.show(&queen, &work.item)).collect::<Result<Vec<_>, _>>()?;
        let (text, shown) = prompts::queen(board, goal.is_some(), &cells);
        let items = items.into_iter().take(shown).map(|work| (work.item, work.entry)).collect();
        let task = Task::Queen { items, goal, shown_at: self.now(), model: choice.model.clone() };
        let mut roles: Vec<&str> = playbook.playbooks.values().chain([&playbook.root]).map(String::as_str).collect();
        roles.sort_by_key(|role| (*role != playbook.root, *role));
        roles.dedup();
        Ok(self.plan_agent(board, &task, choice, &roles, text)?)
    }

    pub(crate) fn plan_agent(
        &self,
        board: &Board,
        task: &Task,
        Choice { model, profile, decision }: Choice,
        roles: &[&str],
        goal: String,
    ) -> Result<Start, Error> {
        let version = self.version();
        let roles = roles.iter().filter_map(|name| version.playbook.roles.get_key_value(*name));
        let (mut texts, mut skills, mut writes) = (Vec::new(), Vec::new(), false);
        for (name, role) in roles {
            let RoleKind::Agent { skill } = &role.kind else { continue };
            writes |= matches!(role.capability, Some(Capability::Producer | Capability::Tester));
            texts.push(prompts::role(name, role, version.skill(skill)?)?);
            for name in role.skills.iter().chain([skill]) {
                skills.push(version.skill(name)?.skill.clone());
            }
        }
        let terms = Terms {
            name: Some(self.name_for(board, task)),
            goal: Some(goal),
            bee_type: Some(if writes && self.dream().is_none() { "worker" } else { "scout" }.into()),
            profile,
            ..Terms::default()
        };
        let runtime = model.model.map_or(model.runtime.clone(), |name| format!("{}/{name}", model.runtime));
        Ok(Start {
            what: Starts::Agent(Spawn { runtime, effort: model.effort, terms }),
            origin: self.origin(),
            duty: self.duty(task)?,
            instructions: prompts::instructions(&self.name, task, &texts, self.dream().is_some()),
            skills,
            decision,
            op: None,
        })
    }

    fn plan_tool(&self, board: &Board, work: Work, by_hand: bool) -> Result<Start, Hindrance> {
        let (version, Work { item, entry, role, .. }) = (self.version(), work.clone());
        if work.entry_seq <= lock(&self.record).imported && !by_hand {
            let error = Error::failed(format!("{item} was imported in this state, so its tool may have run already"));
            return Err(error
                .hint(format!("run it here with `keeper board dispatch {item}`, or move the item"))
                .into());
        }
        let (tool, skill, command) = version.tool_of(&role)?;
        let mut argv = command.argv.clone();
        argv.extend(["--element".into(), item.clone()]);
        if self.dream().is_some() {
            if !command.dream {
                return Err(Error::failed(format!("{} does not say that it can dream", tool.command)).into());
            }
            argv.push("--dream".into());
        }
        let (input, now) = (board.tool_input(&item).to_string(), apiary_protocol::now());
        let task = Task::Tool { item, entry, role };
        // A dream's tool has no secrets, and can write nothing.
        let (secrets, keys) = match self.dream() {
            Some(_) => (&[][..], &[keys::READ][..]),
            None => (&command.secrets[..], &[keys::READ, keys::WRITE][..]),
        };
        let Origin { cwd, env } = self.origin();
        let terms = Terms {
            name: Some(self.name_for(board, &task)),
            keys: Some(keys.iter().map(|&key| key.into()).collect()),
            timeout_ms: Some(tool.timeout.after(now, &TimeZone::system()).saturating_sub(now)),
            env: secrets.to_vec(),
            ..Terms::default()
        };
        Ok(Start {
            what: Starts::Tool(Run { runtime: None, argv, size: None, terms }),
            origin: Origin { cwd, env: tool_variables(env, secrets, &self.path) },
            duty: Duty { input: Some(input), readable: vec![skill.skill.dir.clone()], ..self.duty(&task)? },
            instructions: String::new(),
            skills: Vec::new(),
            decision: None,
            op: None,
        })
    }

    fn duty(&self, task: &Task) -> Result<Duty, Error> {
        let task = serde_json::to_value(task).map_err(Error::failed)?;
        Ok(Duty { hive: self.id, task, input: None, readable: Vec::new() })
    }

    /// The board knows a run by its name. The end of one lengthens the log, so no name comes twice.
    fn name_for(&self, board: &Board, task: &Task) -> String {
        let first = format!("{}-{}-{}", self.name, &task.role()[..task.role().len().min(40)], board.seq());
        let mut names = std::iter::once(first.clone()).chain((2..).map(|number| format!("{first}.{number}")));
        names.find(|name| self.yard.site.directory.named(name).is_none()).unwrap_or_default()
    }
}

/// No folder that an agent of the hive can write is on a tool's PATH, and it gets only the secrets that it declares.
fn tool_variables(mut env: Vars, secrets: &[String], hive: &Path) -> Vars {
    env.retain(|name, _| apiary_session::is_plain(name) || apiary_session::is_proxy(name) || secrets.contains(name));
    let is_safe = |folder: &&str| {
        Path::new(folder).is_absolute() && Path::new(folder).canonicalize().is_ok_and(|real| !real.starts_with(hive))
    };
    let path = env.get("PATH").map_or("", String::as_str).split(':').filter(is_safe);
    let path: Vec<_> = path.chain(["/usr/bin", "/bin"]).collect();
    env.insert("PATH".into(), path.join(":"));
    env.remove("VIRTUAL_ENV");
    env
}

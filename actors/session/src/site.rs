//! What all the sessions of a node share, and how one gets its actor.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use apiary_config::{Home, Settings};
use apiary_custody::Custody;
use apiary_protocol::actions::Plan;
use apiary_protocol::{Error, Id, Lane, Millis};
use apiary_runtime::{Child, Intensity};
use apiary_sandbox::{Access, Policy};
use apiary_store::{Letter, Op, Store};
use dashmap::DashMap;
use jiff::tz::TimeZone;

use crate::actor::Session;
use crate::directory::lock;
use crate::launch::{self, Launch, Places};
use crate::record::Phase;
use crate::seats::Seats;
use crate::{Body, Day, Directory, Entry, Environment, Record, Spec};

/// An actor that crashes more often than this is left down. Its program is not touched.
const INTENSITY: Intensity = Intensity { restarts: 10, within: Duration::from_secs(60) };

pub struct Site {
    pub home: Home,
    pub custody: Custody,
    pub settings: Settings,
    pub store: Store,
    pub directory: Arc<Directory>,
    pub claims: crate::Claims,
    /// The command that becomes a holder.
    pub(crate) holder: fn() -> Command,
    /// The holders that are this node's children. They outlive their actors, so it is not for those to reap them.
    pub(crate) launched: Mutex<Vec<std::process::Child>>,
    pub(crate) seats: Mutex<Seats>,
    /// When the limit of each account ends, or last ended.
    pub(crate) limits: DashMap<String, Millis>,
    /// It has been tried with success. A failure is not remembered, since the person may mend its cause.
    pub(crate) sandbox_works: AtomicBool,
    day: Mutex<Day>,
}

/// What an actor's first incarnation starts from. Later ones read the store.
pub enum Seed {
    /// The actor stores the session, so one that the supervisor refuses leaves no row.
    New {
        record: Record,
        op: Option<Op>,
        by: String,
    },
    Stored(Record),
}

impl Site {
    pub async fn open(
        home: &Home,
        settings: Settings,
        store: Store,
        directory: Arc<Directory>,
        holder: fn() -> Command,
    ) -> Result<Self, Error> {
        let mut day = Day::at(apiary_protocol::now(), TimeZone::system(), settings.daily_ceiling);
        let date = day.date.clone();
        let ((tokens, ceiling), limits) = store.read(move |tx| Ok((tx.day(&date)?, tx.limits()?))).await?;
        (day.tokens, day.ceiling) = (tokens, ceiling.unwrap_or(day.ceiling));
        let site = Self {
            home: home.clone(),
            custody: Custody::at(home.state()),
            sandbox_works: AtomicBool::new(false),
            seats: Mutex::new(Seats::new(settings.max_agents as usize)),
            settings,
            store,
            directory,
            holder,
            launched: Mutex::default(),
            claims: crate::Claims::default(),
            limits: limits.into_iter().collect(),
            day: Mutex::new(day),
        };
        if let Err(error) = site.custody.open_door().and_then(|()| site.admit_account()) {
            tracing::error!("sandboxed sessions will not reach the node: {error}");
        }
        Ok(site)
    }

    /// Adds a stored session. All must be added before any gets its actor, which looks at its children and the seats.
    pub fn restore(&self, entry: &Arc<Entry>, record: &Record) {
        self.directory.insert(entry);
        // One that only waited claims again if it still may start, as it may not after a reboot.
        if record.phase != Phase::Down {
            self.claims.follow(entry, record);
        }
        if entry.spec.takes_a_seat() && record.phase != Phase::Down {
            lock(&self.seats).take(entry.spec.id, entry.ancestors());
        }
    }

    /// Looks at today's tokens.
    pub fn day<T>(&self, look: impl FnOnce(&mut Day) -> T) -> T {
        let (now, mut day) = (apiary_protocol::now(), lock(&self.day));
        if !day.covers(now) {
            *day = Day::at(now, TimeZone::system(), self.settings.daily_ceiling);
        }
        look(&mut day)
    }

    /// Changes today's tokens or their ceiling. If that pauses agents or frees them, they hear of it.
    pub fn change_day(&self, change: impl FnOnce(&mut Day)) {
        let crossed = self.day(|day| {
            let was_spent = day.is_spent();
            change(day);
            was_spent != day.is_spent()
        });
        if crossed {
            self.directory.subtree(None).iter().filter(|entry| entry.spec.is_headless()).for_each(|entry| entry.poke());
        }
    }

    /// When the usage limit ends, or last ended, of the account that a runtime would use with these variables.
    pub fn limited_until(
        &self,
        runtime: &apiary_config::Runtime,
        variables: &std::collections::BTreeMap<String, String>,
    ) -> Option<Millis> {
        self.limits.get(&crate::spec::account(runtime, variables)?).map(|reset| *reset)
    }

    /// The agents on an account that have not ended.
    pub(crate) fn on_account(&self, account: &str) -> Vec<Arc<Entry>> {
        let mut entries = self.directory.subtree(None);
        entries.retain(|entry| entry.account.as_deref() == Some(account) && !entry.view().stored().state.is_final());
        entries
    }

    /// Changes the seats, and tells those whom that concerns.
    pub(crate) fn seat(&self, change: impl FnOnce(&mut Seats) -> Vec<Id>) {
        let concerned = change(&mut lock(&self.seats));
        concerned.into_iter().filter_map(|id| self.directory.get(id)).for_each(|entry| entry.poke());
    }

    /// The actor of a session, for the supervisor to start under the session's parent.
    pub fn child(self: &Arc<Self>, entry: &Arc<Entry>, seed: Seed) -> Child {
        let kind = if entry.spec.is_agent() { "agent" } else { "program" };
        let (site, own, seed) = (self.clone(), entry.clone(), Mutex::new(Some(Box::new(seed))));
        let actor = move || Session::new(site.clone(), own.clone(), lock(&seed).take());
        let (site, own) = (self.clone(), entry.clone());
        Child::worker_at(&entry.spec.name, &entry.address, actor)
            .kind(kind)
            .contained(INTENSITY, move |reason| site.report_failure(&own, reason))
    }

    fn report_failure(&self, entry: &Arc<Entry>, reason: &str) {
        entry.give_up(reason);
        let text =
            format!("Its actor failed: {reason}\nThe operator can revive it with `keeper restart {}`.", entry.path);
        let (store, entry) = (self.store.clone(), entry.clone());
        tokio::spawn(async move {
            let sent = store.write(move |tx| {
                let to = entry.parent.as_ref().map(|parent| parent.spec.subject());
                tx.post(&Letter { from: Some(entry.spec.subject()), to, lane: Lane::NextTurn, text: &text })
            });
            sent.await.inspect_err(|error| tracing::error!("cannot report a failed actor: {}", error.message))
        });
    }

    /// Call it on SIGCHLD.
    pub fn reap(&self) {
        lock(&self.launched).retain_mut(|holder| matches!(holder.try_wait(), Ok(None)));
    }

    /// What the session would start, with no secret in it.
    pub fn plan(&self, entry: &Entry, environment: &Environment) -> Result<Plan, Error> {
        let (launch, policy) = self.draft(entry, environment)?;
        Ok(launch.with_secrets_hidden(&entry.spec, policy.as_ref()))
    }

    /// Fails as [`plan`](Self::plan) does.
    pub fn check_plan(&self, entry: &Entry, environment: &Environment) -> Result<(), Error> {
        self.draft(entry, environment).map(drop)
    }

    fn draft(&self, entry: &Entry, environment: &Environment) -> Result<(Launch, Option<Policy>), Error> {
        let launch = launch::plan(&entry.spec, &Record::default(), Some(environment), &self.places(entry), false)?;
        let policy = self.policy(entry, &launch).map_err(|why| match why.split_once("\nhint: ") {
            Some((why, hint)) => Error::refused(why).hint(hint),
            None => Error::refused(why),
        })?;
        Ok((launch, policy))
    }

    /// Turns a command into one that reaches what the session's sandbox does, and may also read `own` and change
    /// `written`. The session must not reach `own`, which gets the sandbox's order.
    pub fn beside(&self, entry: &Entry, command: &Command, own: &Path, written: &[&Path]) -> io::Result<Command> {
        // A plain program's plan opens no login.
        let plain = Spec { body: Body::Program { argv: Vec::new(), size: None }, ..entry.spec.clone() };
        let launch = launch::plan(&plain, &Record::default(), None, &self.places(entry), false);
        let policy = launch.map_err(|error| error.message).and_then(|launch| self.policy(entry, &launch));
        let mut policy = policy.and_then(|it| it.ok_or("it has no sandbox".into())).map_err(io::Error::other)?;
        policy.checkout = None;
        for (path, access) in written.iter().map(|path| (*path, Access::Write)).chain([(own, Access::Read)]) {
            policy.rules.0.insert(apiary_sandbox::real(path, &[]), access);
        }
        let text = |word: &std::ffi::OsStr| word.to_string_lossy().into_owned();
        // It is looked for again on its `PATH`, since the sandbox may hide the one that was found outside.
        let program = Path::new(command.get_program()).file_name();
        let mut argv = Vec::from_iter(program.into_iter().chain(command.get_args()).map(text));
        let mut env = Vec::from_iter(command.get_envs().filter_map(|(name, value)| Some((text(name), text(value?)))));
        apiary_sandbox::Order { policy, ..Default::default() }.wrap(&own.join("sandbox.json"), &mut argv, &mut env)?;
        let mut confined = apiary_os::own_executable();
        apiary_os::clean_start(confined.args(&argv[1..]).env_clear().envs(env));
        Ok(confined)
    }

    pub(crate) fn places(&self, entry: &Entry) -> Places {
        let folder = self.custody.session_dir(&entry.spec.id.to_string());
        Places {
            home: self.home.root().into(),
            bin: self.home.bin(),
            private: folder.join("harness"),
            temporary: folder.join("tmp"),
            parent: entry.parent.as_ref().map(|parent| parent.spec.name.clone()),
        }
    }
}

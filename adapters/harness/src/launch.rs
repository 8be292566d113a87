//! What the host wants of a harness, and the plan that gets it.
//!
//! A harness gets a home inside the session's folder, so none of the machine's instructions, skills, hooks or servers
//! reach it. A runtime with neither endpoint nor credential shares the person's login there; any other has no login to
//! fall back to. Only a person's own session runs in the harness's usual home.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use apiary_config::Runtime;
use apiary_config::profile::Profile;
use uuid::Uuid;

use crate::login::Door;
use crate::{Driver, Registered, profile};

/// One start of an agent.
#[derive(Clone, Copy)]
pub struct Intent<'a> {
    pub runtime: &'a Runtime,
    /// Defaults to the runtime's first model, then to the harness's own choice.
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub cwd: &'a Path,
    pub read: bool,
    pub write: bool,
    pub unconfined: bool,
    /// Apiary's sandbox will be around the whole harness.
    pub sandboxed: bool,
    pub profile: &'a Profile,
    /// For a person's own session, in a terminal: their arguments for the harness.
    pub terminal: Option<&'a [String]>,
    /// An earlier run got ready, so the arguments that open a conversation, such as a prompt, are spent.
    pub opened: bool,
    /// Added to the system prompt.
    pub instructions: &'a str,
    /// `<keeper> mcp` is the MCP server `apiary`.
    pub keeper: &'a Path,
    /// The Apiary home, which the agent may not write.
    pub home: &'a Path,
    /// This session's private folder, kept across restarts.
    pub dir: &'a Path,
    /// The conversation to resume.
    pub conversation: Option<&'a str>,
    /// An unused id, for a new conversation.
    pub fresh: Uuid,
    /// From the operating system, for a password. It differs between two plans of one run, so only `env` may show it.
    pub random: u128,
    /// What the program gets: already allow-listed, with `PATH`, `HOME`, `APIARY_HOME` and `APIARY_SESSION`.
    pub env: &'a BTreeMap<String, String>,
    /// The value of the variable that the runtime names as its credential.
    pub credential: Option<&'a str>,
}

/// How to start the program in the intent's `cwd`, and the driver for that one run.
#[derive(Clone)]
pub struct Launch {
    pub argv: Vec<String>,
    /// The whole environment. It is the only part of a plan that holds secrets.
    pub env: BTreeMap<String, String>,
    /// The names in `env` whose values must not be shown.
    pub secret: BTreeSet<String>,
    /// To write before the start; the caller makes their parents.
    pub files: Vec<(PathBuf, String)>,
    /// Folders to copy before the start, from and to. Each replaces what is there.
    pub copies: Vec<(PathBuf, PathBuf)>,
    /// Whole only after [`Launch::open_login`].
    pub reach: Reach,
    pub driver: Driver,
    pub(crate) doors: Vec<Door>,
}

/// What the sandbox must do about the harness's own places, outside the session's folder. The longest path decides,
/// and one that does not exist is passed over.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reach {
    pub write: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
}

/// Why an intent cannot be planned.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlanError {
    #[error("runtime {runtime} needs the variable {variable}, which is not set\nhint: export it, then try again")]
    MissingCredential { runtime: String, variable: String },
    #[error("the path {0:?} is not UTF-8, and a harness cannot be told of it\nhint: rename it")]
    NotUnicode(PathBuf),
    #[error("this keeper cannot drive the system {0}\nhint: use the keeper that started the session")]
    UnknownSystem(String),
    #[error(
        "in a terminal, runtime {0} has your own permissions, and cannot be held to keys without read and write\n\
         hint: give it both, or start it headless with `keeper spawn {0}`"
    )]
    OpenTerminal(String),
    #[error("runtime {runtime} cannot run this agent: {why}\nhint: {hint}")]
    Unsupported { runtime: String, why: String, hint: String },
}

/// Plans one start. Every path in the intent must be absolute.
pub fn plan(intent: &Intent) -> Result<Launch, PlanError> {
    draw_up(intent, false)
}

/// Plans a start with all of the harness's own tools off, so that its model is offered only those of `keeper mcp`.
pub fn plan_bridged(intent: &Intent) -> Result<Launch, PlanError> {
    if !can_bridge(intent.runtime) || intent.terminal.is_some() {
        return Err(intent.unsupported(
            "its own tools cannot all be switched off, as wild work needs",
            "lend another runtime, such as claude, gemini, opencode, pi or qwen",
        ));
    }
    draw_up(&Intent { read: false, write: false, unconfined: false, profile: &Profile::default(), ..*intent }, true)
}

fn draw_up(intent: &Intent, bridged: bool) -> Result<Launch, PlanError> {
    let runtime = intent.runtime;
    let mut draft = Draft { argv: runtime.command.clone(), env: intent.env.clone(), bridged, ..Draft::default() };
    if let Some(variable) = &runtime.credential {
        if intent.credential.is_none_or(str::is_empty) {
            return Err(PlanError::MissingCredential { runtime: runtime.name.clone(), variable: variable.clone() });
        }
        draft.env.remove(variable);
    }
    let folder = intent.keeper_folder()?;
    let path = draft.env.entry("PATH".to_owned()).or_insert_with(|| "/usr/bin:/bin".to_owned());
    if !path.split(':').any(|entry| entry == folder) {
        *path = format!("{folder}:{path}");
    }
    draft.secret.extend(intent.profile.variables().filter(|name| intent.env.contains_key(*name)).cloned());
    let instructions = profile::instructions(intent, Registered::lists_skills(&runtime.system), &mut draft)?;
    let driver = Driver::plan(&Intent { instructions: &instructions, ..*intent }, &mut draft)?;
    if !draft.prelude.is_empty() {
        let script = draft.file(intent.dir.join("prelude.sh"), format!("{}exec \"$@\"\n", draft.prelude))?;
        draft.argv.splice(..0, [profile::SHELL.to_owned(), script]);
    }
    let Draft { argv, env, secret, files, copies, reach, doors, prelude: _, bridged: _ } = draft;
    Ok(Launch { argv, env, secret, files, copies, reach, driver, doors })
}

/// The variables that say where a person's own logins and settings are, for the host to pass on. None is a secret.
pub fn login_variables() -> Vec<&'static str> {
    Registered::login_variables()
}

/// Whether, headless and outside Apiary's sandbox, a sandbox of the harness's own holds its shell to the keys.
pub fn confines_itself(runtime: &Runtime) -> bool {
    Registered::confines_itself(&runtime.system)
}

/// Whether [`plan_bridged`] takes the runtime.
pub fn can_bridge(runtime: &Runtime) -> bool {
    Registered::can_bridge(&runtime.system)
}

/// Whether text can join a running turn. Where it cannot, the host never sends a [`Steer`](crate::Command::Steer).
pub fn can_steer(runtime: &Runtime, terminal: bool) -> bool {
    Registered::can_steer(&runtime.system, terminal)
}

/// Whether the runtime, given these arguments, can be a person's own session. If not, it is a plain program.
pub fn has_terminal(runtime: &Runtime, args: &[String]) -> bool {
    Registered::has_terminal(&runtime.system, args)
}

/// The name under which every harness knows `keeper mcp`.
pub(crate) const MCP_SERVER: &str = "apiary";
/// A call may wait for a child or a person, so this is longer than anyone waits: three weeks, which in milliseconds
/// still fits a JavaScript timer.
pub(crate) const MCP_CALL_SECONDS: u64 = 21 * 24 * 60 * 60;
/// Generous, because a hundred sessions may start at once.
pub(crate) const MCP_START_SECONDS: u64 = 90;

/// What the keys of an intent come to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Nothing,
    Read,
    /// It may only read, and the sandbox holds its commands to that.
    Shell,
    Write,
    Unconfined,
}

impl Intent<'_> {
    pub(crate) fn access(&self) -> Access {
        match (self.unconfined, self.read, self.write) {
            (true, _, _) => Access::Unconfined,
            // Every tool that writes can also read.
            (false, false, _) => Access::Nothing,
            (false, true, false) if self.sandboxed => Access::Shell,
            (false, true, false) => Access::Read,
            (false, true, true) => Access::Write,
        }
    }

    /// Whether nothing needs a permission. In the sandbox none could get a tool any further.
    pub(crate) fn is_never_asked(&self) -> bool {
        self.unconfined || (self.sandboxed && self.read)
    }

    /// Whether the harness has the person's login, but a home in the session's folder.
    pub(crate) fn shares_login(&self) -> bool {
        self.uses_own_login() && (self.terminal.is_none() || self.sandboxed)
    }

    /// `apiary` and the profile's.
    pub(crate) fn server_names(&self) -> impl Iterator<Item = &str> {
        [MCP_SERVER].into_iter().chain(self.profile.servers.iter().map(|server| &*server.name))
    }

    pub(crate) fn uses_own_login(&self) -> bool {
        self.runtime.endpoint.is_none() && self.runtime.credential.is_none()
    }

    pub(crate) fn chosen_model(&self) -> Option<&str> {
        self.model.or(self.runtime.models.first().map(String::as_str))
    }

    pub(crate) fn unsupported(&self, why: &str, hint: &str) -> PlanError {
        PlanError::Unsupported { runtime: self.runtime.name.clone(), why: why.into(), hint: hint.into() }
    }

    pub(crate) fn keeper_folder(&self) -> Result<&str, PlanError> {
        unicode(self.keeper.parent().unwrap_or(self.keeper))
    }

    /// The variables by which `keeper` finds its node and its session.
    pub(crate) fn session_env(&self) -> BTreeMap<&str, &str> {
        let names = ["APIARY_HOME", "APIARY_SESSION"];
        names.into_iter().filter_map(|name| Some((name, self.env.get(name)?.as_str()))).collect()
    }
}

/// A launch while its harness fills it in.
#[derive(Default)]
pub(crate) struct Draft {
    pub(crate) argv: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    secret: BTreeSet<String>,
    files: Vec<(PathBuf, String)>,
    pub(crate) copies: Vec<(PathBuf, PathBuf)>,
    pub(crate) reach: Reach,
    pub(crate) doors: Vec<Door>,
    /// Shell commands that run first. They run inside the sandbox, so no link that an agent left can lead them out of it.
    pub(crate) prelude: String,
    /// Also the tools that need no key are to be off.
    pub(crate) bridged: bool,
}

impl Draft {
    /// Whether the agent gets a tool of the harness's own, given the least access that offers it.
    pub(crate) fn offers(&self, intent: &Intent, least: Access) -> bool {
        !self.bridged && intent.access() >= least
    }

    pub(crate) fn args<const N: usize>(&mut self, args: [&str; N]) {
        self.argv.extend(args.map(str::to_owned));
    }

    /// Joins the value to its flag, so that a value which starts with a dash is never taken for a flag.
    pub(crate) fn option(&mut self, flag: &str, value: &str) {
        self.argv.push(format!("{flag}={value}"));
    }

    pub(crate) fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    pub(crate) fn set_secret(&mut self, name: &str, value: &str) {
        self.set(name, value);
        self.secret.insert(name.to_owned());
    }

    /// Removes every variable whose name starts with one of these.
    pub(crate) fn unset(&mut self, prefixes: &[&str]) {
        self.env.retain(|name, _| !prefixes.iter().any(|prefix| name.starts_with(prefix)));
    }

    /// Plans a file, and gives its path as text.
    pub(crate) fn file(&mut self, path: PathBuf, content: String) -> Result<String, PlanError> {
        let name = unicode(&path)?.to_owned();
        self.files.push((path, content));
        Ok(name)
    }

    /// Plans a module of JavaScript, and gives its URL, which needs no quotes.
    pub(crate) fn script(&mut self, path: PathBuf, code: &str) -> Result<String, PlanError> {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"/.-_".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        Ok(format!("file://{}", self.file(path, code.to_owned())?.bytes().map(escape).collect::<String>()))
    }
}

pub(crate) fn unicode(path: &Path) -> Result<&str, PlanError> {
    path.to_str().ok_or_else(|| PlanError::NotUnicode(path.to_owned()))
}

/// A client of OpenAI's APIs adds only the last part of the path, so a bare host gets the usual `/v1`.
pub(crate) fn base_url(endpoint: &str) -> String {
    let url = endpoint.trim_end_matches('/');
    let has_path = url.split_once("://").is_some_and(|(_, rest)| rest.contains('/'));
    if has_path { url.to_owned() } else { format!("{url}/v1") }
}

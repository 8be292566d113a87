//! The git commands that Apiary runs, through the person's own `git`.
//!
//! A repository may be one that an agent has written to, so hooks, the file monitor, replacement objects, lazy fetches
//! and prompts are off, and nothing here reads a working tree or runs a filter. Every call blocks.

mod remote;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub use remote::{Revision, is_commit};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run git: {0}\nhint: install git, and put it on PATH")]
    Start(#[from] io::Error),
    #[error("git {verb} failed: {said}")]
    Failed { verb: String, said: String },
}

/// A folder in a repository. Paths are relative to it.
#[derive(Debug, Clone)]
pub struct Repo {
    dir: PathBuf,
}

/// A file of a commit.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    pub path: String,
    pub kind: Kind,
    pub size: u64,
    id: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Executable,
    /// Its content is the path that it leads to.
    Link,
    Submodule,
}

/// They would turn a command to another repository, as they do when `keeper` is run by a hook.
const ELSEWHERE: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

impl Repo {
    /// `None` if `dir` is in no repository, or there is no git.
    pub fn find(dir: &Path) -> Option<Repo> {
        let repo = Repo { dir: dir.into() };
        repo.git(&["rev-parse", "--git-dir"], &[]).is_ok().then_some(repo)
    }

    /// The commit that is checked out. `None` before the first one.
    pub fn head(&self) -> Result<Option<String>, Error> {
        self.commit("HEAD")
    }

    /// The commit that a branch, tag or id means.
    pub fn commit(&self, name: &str) -> Result<Option<String>, Error> {
        let answer =
            self.git(&["cat-file", "--batch-check=%(objectname)"], format!("{name}^{{commit}}\n").as_bytes())?;
        Ok(Some(String::from_utf8_lossy(&answer).trim().to_owned()).filter(|id| is_commit(id)))
    }

    /// The content of a file. `None` if the commit has no regular file there.
    pub fn read(&self, commit: &str, path: &str) -> Result<Option<Vec<u8>>, Error> {
        let mut found = self.tree(&[], commit, path)?;
        found.retain(|entry| matches!(entry.kind, Kind::File | Kind::Executable) && !path.ends_with('/'));
        Ok(self.contents(&found)?.pop())
    }

    /// The files directly in a folder, as paths that [`read`](Self::read) takes. `""` and `"."` are this folder.
    pub fn list(&self, commit: &str, folder: &str) -> Result<Vec<String>, Error> {
        Ok(self.tree(&[], commit, &inside(folder))?.into_iter().map(|entry| entry.path).collect())
    }

    /// The files under a folder, at any depth.
    pub fn walk(&self, commit: &str, folder: &str) -> Result<Vec<Entry>, Error> {
        self.tree(&["-r"], commit, &inside(folder))
    }

    fn tree(&self, flags: &[&str], commit: &str, path: &str) -> Result<Vec<Entry>, Error> {
        let listing =
            self.git(&[&["ls-tree", "-z", "--long"], flags, &["--end-of-options", commit, path]].concat(), &[])?;
        Ok(String::from_utf8_lossy(&listing).split('\0').filter_map(entry).collect())
    }

    /// The content of each, from one process. None may be a submodule.
    pub fn contents(&self, entries: &[Entry]) -> Result<Vec<Vec<u8>>, Error> {
        if entries.is_empty() {
            return Ok(Vec::new());
        }
        let ids: String = entries.iter().map(|entry| format!("{}\n", entry.id)).collect();
        let output = self.git(&["cat-file", "--batch=%(objectname)"], ids.as_bytes())?;
        let mut rest = output.as_slice();
        let mut next = |entry: &Entry| {
            let body = rest.strip_prefix(entry.id.as_bytes())?.strip_prefix(b"\n")?;
            let (content, after) = body.split_at_checked(entry.size.try_into().ok()?)?;
            rest = after.strip_prefix(b"\n")?;
            Some(content.to_vec())
        };
        let missing =
            |entry: &Entry| Error::Failed { verb: "cat-file".into(), said: format!("{} is missing", entry.path) };
        entries.iter().map(|entry| next(entry).ok_or_else(|| missing(entry))).collect()
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.arg("-C").arg(&self.dir).args(["--no-replace-objects", "--literal-pathspecs"]);
        command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "");
        for name in ELSEWHERE {
            command.env_remove(name);
        }
        command
    }

    fn git(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
        run(self.command(), args, input)
    }
}

fn run(mut command: Command, args: &[&str], input: &[u8]) -> Result<Vec<u8>, Error> {
    let mut child = command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // From another thread, since git answers as it reads and either pipe may fill.
        scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    })?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said: Vec<_> =
        said.lines().map(|line| line.trim_start_matches("fatal: ")).take_while(|l| !l.is_empty()).collect();
    Err(Error::Failed { verb: args.first().copied().unwrap_or_default().into(), said: said.join("; ") })
}

fn inside(folder: &str) -> String {
    format!("./{}/", folder.trim_end_matches('/'))
}

/// One record of `ls-tree --long`, unless it is a folder.
fn entry(record: &str) -> Option<Entry> {
    let (about, path) = record.split_once('\t')?;
    let [mode, _, id, size] = about.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let kind = match mode {
        "040000" => return None,
        "100755" => Kind::Executable,
        "120000" => Kind::Link,
        "160000" => Kind::Submodule,
        _ => Kind::File,
    };
    Some(Entry { path: path.into(), kind, size: size.parse().unwrap_or(0), id: id.into() })
}

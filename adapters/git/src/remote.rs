//! Fetching one commit from an address that a stranger may have written.
//!
//! The address and the name are never read as options, and no transport that runs a command of the address's choosing
//! is allowed. The person's credential helpers, SSH keys and `insteadOf` rules apply.

use std::path::Path;

use crate::{Error, Repo, run};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Revision<'a> {
    Tag(&'a str),
    Branch(&'a str),
    /// A commit's id, whole or shortened.
    Commit(&'a str),
}

/// Whether this is the whole id of a commit, in SHA-1 or SHA-256.
pub fn is_commit(id: &str) -> bool {
    matches!(id.len(), 40 | 64) && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Repo {
    /// Makes a bare repository in the empty folder `dir`, fetches the revision into it, and gives its commit.
    /// `None` if the remote has no such revision. A relative path in `url` is taken from `dir`.
    pub fn fetch(dir: &Path, url: &str, revision: Revision<'_>) -> Result<Option<(Repo, String)>, Error> {
        let repo = Repo { dir: dir.into() };
        // This first call tells a remote that cannot be reached from one that lacks the revision, and shows its hash.
        let listing = repo.remote(&["ls-remote", "--end-of-options", url, "refs/heads/*", "refs/tags/*"])?;
        let listing = String::from_utf8_lossy(&listing);
        let refs: Vec<_> = listing.lines().filter_map(|line| line.split_once('\t')).collect();
        let format = if refs.iter().any(|(id, _)| id.len() == 64) { "sha256" } else { "sha1" };
        repo.git(&["init", "--quiet", "--bare", "--template=", "--object-format", format], &[])?;

        let fetch = |flags: &[&str], refspecs: &[&str]| {
            let always = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-auto-gc"];
            repo.remote(&[&always, flags, &["--end-of-options", url], refspecs].concat())
        };
        let by_name = |name: String| {
            if !refs.iter().any(|(_, listed)| *listed == name) {
                return Ok(None);
            }
            fetch(&["--depth=1"], &[&format!("+{name}:refs/wanted")])?;
            repo.commit("refs/wanted")
        };
        let commit = match revision {
            Revision::Tag(name) => by_name(format!("refs/tags/{name}"))?,
            Revision::Branch(name) => by_name(format!("refs/heads/{name}"))?,
            Revision::Commit(id) if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) => None,
            Revision::Commit(id) => {
                // Not every server gives a commit by its id, and none by a shortened one.
                if !is_commit(id) || fetch(&["--depth=1"], &[id]).is_err() {
                    fetch(&[], &["+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*"])?;
                }
                repo.commit(id)?
            }
        };
        Ok(commit.map(|commit| (repo, commit)))
    }

    fn remote(&self, args: &[&str]) -> Result<Vec<u8>, Error> {
        let mut command = self.command();
        command.env("GIT_ALLOW_PROTOCOL", "https:ssh:file");
        // A repository above the folder has no say.
        command.envs(self.dir.parent().map(|above| ("GIT_CEILING_DIRECTORIES", above)));
        command.args(["-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60"]);
        run(command, args, &[])
    }
}

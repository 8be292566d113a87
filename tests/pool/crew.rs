//! What the tests of the pool share: an origin with a repository, and executors that lend it agents.

#![allow(dead_code, reason = "the tests of delivery use the rest of what is included")]

#[path = "../delivery/cast.rs"]
pub(crate) mod cast;
#[path = "../delivery/repository.rs"]
mod repository;

use apiary_protocol::actions::{PoolExecutor, PoolStatus};
use apiary_rig::{Rig, eventually};
pub(crate) use repository::{CHECK, InRepository, has};
use scripted_model::Model;

/// The origin's name, and its project's.
pub(crate) const ORIGIN: &str = "ann";
pub(crate) const PROJECT: &str = "apiary";

pub(crate) struct Crew {
    /// It has a repository with `a.txt` and [`CHECK`], and no runtime until it is given one.
    pub origin: Rig,
    /// The transport.
    pub via: String,
    _folder: tempfile::TempDir,
}

pub(crate) fn rig() -> Rig {
    Rig::new(env!("CARGO_BIN_EXE_keeper"))
}

impl Crew {
    /// On a shared folder. No node runs yet, so `origin` can still be configured.
    pub(crate) fn new() -> Self {
        let (origin, folder) = (rig(), tempfile::tempdir().unwrap());
        origin.commit(&[("a.txt", "one\n"), (".gitignore", "cache/\n")]);
        origin.ok(&["project", "set", "--check", CHECK]);
        Self { origin, via: folder.path().to_str().unwrap().into(), _folder: folder }
    }

    /// On that transport, such as a NATS server.
    pub(crate) fn via(via: &str) -> Self {
        Self { via: via.into(), ..Self::new() }
    }

    /// Has a home join as `name`. `invite` has further flags, such as `--tier external`.
    #[track_caller]
    pub(crate) fn admit(&self, executor: &Rig, name: &str, invite: &[&str]) {
        let usual = ["--as", ORIGIN, "--via", &self.via, "--project", PROJECT];
        self.origin.admit(&[&usual, invite].concat(), executor, &["--as", name, "--no-board"]);
    }

    /// Admits a home, and has it run `keeper pool lend` with these arguments. Returns once the origin has heard.
    #[track_caller]
    pub(crate) fn enlist(&self, executor: Rig, name: &str, invite: &[&str], lend: &[&str]) -> Rig {
        self.admit(&executor, name, invite);
        executor.ok(&[&["pool", "lend"], lend].concat());
        self.hears_from(name);
        executor
    }

    /// Waits until the origin knows that an executor takes jobs.
    #[track_caller]
    pub(crate) fn hears_from(&self, name: &str) {
        let is_open = |it: &PoolExecutor| it.node == name && it.seats > 0 && it.closed.is_none();
        eventually("the origin to hear what is lent", || {
            self.origin.json::<PoolStatus>(&["pool"]).executors.iter().any(is_open).then_some(())
        });
    }

    /// An executor that lends [`minds`], and its machine for checks.
    #[track_caller]
    pub(crate) fn executor(&self, name: &str, model: &Model, publishers: &[&str], invite: &[&str]) -> Rig {
        let mut executor = rig();
        executor.minds(model, publishers);
        self.enlist(executor, name, invite, &[publishers, &["--checks"]].concat())
    }

    /// An executor that lends a real harness, such as `claude`.
    #[track_caller]
    pub(crate) fn harness(&self, name: &str, model: &Model, harness: &str, invite: &[&str]) -> Rig {
        self.enlist(rig().on(model), name, invite, &[harness])
    }
}

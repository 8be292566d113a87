//! What one hive's jobs share. All of it can be found again, so none of it is lost with the node.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use apiary_board::{Answer, Board, Command, Deliver, Work};
use apiary_config::project::Project;
use apiary_git::Git;
use apiary_hive::{Berth, Hive, Module, Pending, Place, Task, Wait, blocking};
use apiary_playbook::{Capability, RoleKind};
use apiary_pool::Pool;
use apiary_protocol::board::Judgement;
use apiary_protocol::{Error, MINUTE, Millis, NeedKind};
use apiary_runtime::lock;
use apiary_session::Entry;
use apiary_waggle::Waggle;

use crate::bench::Benches;
use crate::check::Slots;
use crate::definition::Usual;
use crate::jobs::{Jobs, Key};
use crate::{PERSON, explained};

/// For how long git's settings, once read, are taken to hold.
const FRESH: Millis = MINUTE;
/// How far into a list the inbox looks.
const SHOWN: usize = 100;

pub struct Shop {
    pub(crate) waggle: Waggle,
    pub(crate) pool: Pool,
    pub(crate) benches: Benches,
    pub(crate) jobs: Jobs,
    pub(crate) slots: Slots,
    /// The places that are ready, by item, entry and role. `None` is the hive's directory.
    pub(crate) places: Mutex<BTreeMap<(String, u64, String), Option<Place>>>,
    /// The items with a budget for want of which an agent cannot start, and since when.
    pub(crate) spent: Mutex<BTreeMap<String, Millis>>,
    /// By commit.
    pub(crate) usual: Mutex<BTreeMap<String, Usual>>,
    git: Mutex<Option<(Millis, Arc<Git>)>>,
}

/// A hive and its shop.
#[derive(Clone)]
pub struct Delivery {
    pub(crate) hive: Arc<Hive>,
    pub(crate) shop: Arc<Shop>,
}

impl Delivery {
    pub async fn of(hive: Arc<Hive>) -> Result<Self, Error> {
        let shop = hive.module().and_then(|module| (module as Arc<dyn Any + Send + Sync>).downcast().ok());
        let shop = shop.ok_or_else(|| {
            Error::usage(format!("the playbook of the hive {} delivers no changes", hive.name))
                .hint("add \"uses\": [\"dev-cycle\"] to its Playbook.json, commit that, and run `keeper confirm`")
        })?;
        Self::open(shop, hive).await
    }

    async fn open(shop: Arc<Shop>, hive: Arc<Hive>) -> Result<Self, Error> {
        shop.benches.load(&hive).await?;
        Ok(Self { hive, shop })
    }

    /// Runs git off the node's thread.
    pub(crate) async fn git<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Git) -> Result<T, apiary_git::Error> + Send + 'static,
    ) -> Result<T, Error> {
        let git = self.repository().await?;
        blocking(move || work(&git).map_err(explained)).await
    }

    pub(crate) async fn repository(&self) -> Result<Arc<Git>, Error> {
        let now = apiary_protocol::now();
        if let Some((_, git)) = lock(&self.shop.git).clone().filter(|(read, _)| now.abs_diff(*read) < FRESH) {
            return Ok(git);
        }
        let (path, env) = (self.hive.path.clone(), self.hive.origin().env);
        let git = Arc::new(blocking(move || Git::open(&path, &env).map_err(explained)).await?);
        self.shop.use_git(Some(git.clone()));
        Ok(git)
    }

    pub(crate) fn home(&self) -> PathBuf {
        self.hive.site().home.root().into()
    }

    pub(crate) fn project(&self) -> Result<Project, Error> {
        Project::load(&self.hive.site().home, &apiary_sandbox::project_of(&self.hive.path)).map_err(explained)
    }

    pub(crate) async fn report(&self, report: Deliver) -> Result<(), Error> {
        self.hive.tell(Command::Deliver(report)).await
    }
}

impl Shop {
    pub fn new(waggle: Waggle, pool: Pool) -> Self {
        let (benches, jobs, slots, places, spent, usual, git) = Default::default();
        Self { waggle, pool, benches, jobs, slots, places, spent, usual, git }
    }

    /// Whether its change has become wild, and its worktrees have yet to be made anew.
    pub(crate) fn is_unsealed(&self, board: &Board, item: &str) -> bool {
        board.delivery(item).and_then(|it| it.change.as_ref()?.wild.as_ref()).is_some()
            && !self.benches.get(item).sealed
    }

    /// With `None`, its settings are read again: a person may have mended them.
    pub(crate) fn use_git(&self, git: Option<Arc<Git>>) {
        *lock(&self.git) = git.map(|git| (apiary_protocol::now(), git));
    }
}

/// The roles that the dispatcher starts runs for.
pub(crate) fn agents(board: &Board) -> impl Iterator<Item = &String> {
    let roles = board.playbook().roles.iter().filter(|(_, role)| role.capability != Some(Capability::Orchestrator));
    roles.filter(|(_, role)| matches!(role.kind, RoleKind::Agent { .. })).map(|(name, _)| name)
}

pub(crate) fn capability<'b>(board: &'b Board, role: &str) -> Option<&'b Capability> {
    board.playbook().roles.get(role)?.capability.as_ref()
}

/// Whether it is a review that a person has kept for themselves. Of a wild change's reviews, that is the first.
pub(crate) fn is_a_persons(board: &Board, work: &Work) -> bool {
    let is_named = board.destination(&work.item).is_some_and(|(_, to)| to.reviewer.as_deref() == Some(PERSON));
    let wild = board.delivery(&work.item).and_then(|it| it.change.as_ref()?.wild.as_ref());
    let has_voted = wild.is_some_and(|wild| wild.votes.iter().any(|it| it.by.runtime.is_none() && it.signed.is_some()));
    is_named && !has_voted && !work.helper && capability(board, &work.role) == Some(&Capability::Reviewer)
}

/// Whether a run makes a change, or looks at one.
pub(crate) fn needs_a_place(board: &Board, work: &Work) -> bool {
    let revision = board.delivery(&work.item).and_then(|it| it.change.as_ref()?.revision.as_ref());
    revision.is_some() || board.produces(&work.item, &work.role)
}

pub(crate) fn key_of(work: &Work) -> (String, u64, String) {
    (work.item.clone(), work.entry, work.role.clone())
}

impl Module for Shop {
    fn round(self: Arc<Self>, hive: Arc<Hive>) -> Pending<Option<Millis>> {
        Box::pin(async move { Delivery::open(self, hive).await?.round().await })
    }

    fn berth(&self, board: &Board, work: &Work) -> Berth {
        let is_spent = board.destination(&work.item).is_some_and(|(root, _)| lock(&self.spent).contains_key(&root));
        match lock(&self.places).get(&key_of(work)) {
            _ if is_spent || is_a_persons(board, work) => Berth::NotYet,
            Some(Some(_)) if self.is_unsealed(board, &work.item) => Berth::NotYet,
            Some(Some(place)) => Berth::In(place.clone()),
            None if needs_a_place(board, work) => Berth::NotYet,
            Some(None) | None => Berth::Usual,
        }
    }

    fn prepare(self: Arc<Self>, hive: Arc<Hive>, work: Work) -> Pending<()> {
        Box::pin(async move { Delivery::open(self, hive).await?.prepare_by_hand(work).await })
    }

    fn allowance(&self, hive: &Hive, board: &Board, item: &str) -> Option<u64> {
        let (root, to) = board.destination(item)?;
        Some(to.budget?.saturating_sub(self.tokens(hive, board, &root)).max(1))
    }

    fn ended(self: Arc<Self>, hive: Arc<Hive>, session: Arc<Entry>, task: Task) -> Pending<()> {
        if let Some((item, entry, role)) = task.place() {
            // The next run's is made ready anew, since a worktree that no one is in may be cleaned away.
            lock(&self.places).remove(&(item.into(), entry, role.into()));
        }
        Box::pin(async move {
            let delivery = Delivery::open(self, hive).await?;
            delivery.credit_owners(&session, &task).await?;
            delivery.charge(&session, &task).await
        })
    }

    fn waits(&self, board: &Board) -> Vec<Wait> {
        let wait = |item: &str, kind, text, since| Wait { item: item.into(), kind, text, tree: None, since };
        let reviews = agents(board).flat_map(|role| board.work(role).take(SHOWN)).filter(|it| is_a_persons(board, it));
        let reviews = reviews.map(|Work { item, since, .. }| {
            let text = format!("{item} waits for your review. Read it with `keeper diff {item}`.");
            let tree = board.delivery(&item).and_then(|it| Some(it.change.as_ref()?.revision.as_ref()?.tree.clone()));
            Wait { tree, ..wait(&item, NeedKind::Item, text, since) }
        });
        let landings = board.to_integrate().take(SHOWN).filter_map(|unit| {
            let text = format!("{} waits to land: {}\nIt is tried again by itself.", unit.item, unit.waits?);
            let since = board.work_on(&unit.item).map_or_else(|_| apiary_protocol::now(), |work| work.since);
            Some(wait(&unit.item, NeedKind::Stalled, text, since))
        });
        let budgets = lock(&self.spent).clone().into_iter().map(|(item, since)| {
            let text =
                format!("The budget of {item} is used up. Raise it with `keeper amend {item} --budget <tokens>`.");
            wait(&item, NeedKind::Budget, text, since)
        });
        let troubles = self.jobs.troubles().into_iter();
        let troubles = troubles.map(|(item, text, since)| wait(&item, NeedKind::Stalled, text, since));
        reviews.chain(landings).chain(budgets).chain(troubles).collect()
    }

    fn answer(&self, wait: &Wait, answer: Answer) -> Result<Option<Command>, Error> {
        let Wait { item, tree, .. } = wait.clone();
        let (verdict, summary) = match (wait.kind, answer) {
            (NeedKind::Item, Answer::Approve) => (Judgement::Accepted, "Approved.".into()),
            (NeedKind::Item, Answer::Reject(Some(text)) | Answer::Text(text)) => (Judgement::ChangesRequested, text),
            (NeedKind::Item, Answer::Reject(None)) => {
                return Err(Error::usage("its producer needs to know why")
                    .hint(format!("add your reason, or give it up with `keeper cancel {item}`")));
            }
            (NeedKind::Stalled, Answer::Approve) => {
                self.try_again();
                return Ok(None);
            }
            _ => {
                return Err(Error::usage(format!("{item} waits for what its entry names, and takes no such answer"))
                    .hint(format!("to give it up, run `keeper cancel {item}`")));
            }
        };
        Ok(Some(Command::Deliver(Deliver::Review { item, tree, verdict, summary, findings: Vec::new() })))
    }

    fn close(self: Arc<Self>, hive: Arc<Hive>) -> Pending<()> {
        Box::pin(async move {
            let delivery = Delivery::open(self, hive).await?;
            let items: BTreeSet<_> = delivery.shop.benches.untidy().into_iter().collect();
            for item in items {
                let _claim = delivery.shop.jobs.claim_when_free(&delivery.hive, Key::Item(item.clone())).await;
                // What cannot be cleared away stays, and `keeper worktree list` shows it.
                let _ = delivery.clear_away(&item, false).await;
            }
            delivery.remove_slots().await;
            Ok(())
        })
    }
}

//! A bee's identity and its place in the comb: what lasts while its actor comes and goes.
//!
//! Whoever holds a bee's life may lock an ancestor's, but never a descendant's.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::{fmt, io};

use apiary_runtime::Address;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use crate::actor::Message;
use crate::journal::{Fact, Record};
use crate::life::Life;
use crate::{ChildResult, Grant, lock};

/// Names a bee within its run: `queen`, and `queen/3.0` for the first child that she spawned in step 3.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BeeId(Arc<str>);

impl BeeId {
    /// The first bee of every run.
    pub fn queen() -> BeeId {
        BeeId("queen".into())
    }

    /// The bee that spawned it.
    pub fn parent(&self) -> Option<BeeId> {
        self.0.rsplit_once('/').map(|(parent, _)| BeeId(parent.into()))
    }

    /// The id as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn child(&self, step: u32, number: u32) -> BeeId {
        BeeId(format!("{self}/{step}.{number}").into())
    }

    /// The part after its parent's id.
    pub(crate) fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    /// Its step and number, which sort it among its siblings.
    pub(crate) fn place(&self) -> (u32, u32) {
        let parsed = self.name().split_once('.').and_then(|(step, n)| Some((step.parse().ok()?, n.parse().ok()?)));
        parsed.unwrap_or_default()
    }
}

impl fmt::Display for BeeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// What a bee is made from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Birth {
    /// The same in every attempt at the run.
    pub id: BeeId,
    /// The name of its cell.
    pub cell: Arc<str>,
    /// What it enters the cell with.
    pub input: Value,
    /// Its goal.
    pub goal: Arc<str>,
    /// What it holds.
    pub grant: Arc<Grant>,
}

pub(crate) struct Member {
    pub(crate) birth: Arc<Birth>,
    parent: Weak<Member>,
    life: Mutex<Life>,
    children: Mutex<BTreeMap<(u32, u32), Arc<Member>>>,
    pub(crate) changed: Notify,
    /// The tokens that it and all below it have been charged.
    pub(crate) charged: AtomicU64,
    pub(crate) post: Mutex<Post>,
    /// How many of its spawns are being awaited.
    pub(crate) awaiting: AtomicU32,
    /// Above zero while it has a decision or an action in hand.
    pub(crate) busy: AtomicU32,
}

/// A bee's actor, in this process.
#[derive(Default)]
pub(crate) struct Post {
    pub(crate) address: Option<Address<Message>>,
    /// Its share of its parent's fan-out.
    pub(crate) seat: Option<OwnedSemaphorePermit>,
    /// Its supervisor has given up on it.
    pub(crate) down: bool,
}

impl Member {
    /// Makes a bee and lists it under its parent.
    pub(crate) fn new(birth: Arc<Birth>, parent: Option<&Arc<Member>>) -> Arc<Member> {
        let mut life = Life::default();
        life.apply(Fact::Born(birth.clone()));
        let bee = Arc::new(Member {
            birth,
            parent: parent.map(Arc::downgrade).unwrap_or_default(),
            life: Mutex::new(life),
            children: Mutex::default(),
            changed: Notify::new(),
            charged: AtomicU64::new(0),
            post: Mutex::default(),
            awaiting: AtomicU32::new(0),
            busy: AtomicU32::new(0),
        });
        if let Some(parent) = parent {
            lock(&parent.children).insert(bee.birth.id.place(), bee.clone());
        }
        bee
    }

    /// The queen that `records` add up to, if there are any.
    pub(crate) fn replay(records: Vec<Record>) -> io::Result<Option<Arc<Member>>> {
        let mut bees: HashMap<BeeId, Arc<Member>> = HashMap::new();
        for Record { bee: id, fact } in records {
            let find = |id: &BeeId| {
                let why = || format!("it speaks of {id} before that bee's birth; use a new journal");
                bees.get(id).ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, why()))
            };
            if let Fact::Born(birth) = fact {
                let bee = Member::new(birth, id.parent().as_ref().map(find).transpose()?);
                bees.insert(id, bee);
            } else {
                let bee = find(&id)?;
                bee.apply(&mut bee.life(), fact);
            }
        }
        Ok(bees.remove(&BeeId::queen()))
    }

    pub(crate) fn life(&self) -> MutexGuard<'_, Life> {
        lock(&self.life)
    }

    /// Applies a fact to its own life, and passes the cost and the result upward.
    pub(crate) fn apply(&self, life: &mut Life, fact: Fact) {
        let before = life.usage.charge();
        life.apply(fact);
        let cost = life.usage.charge() - before;
        if cost > 0 {
            let charge = |bee: &Member| {
                bee.charged.update(Ordering::Relaxed, Ordering::Relaxed, |sum| sum.saturating_add(cost));
            };
            charge(self);
            self.ancestors().for_each(|bee| charge(&bee));
        }
        if let Some(result) = &life.result
            && let Some(parent) = self.parent.upgrade()
        {
            let (id, mut parent) = (self.birth.id.clone(), parent.life());
            let place = id.place();
            let at = parent.results.partition_point(|other| other.id.place() < place);
            Arc::make_mut(&mut parent.results)
                .insert(at, ChildResult { id, goal: life.goal.clone(), result: result.clone() });
        }
    }

    /// Waits until `look` finds something in its life.
    pub(crate) async fn until<T>(&self, look: impl Fn(&Life) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = look(&self.life()) {
                return found;
            }
            changed.await;
        }
    }

    pub(crate) fn is_queen(&self) -> bool {
        !self.birth.id.0.contains('/')
    }

    /// Its parent first, the queen last.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Arc<Member>> + use<> {
        std::iter::successors(self.parent.upgrade(), |bee| bee.parent.upgrade())
    }

    /// The children of `step` and later.
    pub(crate) fn children_since(&self, step: u32) -> Vec<Arc<Member>> {
        lock(&self.children).range((step, 0)..).map(|(_, child)| child.clone()).collect()
    }

    pub(crate) fn child(&self, id: &BeeId) -> Option<Arc<Member>> {
        lock(&self.children).get(&id.place()).filter(|child| child.birth.id == *id).cloned()
    }

    /// Itself or a descendant.
    pub(crate) fn find(self: &Arc<Member>, id: &BeeId) -> Option<Arc<Member>> {
        if self.birth.id == *id { Some(self.clone()) } else { self.find(&id.parent()?)?.child(id) }
    }

    /// Whether it and all below it have nothing in hand or, if they `may_wait`, only actions that wait for children.
    pub(crate) fn is_quiet(&self, may_wait: bool) -> bool {
        (self.busy.load(Ordering::SeqCst) == 0 || (may_wait && self.awaiting.load(Ordering::SeqCst) > 0))
            && self.children_since(0).iter().all(|child| child.is_quiet(may_wait))
    }
}

//! What all the bees of one run share, and the one way in which any of them changes: append a fact, then apply it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use apiary_runtime::Tree;
use tokio::sync::{Notify, watch};

use crate::bee::Member;
use crate::journal::{Fact, Record};
use crate::life::Life;
use crate::render::Renderer;
use crate::{BeeId, Birth, Error, Event, Finish, Host, Journal, NoteKind, Outcome, lock};

pub(crate) type BeeTypes = BTreeMap<String, Vec<String>>;
pub(crate) type Observer = dyn Fn(&BeeId, Event<'_>) + Send + Sync;

/// What is fixed when a run starts.
pub(crate) struct Terms {
    pub(crate) renderer: Arc<Renderer>,
    pub(crate) bee_types: BeeTypes,
    pub(crate) ancestors: Vec<Arc<str>>,
    pub(crate) max_steps: u32,
    pub(crate) max_decisions: u64,
    pub(crate) context: Box<dyn Any + Send + Sync>,
    pub(crate) journal: Option<Box<dyn Journal>>,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) observer: Option<Box<Observer>>,
}

/// It is the run's and not each actor's, so that a bee which is born during a pause is paused too.
#[derive(Clone)]
pub(crate) enum Mode {
    Running,
    Parked,
    Estopped,
    Over(Error),
}

pub(crate) struct Colony {
    pub(crate) terms: Terms,
    pub(crate) tree: Tree,
    pub(crate) mode: watch::Sender<Mode>,
    /// Those that are recorded and those under way.
    pub(crate) decisions: AtomicU64,
    /// Told when a bee may have become quiet.
    pub(crate) calmer: Notify,
}

impl Colony {
    /// A run that is over stays so, and a park does not lift an estop.
    pub(crate) fn set_mode(&self, new: Mode) {
        self.mode.send_modify(|mode| {
            if !matches!((&*mode, &new), (Mode::Over(_), _) | (Mode::Estopped, Mode::Parked)) {
                *mode = new;
            }
        });
        self.calmer.notify_waiters();
    }

    pub(crate) fn is_running(&self) -> bool {
        matches!(*self.mode.borrow(), Mode::Running)
    }

    pub(crate) async fn until<T>(&self, look: impl Fn(&Mode) -> Option<T>) -> T {
        let mut mode = self.mode.subscribe();
        loop {
            if let Some(found) = look(&mode.borrow_and_update()) {
                return found;
            }
            // The sender is `self.mode`, so it is still there.
            let _ = mode.changed().await;
        }
    }

    /// Waits out a pause.
    pub(crate) async fn running(&self) -> Result<(), Error> {
        self.until(|mode| match mode {
            Mode::Running => Some(Ok(())),
            Mode::Over(error) => Some(Err(error.clone())),
            Mode::Parked | Mode::Estopped => None,
        })
        .await
    }

    pub(crate) async fn over(&self) -> Error {
        self.until(|mode| if let Mode::Over(error) = mode { Some(error.clone()) } else { None }).await
    }

    /// Raises one of a bee's counts for as long as the guard lives.
    pub(crate) fn count<'a>(&'a self, count: &'a AtomicU32) -> Counted<'a> {
        count.fetch_add(1, Ordering::SeqCst);
        self.calmed();
        Counted(self, count)
    }

    fn calmed(&self) {
        if !self.is_running() {
            self.calmer.notify_waiters();
        }
    }

    pub(crate) fn emit(&self, bee: &Member, event: Event<'_>) {
        if let Some(observer) = &self.terms.observer {
            observer(&bee.birth.id, event);
        }
    }

    /// The goals above `bee`, the highest first.
    pub(crate) fn goals_above(&self, bee: &Member) -> Vec<Arc<str>> {
        let mut goals: Vec<_> = bee.ancestors().map(|bee| bee.life().goal.clone()).collect();
        goals.extend(self.terms.ancestors.iter().rev().cloned());
        goals.reverse();
        goals
    }

    fn append(&self, record: &Record) -> Result<(), Error> {
        if let Mode::Over(error) = &*self.mode.borrow() {
            return Err(error.clone());
        }
        self.terms.journal.as_ref().map_or(Ok(()), |journal| journal.append(record)).map_err(|error| self.broke(error))
    }

    pub(crate) async fn sync(&self) -> Result<(), Error> {
        let Some(journal) = &self.terms.journal else { return Ok(()) };
        journal.sync().await.map_err(|error| self.broke(error))
    }

    fn broke(&self, error: std::io::Error) -> Error {
        let error = Error::from(error);
        self.set_mode(Mode::Over(error.clone()));
        error
    }

    /// Records a birth. A child is born only while its parent is in the step that asks for it.
    pub(crate) fn bear(&self, birth: Arc<Birth>, parent: Option<&Arc<Member>>) -> Result<Arc<Member>, Error> {
        let life = parent.map(|parent| (parent, parent.life()));
        if let Some((parent, life)) = &life
            && life.intent.as_ref().is_none_or(|intent| intent.step != birth.id.place().0)
        {
            return Err(Error::NotAtWork(parent.birth.id.clone()));
        }
        self.append(&Record { bee: birth.id.clone(), fact: Fact::Born(birth.clone()) })?;
        Ok(Member::new(birth, parent))
    }

    pub(crate) fn record(&self, bee: &Member, fact: Fact) -> Result<(), Error> {
        self.record_unless(bee, fact, |_| false)
    }

    /// Records a fact, unless it is `known` already. A bee with a result takes none, but a queen wakes for news.
    pub(crate) fn record_unless(&self, bee: &Member, fact: Fact, known: impl Fn(&Life) -> bool) -> Result<(), Error> {
        let news = matches!(fact, Fact::Mailed { .. } | Fact::Revised(_));
        let mut life = bee.life();
        if known(&life) {
            return Ok(());
        }
        if life.result.is_some() && !(news && bee.is_queen()) {
            return Err(Error::NotAtWork(bee.birth.id.clone()));
        }
        let (record, logged) = (Record { bee: bee.birth.id.clone(), fact }, life.log.len());
        self.append(&record)?;
        bee.apply(&mut life, record.fact);
        let ended = life.result.is_some();
        let told = self.terms.observer.as_ref().map(|_| (life.log[logged..].to_vec(), life.result.clone()));
        drop(life);
        if ended {
            lock(&bee.post).seat = None;
        }
        if ended || news {
            bee.changed.notify_waiters();
        }
        if let Some((notes, result)) = told {
            for note in &notes {
                self.emit(
                    bee,
                    if note.kind == NoteKind::Error { Event::Error(&note.text) } else { Event::Observe(note) },
                );
            }
            result.iter().for_each(|result| self.emit(bee, Event::Resolve(result)));
        }
        Ok(())
    }

    /// Gives a bee a result from outside, unless it has one. Its children go first, so no journal leaves one open.
    pub(crate) fn end(&self, bee: &Member, outcome: Outcome, summary: String) -> Result<(), Error> {
        self.abandon_children(bee, 0)?;
        self.record_unless(bee, Fact::Ended(Finish { outcome, summary }), |life| life.result.is_some())
    }

    /// Ends the children of `step` and later that are still at work.
    pub(crate) fn abandon_children(&self, bee: &Member, step: u32) -> Result<(), Error> {
        for child in bee.children_since(step).into_iter().filter(|child| child.life().result.is_none()) {
            self.end(&child, Outcome::Failed, "Its parent stopped waiting for it.".into())?;
        }
        Ok(())
    }
}

pub(crate) struct Counted<'a>(&'a Colony, &'a AtomicU32);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.1.fetch_sub(1, Ordering::SeqCst);
        self.0.calmed();
    }
}

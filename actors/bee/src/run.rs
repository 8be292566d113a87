//! The handle on a run that has started: its result, mail, and pauses.

use std::sync::Arc;

use apiary_runtime::{How, Snapshot};

use crate::actor::{Message, path};
use crate::bee::Member;
use crate::colony::{Colony, Mode};
use crate::journal::Fact;
use crate::{Bee, BeeId, Comb, Error, Lane, lock};

/// A run at work. Dropping the last clone stops it where it is, as a crash would, and frees its journal.
#[derive(Clone)]
pub struct Run {
    closing: Arc<Closing>,
    queen: Arc<Member>,
}

/// Text for a bee's log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mail {
    /// Mail with an id that the bee has had before is dropped, so a sender who is unsure can send again.
    pub id: Option<String>,
    /// What it says.
    pub text: String,
}

impl<T: Into<String>> From<T> for Mail {
    fn from(text: T) -> Mail {
        Mail { id: None, text: text.into() }
    }
}

impl Run {
    pub(crate) fn new(closing: Closing, queen: Arc<Member>) -> Run {
        Run { closing: Arc::new(closing), queen }
    }

    fn colony(&self) -> &Colony {
        &self.closing.0
    }

    /// Waits until the queen has a result and it is synced. After mail has woken her, this waits for her next.
    pub async fn finished(&self) -> Result<Comb, Error> {
        loop {
            tokio::select! {
                biased;
                () = self.queen.until(|life| life.result.is_some().then_some(())) => {}
                error = self.colony().over() => return Err(error),
            }
            if let Some(comb) = Comb::new(self.queen()) {
                return self.colony().sync().await.map(|()| comb);
            }
        }
    }

    /// The tree of bees as it is now.
    pub fn queen(&self) -> Bee {
        Bee::of(&self.queen)
    }

    /// The actors that are alive now.
    pub fn actors(&self) -> Option<Snapshot> {
        self.colony().tree.snapshot(&path(&self.queen.birth.id))
    }

    /// Sends the queen mail, and returns when it is synced. If she has a result, any mail sets her to work again.
    ///
    /// | Lane | The bee reads it |
    /// |---|---|
    /// | `Interrupt` | at once: the work in hand is dropped, and the children that it waits for are ended |
    /// | `Steer` | at its next decision |
    /// | `NextTurn` | when it resolves |
    ///
    /// A bee that resolves with mail unread goes on instead.
    pub async fn mail(&self, lane: Lane, mail: impl Into<Mail>) -> Result<(), Error> {
        self.mail_to(&self.queen.birth.id, lane, mail).await
    }

    /// Sends mail to any bee that is at work in this process.
    pub async fn mail_to(&self, bee: &BeeId, lane: Lane, mail: impl Into<Mail>) -> Result<(), Error> {
        let Mail { id, text } = mail.into();
        self.tell(bee, lane, Fact::Mailed { id, lane, text }).await
    }

    /// Gives the queen a new goal, which she and all below her see from their next decision on. It wakes her as mail
    /// does. Giving the goal that she has changes nothing.
    pub async fn revise(&self, goal: impl Into<Arc<str>>) -> Result<(), Error> {
        self.tell(&self.queen.birth.id, Lane::Steer, Fact::Revised(goal.into())).await
    }

    async fn tell(&self, id: &BeeId, lane: Lane, fact: Fact) -> Result<(), Error> {
        let absent = || Error::NotAtWork(id.clone());
        let bee = self.queen.find(id).ok_or_else(absent)?;
        let (address, down) = {
            let mut post = lock(&bee.post);
            (post.address.clone().ok_or_else(absent)?, std::mem::take(&mut post.down))
        };
        if down && bee.is_queen() {
            self.colony().tree.restart(&path(id), How::Orderly).await.map_err(|_| absent())?;
        }
        address.call(lane, |reply| Message::News(fact, reply)).await.map_err(|_| absent())?
    }

    /// Pauses in order: decisions under way are dropped, and actions finish or come to wait for a child. It returns
    /// when that is so and all is synced. A run that is then dropped goes on from its journal with no outcome unknown.
    pub async fn park(&self) -> Result<(), Error> {
        self.pause(Mode::Parked).await
    }

    /// Pauses at once: decisions and actions are dropped. On resuming, such an action is treated as after a crash.
    pub async fn estop(&self) -> Result<(), Error> {
        self.pause(Mode::Estopped).await
    }

    /// Goes on after a park or an estop. Neither is journalled: a run that is started again is at work.
    pub fn resume(&self) {
        self.colony().set_mode(Mode::Running);
    }

    /// Whether it is paused, or has stopped.
    pub fn is_paused(&self) -> bool {
        !self.colony().is_running()
    }

    async fn pause(&self, mode: Mode) -> Result<(), Error> {
        let (colony, may_wait) = (self.colony(), matches!(mode, Mode::Parked));
        colony.set_mode(mode);
        loop {
            let calmer = colony.calmer.notified();
            if colony.is_running() || self.queen.is_quiet(may_wait) {
                return colony.sync().await;
            }
            calmer.await;
        }
    }
}

/// Stops a run when it is dropped.
pub(crate) struct Closing(pub(crate) Arc<Colony>);

impl Drop for Closing {
    fn drop(&mut self) {
        self.0.set_mode(Mode::Over(Error::Stopped));
        self.0.terms.journal.iter().for_each(|journal| journal.close());
        // With no runtime, there are no actors left either.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let tree = self.0.tree.clone();
            runtime.spawn(async move { tree.shutdown().await });
        }
    }
}

//! A bee as a supervised actor. Its handlers take mail, while a task of the same incarnation takes its steps.

use std::sync::Arc;
use std::time::Duration;

use apiary_runtime::{Actor, Backoff, Child, Context, Fault, Intensity, Reply, Restart};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::bee::Member;
use crate::cell::Room;
use crate::colony::Colony;
use crate::journal::Fact;
use crate::life::Life;
use crate::mind::AnyMind;
use crate::{BeeId, Error, Grant, Outcome, lock};

const CRASHES: Intensity = Intensity { restarts: 3, within: Duration::from_secs(60) };

/// A bee together with the code that a journal cannot hold.
pub(crate) struct Worker {
    pub(crate) colony: Arc<Colony>,
    pub(crate) bee: Arc<Member>,
    pub(crate) room: Arc<dyn Room>,
    pub(crate) mind: Arc<dyn AnyMind>,
    /// What it holds now, which is less than at its birth if the run was started again with less.
    pub(crate) grant: Arc<Grant>,
    pub(crate) parent: Option<Arc<Worker>>,
    /// One for each child that may be at work.
    pub(crate) seats: Arc<Semaphore>,
}

pub(crate) enum Message {
    /// Mail or a revised goal, answered when it is synced.
    News(Fact, Reply<Result<(), Error>>),
    Finished,
}

/// The place of a bee's actor in the tree.
pub(crate) fn path(bee: &BeeId) -> String {
    format!("/{bee}")
}

pub(crate) fn seats(grant: &Grant) -> Arc<Semaphore> {
    let seats = grant.fan_out().map_or(usize::MAX, |seats| seats as usize);
    Arc::new(Semaphore::new(seats.min(Semaphore::MAX_PERMITS)))
}

impl Worker {
    /// Starts the bee's actor. If that cannot be done, the bee has failed.
    pub(crate) async fn start(self, seat: Option<OwnedSemaphorePermit>) -> Result<(), Error> {
        let (colony, bee, worker) = (self.colony.clone(), self.bee.clone(), Arc::new(self));
        let (id, grant, doomed) = (&bee.birth.id, Grant::clone(&worker.grant), worker.clone());
        let (child, address) = Child::worker(id.name(), move || Incarnation(worker.clone()));
        let child = child.kind("bee").restore(grant).restart(Restart::Transient).backoff(Backoff::NONE);
        let child = child.contained(CRASHES, move |reason| doomed.give_up(reason));
        {
            let mut post = lock(&bee.post);
            (post.address, post.seat) = (Some(address), seat);
        }
        match colony.tree.spawn(&id.parent().as_ref().map_or("/".into(), path), child).await {
            Ok(()) => Ok(()),
            Err(error) => colony.end(&bee, Outcome::Failed, format!("It could not start: {error}")),
        }
    }

    fn give_up(&self, reason: &str) {
        lock(&self.bee.post).down = true;
        // An error here has stopped the run, which reports it.
        let _ = self.colony.end(&self.bee, Outcome::Failed, format!("It kept crashing: {reason}"));
        self.leave();
    }

    /// Takes a child's actor out of the tree. A queen's stays, for mail.
    fn leave(&self) {
        if self.parent.is_some() {
            let (tree, path) = (self.colony.tree.clone(), path(&self.bee.birth.id));
            tokio::spawn(async move { tree.remove(&path).await });
        }
    }
}

struct Incarnation(Arc<Worker>);

impl Actor for Incarnation {
    type Message = Message;

    async fn started(&mut self, ctx: &mut Context<Message>) -> Result<(), Fault> {
        let worker = self.0.clone();
        ctx.spawn(async move {
            // An error means that the bee was ended from outside, or that the run has stopped and reports it.
            let _ = worker.live().await;
            Message::Finished
        });
        Ok(())
    }

    async fn handle(&mut self, message: Message, _: &mut Context<Message>) -> Result<(), Fault> {
        let Worker { colony, bee, .. } = &*self.0;
        match message {
            Message::News(fact, reply) => {
                let known = |life: &Life| match &fact {
                    Fact::Mailed { id: Some(id), .. } => life.mail_ids.contains(id),
                    Fact::Revised(goal) => life.goal == *goal,
                    _ => false,
                };
                reply.send(match colony.record_unless(bee, fact.clone(), known) {
                    Ok(()) => colony.sync().await,
                    Err(error) => Err(error),
                });
            }
            Message::Finished => self.0.leave(),
        }
        Ok(())
    }
}

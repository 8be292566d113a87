//! The actor `/pool/<project>`. It gives the book what no caller brings: the time, the roster's changes, and the end of
//! a job's program. It keeps nothing, so it may restart at any point.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use apiary_protocol::Id;
use apiary_runtime::{Actor, Context, Fault, Task};

use crate::Host;
use crate::desk::Desk;
use crate::wire::Ticket;

/// After a write that failed.
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) enum Message {
    /// A session's job has been opened, with this nonce.
    Watch(Id, String),
    /// No one waits for this check any more.
    Abandon(Id),
    Discard(Vec<(Ticket, Id)>),
    /// A task has ended, with the job that it watched.
    Done(Option<(Id, String)>),
}

pub(crate) struct Tender {
    pub desk: Arc<Desk>,
    pub host: Arc<dyn Host>,
    pub watchers: HashMap<Id, (String, Task)>,
}

impl Desk {
    /// Unless the job has been opened again since.
    pub(crate) async fn close(self: &Arc<Self>, id: Id, nonce: Option<String>, over: bool) {
        loop {
            let nonce = nonce.clone();
            let closed = self.change(move |book, _, world| {
                if book.jobs.get(&id).is_some_and(|job| nonce.is_none_or(|nonce| nonce == job.nonce)) {
                    book.close(id, over, world.now);
                }
                Ok(())
            });
            if closed.await.is_ok() {
                return;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn keep_time(self: Arc<Self>) -> Message {
        let (mut alarm, mut roster) = (self.alarm.subscribe(), self.project.changes());
        loop {
            let reviewed = self.change(|book, _, world| {
                book.review(world);
                Ok(())
            });
            if reviewed.await.is_err() {
                tokio::time::sleep(PAUSE).await;
                continue;
            }
            loop {
                let left = alarm.borrow_and_update().map(apiary_protocol::sleep_toward);
                tokio::select! {
                    () = tokio::time::sleep(left.unwrap_or_default()), if left.is_some() => break,
                    Ok(()) = roster.changed() => break,
                    _ = alarm.changed() => {}
                }
            }
        }
    }
}

impl Tender {
    fn watch(&mut self, id: Id, nonce: String, ctx: &mut Context<Message>) {
        let (desk, host, own) = (self.desk.clone(), self.host.clone(), nonce.clone());
        let task = ctx.spawn(async move {
            if !host.program_ended(id).await {
                desk.close(id, Some(own.clone()), false).await;
                host.session_ended(id).await;
            }
            desk.close(id, Some(own.clone()), true).await;
            Message::Done(Some((id, own)))
        });
        self.watchers.insert(id, (nonce, task)).inspect(|(_, earlier)| earlier.abort());
    }
}

impl Actor for Tender {
    type Message = Message;

    async fn started(&mut self, ctx: &mut Context<Message>) -> Result<(), Fault> {
        ctx.spawn(self.desk.clone().keep_time());
        let jobs = self.desk.look(|book, _| {
            Vec::from_iter(book.jobs.values().filter(|job| !job.is_check()).map(|job| (job.id, job.nonce.clone())))
        });
        jobs.into_iter().flatten().for_each(|(id, nonce)| self.watch(id, nonce, ctx));
        Ok(())
    }

    async fn handle(&mut self, message: Message, ctx: &mut Context<Message>) -> Result<(), Fault> {
        let desk = self.desk.clone();
        match message {
            Message::Watch(id, nonce) => self.watch(id, nonce, ctx),
            Message::Abandon(id) => drop(ctx.spawn(async move {
                desk.close(id, None, true).await;
                Message::Done(None)
            })),
            Message::Discard(blobs) => drop(ctx.spawn(async move {
                desk.discard(blobs).await;
                Message::Done(None)
            })),
            Message::Done(Some((id, nonce))) if self.watchers.get(&id).is_some_and(|(own, _)| *own == nonce) => {
                self.watchers.remove(&id);
            }
            Message::Done(_) => {}
        }
        Ok(())
    }
}

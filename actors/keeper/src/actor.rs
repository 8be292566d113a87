//! The `/keeper` actor: it runs the rounds, and a reader and a writer for each channel.
//!
//! With no open request and no channel it waits for a poke and for nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use apiary_channel::Access;
use apiary_protocol::{Error, Millis};
use apiary_runtime::{Actor, Child, Context, Fault};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::sleep;

use crate::round::Next;
use crate::{Keeper, NAME};

/// Events that come this close together share a round, so a busy node pays little for an open request.
const GATHER: Duration = Duration::from_millis(200);
/// How long after a round that failed, as on a full disk, the next one comes.
const RETRY: Millis = 2000;

struct Shell(Arc<Keeper>);

impl Keeper {
    /// Start it after the hives.
    pub fn child(self: &Arc<Self>) -> Child {
        let keeper = self.clone();
        Child::worker(NAME, move || Shell(keeper.clone())).0.kind(NAME)
    }

    /// Gives the channels that are to be heard, and whether any has a chat to notify.
    async fn round(self: Arc<Self>) -> Result<(Next, BTreeMap<String, Access>, bool), Error> {
        let (_turn, mut next) = (self.turn.lock().await, Next::default());
        self.see_to_requests(&mut next).await?;
        let (channels, has_chats) = self.see_to_channels(&mut next).await?;
        Ok((next, channels, has_chats))
    }

    /// Returns only if a part of it has crashed.
    async fn work(self: Arc<Self>) -> Error {
        let (mut tasks, mut running) = (JoinSet::new(), BTreeMap::<String, (Access, AbortHandle)>::new());
        let mut marks = self.site.store.marks();
        loop {
            let seen = *marks.borrow_and_update();
            // It outlives this actor, or a kill could come between a queen's start and her place among the bees.
            let (next, has_chats) = match tokio::spawn(self.clone().round()).await {
                Ok(Ok((next, channels, has_chats))) => {
                    let stale = running.extract_if(.., |kind, (access, _)| channels.get(kind) != Some(access));
                    stale.for_each(|(_, (_, task))| task.abort());
                    for (kind, access) in channels {
                        let start = || (access.clone(), tasks.spawn(self.clone().serve(kind.clone(), access)));
                        running.entry(kind.clone()).or_insert_with(start);
                    }
                    (next, has_chats)
                }
                Ok(Err(error)) => {
                    tracing::warn!("the Keeper's round failed: {}", error.message);
                    (Next { on_any_event: false, at: Some(apiary_protocol::now() + RETRY) }, false)
                }
                Err(panic) => return Error::failed(panic),
            };
            let news = async {
                let is_news = |now: &apiary_store::Marks| {
                    if next.on_any_event { now.event > seen.event } else { now.notice > seen.notice }
                };
                let _ = marks.wait_for(is_news).await.map(drop);
                sleep(GATHER).await;
            };
            let wait = next.at.map(apiary_protocol::sleep_toward);
            tokio::select! {
                () = self.poked.notified() => {}
                () = news, if next.on_any_event || has_chats => {}
                () = sleep(wait.unwrap_or_default()), if wait.is_some() => {}
                Some(Err(ended)) = tasks.join_next() => if ended.is_panic() { return Error::failed(ended) },
            }
        }
    }
}

impl Actor for Shell {
    type Message = Error;

    async fn started(&mut self, ctx: &mut Context<Error>) -> Result<(), Fault> {
        ctx.spawn(self.0.clone().work());
        Ok(())
    }

    async fn handle(&mut self, crash: Error, _: &mut Context<Error>) -> Result<(), Fault> {
        Err(crash.into())
    }
}

//! The actor `/lend`: it runs a task for each job, and has the book looked at when its time comes. It keeps nothing.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use apiary_protocol::Error;
use apiary_runtime::{Actor, Child, Context, Fault, Intensity};
use tokio::task::JoinSet;

use crate::Lender;
use crate::book::Stage;

const INTENSITY: Intensity = Intensity { restarts: 10, within: Duration::from_secs(60) };
/// How long after a failed write, as on a full disk, it is tried again.
pub(crate) const RETRY: Duration = Duration::from_secs(1);

struct Tender(Arc<Lender>);

impl Actor for Tender {
    type Message = Infallible;

    async fn started(&mut self, ctx: &mut Context<Infallible>) -> Result<(), Fault> {
        ctx.spawn(self.0.clone().tend());
        Ok(())
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Infallible>) -> Result<(), Fault> {
        match never {}
    }
}

impl Lender {
    pub(crate) async fn start_tender(self: &Arc<Self>) -> Result<(), Error> {
        let _alone = self.pen.lock().await;
        if self.tree.snapshot("/lend").is_some() {
            return Ok(());
        }
        let own = self.clone();
        let gave_up = |why: &str| tracing::error!("no other machine's job moves until `keeper restart /lend`: {why}");
        let child = Child::worker("lend", move || Tender(own.clone())).0.kind("lender").contained(INTENSITY, gave_up);
        self.tree.spawn("/", child).await.map_err(Error::failed)
    }

    async fn tend(self: Arc<Self>) -> Infallible {
        let (mut book, mut jobs, mut running) = (self.book.subscribe(), JoinSet::new(), BTreeSet::new());
        loop {
            let mut rosters = JoinSet::new();
            for mut changes in self.waggle.all().iter().map(|project| project.changes()) {
                rosters.spawn(async move { changes.changed().await });
            }
            if let Err(error) = self.change(|_, _, _| Ok(())).await {
                tracing::warn!("cannot look after what is lent: {}", error.message);
                tokio::time::sleep(RETRY).await;
                continue;
            }
            loop {
                let seen = book.borrow_and_update().clone();
                for (&id, _) in seen.berths.iter().filter(|(_, berth)| !matches!(berth.stage, Stage::Kept { .. })) {
                    running.insert(id).then(|| jobs.spawn(self.clone().run(id)));
                }
                let wait = apiary_protocol::sleep_toward(seen.due.unwrap_or(0));
                tokio::select! {
                    Some(ended) = jobs.join_next() => match ended {
                        Ok(id) => drop(running.remove(&id)),
                        Err(crash) => drop(crash.try_into_panic().map(|panic| std::panic::resume_unwind(panic))),
                    },
                    _ = book.changed() => {}
                    Some(_) = rosters.join_next() => break,
                    () = self.poked.notified() => break,
                    () = tokio::time::sleep(wait), if seen.due.is_some() => break,
                }
            }
        }
    }
}

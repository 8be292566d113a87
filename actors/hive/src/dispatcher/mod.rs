//! The dispatcher: plain code that gives each ready item to its state's owner, and spends no tokens.
//!
//! It works in rounds. A round compares the board with the hive's sessions and acts on the difference, so it does not
//! matter how many pokes it stands for, or how far the last one got. `collect` deals with the bees that there are,
//! `choose` finds the work that has none, `model` and `plan` say what its bee is to be, and `start` starts it,
//! or `again` has an earlier one go on. `wild` has the rules for strangers' bees.

mod again;
mod choose;
mod collect;
mod model;
mod plan;
mod start;
mod wild;

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

pub(crate) use again::Again;
use apiary_board::Command;
use apiary_protocol::actions::HiveState;
use apiary_protocol::{Error, Id, Millis};
use apiary_runtime::{Actor, Context, Fault, Signal, Task};
use apiary_session::{Entry, View};
pub(crate) use choose::Trouble;
pub(crate) use collect::HANDOVER;
use jiff::tz::TimeZone;
pub(crate) use model::Choice;
pub(crate) use plan::tool_variables;

use crate::Hive;

/// How long after a round that failed, as on a full disk, the next one comes.
const RETRY: Millis = 2000;

pub(crate) enum Message {
    Poke,
    /// When the next round is due, if nothing comes before.
    RoundEnded(Option<Millis>),
}

/// What rounds remember. All of it can be found again.
#[derive(Default)]
pub(crate) struct Desk {
    /// The sessions whose end is on the board, oldest first.
    ended: VecDeque<Arc<Entry>>,
    /// What the inbox had at the last round. `None` before the first.
    pub announced: Option<BTreeSet<String>>,
}

impl Hive {
    /// Gives the time of the next round, if one is due without a poke.
    pub(crate) async fn round(self: &Arc<Self>) -> Result<Option<Millis>, Error> {
        // First, since what reaches the inbox before this is taken to have had its notification.
        let mut desk = self.desk.lock().await;
        if desk.announced.is_none() {
            self.announce(&mut desk).await?;
        }
        drop(desk);
        self.follow_commits().await;
        let mut desk = self.desk.lock().await;
        self.collect(&mut desk).await?;
        let mut next = None;
        if self.state() == HiveState::Running {
            next = self.fire_timers().await?;
            if let Some(module) = self.module() {
                next = next.into_iter().chain(module.round(self.clone()).await?).min();
            }
            next = next.into_iter().chain(self.replace_absent_voters().await?).min();
            next = next.into_iter().chain(self.start_what_is_ready().await?).min();
        }
        self.announce(&mut desk).await?;
        self.changes.send_replace(());
        self.snapshot_under_estop().await?;
        Ok(next)
    }

    /// Gives the time of the next one.
    async fn fire_timers(&self) -> Result<Option<Millis>, Error> {
        let now = self.now();
        let next_due = || self.read(move |board| Ok(board.next_due(now, &TimeZone::system())));
        match next_due().await?.filter(|_| self.is_writer()) {
            Some(due) if due <= now => self.tell(Command::Tick { zone: TimeZone::system() }).await?,
            later => return Ok(later),
        }
        // What is still due waits for something else, and must not make the rounds spin.
        Ok(next_due().await?.map(|due| if due <= now { now + RETRY } else { due }))
    }
}

pub(crate) struct Dispatcher {
    hive: Arc<Hive>,
    /// While a round runs: whether another is wanted after it.
    again: Option<bool>,
    timer: Option<Task>,
    /// Each session with its entry, since one may go on to another.
    watched: HashSet<(Id, Option<u64>)>,
}

impl Dispatcher {
    pub(crate) fn new(hive: Arc<Hive>) -> Self {
        Self { hive, again: None, timer: None, watched: HashSet::new() }
    }

    fn begin_round(&mut self, ctx: &mut Context<Message>) {
        if let Some(again) = &mut self.again {
            *again = true;
            return;
        }
        self.again = Some(false);
        self.timer.take().into_iter().for_each(|timer| timer.abort());
        let hive = self.hive.clone();
        // It outlives this actor, or a kill could come between a session's start and its place among the bees.
        let round = tokio::spawn(async move { hive.round().await });
        let name = self.hive.name.clone();
        ctx.spawn(async move {
            let next = round.await.map_err(Error::failed).flatten().unwrap_or_else(|error| {
                tracing::warn!(hive = name, "a round failed: {}", error.message);
                Some(apiary_protocol::now() + RETRY)
            });
            Message::RoundEnded(next)
        });
    }

    /// Pokes the hive whenever one of its sessions changes in a way that a round would act on.
    fn watch_bees(&mut self, ctx: &mut Context<Message>) {
        let bees = self.hive.at_work().into_iter();
        let bees: Vec<_> =
            bees.map(|(session, task)| ((session.spec.id, task.place().map(|at| at.1)), session)).collect();
        self.watched.retain(|key| bees.iter().any(|(other, _)| other == key));
        for (_, session) in bees.into_iter().filter(|(key, _)| self.watched.insert(*key)) {
            let hive = self.hive.clone();
            ctx.spawn(async move {
                let mut views = session.watch();
                let is_queen = matches!(crate::Task::of(&session), Some(crate::Task::Queen { .. }));
                let sign = |view: &View| {
                    (view.stored().state, view.held, view.adopting, view.removed, is_queen.then_some(view.context))
                };
                loop {
                    let seen = sign(&views.borrow_and_update());
                    hive.poke();
                    if seen.0.is_final() || seen.3 || views.wait_for(|view| sign(view) != seen).await.is_err() {
                        return Message::Poke;
                    }
                }
            });
        }
    }
}

impl Actor for Dispatcher {
    type Message = Message;

    async fn started(&mut self, ctx: &mut Context<Message>) -> Result<(), Fault> {
        self.begin_round(ctx);
        Ok(())
    }

    async fn handle(&mut self, message: Message, ctx: &mut Context<Message>) -> Result<(), Fault> {
        match message {
            Message::Poke => self.begin_round(ctx),
            Message::RoundEnded(next) => {
                self.watch_bees(ctx);
                if self.again.take() == Some(true) {
                    self.begin_round(ctx);
                } else if let Some(at) = next {
                    let wait = apiary_protocol::sleep_toward(at);
                    self.timer = Some(ctx.spawn(async move {
                        tokio::time::sleep(wait).await;
                        Message::Poke
                    }));
                }
            }
        }
        Ok(())
    }

    /// The hive's record and the latch say what a signal means.
    async fn signal(&mut self, _: Signal, ctx: &mut Context<Message>) -> Result<(), Fault> {
        self.begin_round(ctx);
        Ok(())
    }
}

//! The actor that keeps a board: the one writer of its log.
//!
//! A change is made in memory, stored, and only then answered. Nothing else is served in between, so no one sees what
//! is not on disk. If it cannot be stored, the board is read from the log again.

use std::sync::Arc;

use apiary_board::{Actor, Board, Command, Done, Operation, Stamp};
use apiary_protocol::{Error, Id, Lane, Millis, What};
use apiary_runtime::{Context, Fault, Reply};
use apiary_store::{Letter, Op, StoreError, Subject, Tx};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::hive::Keeping;
use crate::{Hive, Version, blocking, lock};

type Change = Box<dyn FnOnce(&mut Pen) -> Result<Value, Error> + Send>;

pub(crate) enum Message {
    Load,
    Read(Box<dyn FnOnce(&Board) + Send>),
    Change { change: Change, op: Option<Op>, reply: Reply<Result<Value, Error>> },
}

/// The board during one change. All that is submitted with it is stored together.
pub struct Pen<'a> {
    board: &'a mut Board,
    now: Millis,
    written: Written,
}

#[derive(Default)]
pub(crate) struct Written {
    /// A whole log, in place of the one there was.
    imported: Option<Vec<Operation>>,
    operations: Vec<Operation>,
    version: Option<Arc<Version>>,
}

impl<'a> Pen<'a> {
    fn new(board: &'a mut Board, now: Millis) -> Self {
        Self { board, now, written: Written::default() }
    }

    /// An empty board, with the operation that puts its first rules in force.
    pub(crate) fn first_board(version: &Arc<Version>, now: Millis) -> Result<(Board, Written), Error> {
        let mut board = Board::new(version.playbook.clone(), version.digest.clone());
        let mut pen = Pen::new(&mut board, now);
        pen.adopt(version.clone())?;
        let written = pen.written;
        Ok((board, written))
    }

    pub fn board(&self) -> &Board {
        self.board
    }

    pub fn submit(&mut self, actor: &Actor, command: Command) -> Result<Done, Error> {
        // A board has one writer on one machine, so its lease is never handed on.
        let mut done =
            self.board.submit(actor, command, Stamp { id: Id::fresh().to_string(), at: self.now, epoch: 1 })?;
        self.written.operations.extend(done.operation.take());
        Ok(done)
    }

    pub(crate) fn adopt(&mut self, version: Arc<Version>) -> Result<(), Error> {
        let rules = Command::Rules { playbook: version.playbook.clone(), version: version.digest.clone() };
        self.submit(&Actor::Human { name: "operator".into() }, rules)?;
        self.written.version = Some(version);
        Ok(())
    }

    /// Puts a board that was folded from `log` in place of this one, under the rules in force.
    pub(crate) fn replace(&mut self, mut board: Board, log: Vec<Operation>, rules: Arc<Version>) -> Result<(), Error> {
        let mut pen = Pen::new(&mut board, self.now);
        pen.adopt(rules)?;
        self.written = Written { imported: Some(log), ..pen.written };
        *self.board = board;
        Ok(())
    }
}

impl Written {
    fn is_empty(&self) -> bool {
        self.operations.is_empty() && self.version.is_none()
    }

    pub(crate) fn store(&self, tx: &mut Tx, number: u64, hive: Subject) -> Result<(), StoreError> {
        if self.imported.is_some() {
            tx.clear_board(number)?;
        }
        for operation in self.imported.iter().flatten().chain(&self.operations) {
            tx.append(number, operation.seq, &serde_json::to_string(operation)?)?;
        }
        for operation in &self.operations {
            for (item, text) in operation.summaries() {
                tx.event(Some(hive), &What::Board { operation: operation.seq, item, text })?;
            }
            for text in operation.notices() {
                tx.post(&Letter { from: Some(hive), to: None, lane: Lane::NextTurn, text: &text })?;
            }
        }
        if let Some(version) = &self.version {
            tx.set_hive_version(number, &serde_json::to_string(version)?)?;
        }
        Ok(())
    }
}

impl Hive {
    pub async fn read<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Board) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.ask(|reply| Message::Read(Box::new(|board| reply.send(look(board))))).await
    }

    /// Returns once what `change` submitted is on disk. If `op` has been done, gives its first reply instead.
    pub async fn change<R: Serialize + DeserializeOwned>(
        &self,
        op: Option<Op>,
        change: impl FnOnce(&mut Pen) -> Result<R, Error> + Send + 'static,
    ) -> Result<R, Error> {
        let change: Change = Box::new(|pen| serde_json::to_value(change(pen)?).map_err(Error::failed));
        serde_json::from_value(self.ask(|reply| Message::Change { change, op, reply }).await?).map_err(Error::failed)
    }

    /// A command of the kernel's own. One that is stale or repeated changes nothing.
    pub(crate) async fn tell(&self, command: Command) -> Result<(), Error> {
        self.change(None, move |pen| pen.submit(&Actor::Kernel, command).map(drop)).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        message: impl FnOnce(Reply<Result<T, Error>>) -> Message,
    ) -> Result<T, Error> {
        let mut failed = self.failed.subscribe();
        let why = async { failed.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()) };
        tokio::select! {
            biased;
            Some(why) = why => Err(Error::failed(format!("the hive {} is down: {why}", self.name))),
            reply = self.ledger.call(Lane::NextTurn, message) => reply.map_err(|_| Error::busy(&self.name))?,
        }
    }

    pub(crate) fn give_up(self: &Arc<Self>, why: &str) {
        let text = format!("its actors failed: {why}. `keeper restart /hives/{}` revives them", self.name);
        self.failed.send_replace(Some(text.clone()));
        let hive = self.clone();
        tokio::spawn(async move {
            let store = hive.yard.site.store.clone();
            store
                .write(move |tx| {
                    tx.post(&Letter { from: Some(hive.subject()), to: None, lane: Lane::NextTurn, text: &text })
                })
                .await
        });
    }

    /// The log, up to and with the operation `last`.
    pub(crate) async fn log(&self, number: u64, last: u64) -> Result<Vec<Operation>, Error> {
        let (mut log, mut after) = (Vec::new(), 0);
        loop {
            let mut page = self.yard.site.store.read(move |tx| tx.operations_after(number, after)).await?;
            page.retain(|(seq, _)| *seq <= last);
            let Some(&(seq, _)) = page.last() else { return Ok(log) };
            after = seq;
            let parse = |(_, json): (u64, String)| serde_json::from_str::<Operation>(&json).map_err(StoreError::from);
            log.extend(blocking(move || Ok(page.into_iter().map(parse).collect::<Result<Vec<_>, _>>()?)).await?);
        }
    }
}

pub(crate) struct Ledger {
    hive: Arc<Hive>,
    /// `None` until it is read from the log.
    board: Option<Board>,
}

impl Ledger {
    pub(crate) fn new(hive: Arc<Hive>) -> Self {
        Self { hive, board: None }
    }

    async fn load(hive: &Hive) -> Result<Board, Error> {
        let number = match &hive.keeping {
            Keeping::Stored(number) => *number,
            Keeping::Dreamt(dream) => return dream.take_board(),
        };
        // These reads queue behind any write that the last incarnation had sent.
        let version = hive.yard.site.store.read(move |tx| {
            let json = tx.hive_version(number)?.ok_or_else(|| Error::failed("the hive has been removed"))?;
            Ok(serde_json::from_str::<Arc<Version>>(&json)?)
        });
        let (version, log) = (version.await?, hive.log(number, u64::MAX).await?);
        *lock(&hive.version) = version.clone();
        blocking(move || Ok(Board::replay(version.playbook.clone(), version.digest.clone(), log.into_iter()))).await
    }

    /// Puts the board back only if it is what the log says.
    async fn change(&mut self, mut board: Board, change: Change, op: Option<Op>) -> Result<Value, Error> {
        let (hive, store) = (self.hive.clone(), self.hive.yard.site.store.clone());
        let asked = op.clone();
        let earlier = if op.is_some() { store.read(move |tx| tx.replay(asked.as_ref())).await } else { Ok(None) };
        if let Some(earlier) = earlier.transpose() {
            self.board = Some(board);
            return earlier;
        }
        let mut pen = Pen::new(&mut board, hive.now());
        let outcome = change(&mut pen);
        let (written, done) = (pen.written, op.zip(outcome.clone().ok()));
        if let Keeping::Stored(number) = hive.keeping
            && (!written.is_empty() || done.is_some())
        {
            let write = store.write(move |tx| {
                written.store(tx, number, hive.subject())?;
                done.map_or(Ok(()), |(op, reply)| tx.remember(Some(&op), &reply))?;
                Ok(written.version)
            });
            if let Some(version) = write.await? {
                *lock(&self.hive.version) = version;
            }
            self.hive.poke();
        }
        self.board = Some(board);
        outcome
    }
}

impl apiary_runtime::Actor for Ledger {
    type Message = Message;

    async fn started(&mut self, ctx: &mut Context<Message>) -> Result<(), Fault> {
        self.hive.failed.send_replace(None);
        // Not here, or a long log would hold up the node's start.
        ctx.post(Message::Load);
        Ok(())
    }

    async fn handle(&mut self, message: Message, _: &mut Context<Message>) -> Result<(), Fault> {
        let board = match self.board.take() {
            Some(board) => board,
            None => Self::load(&self.hive).await?,
        };
        match message {
            Message::Load => self.board = Some(board),
            Message::Read(look) => look(self.board.insert(board)),
            Message::Change { change, op, reply } => reply.send(self.change(board, change, op).await),
        }
        Ok(())
    }

    fn label(message: &Message) -> &'static str {
        match message {
            Message::Load => "load",
            Message::Read(_) => "read",
            Message::Change { .. } => "change",
        }
    }
}

//! Holds the bee before each decision, until the body has brought in what is new.
//!
//! So news never comes in the middle of a step: what the log has before a decision is what the model was shown.

use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use apiary_bee::{BeeId, Fault, Host, Pending, Recovery, Turn, llm};
use apiary_harness::{Failure, FailureKind};
use apiary_protocol::actions::Allowance;
use tokio::sync::watch;

use crate::Node;

/// Why a turn cannot go on. The node decides whether and when there is another.
#[derive(Clone)]
pub(crate) struct Halt(pub Failure);

impl<E: Into<Fault>> From<E> for Halt {
    fn from(error: E) -> Self {
        Self::of(&error.into())
    }
}

impl Halt {
    fn of(error: &Fault) -> Self {
        let kind = match error.downcast_ref::<llm::Error>().map(|error| error.kind) {
            Some(llm::ErrorKind::Key) => FailureKind::Login,
            Some(llm::ErrorKind::Limited(pause)) => {
                let millis = pause.and_then(|pause| u64::try_from(pause.as_millis()).ok());
                FailureKind::Limited { until_ms: millis.map(|millis| apiary_protocol::now().saturating_add(millis)) }
            }
            Some(llm::ErrorKind::Other) | None => FailureKind::Other,
        };
        Self(Failure { kind, message: error.to_string() })
    }
}

#[derive(Clone)]
pub(crate) struct Gate {
    node: Arc<dyn Node>,
    /// The length of log with which the bee may decide. Every step adds to the log, so this lets one through.
    open_at: Arc<AtomicUsize>,
    held: watch::Sender<Option<Result<(), Halt>>>,
}

impl Gate {
    pub(crate) fn new(node: Arc<dyn Node>) -> Self {
        Self { node, open_at: Arc::new(usize::MAX.into()), held: watch::Sender::new(None) }
    }

    /// For a bee that is paused. It may then decide once if its log has this many notes, and with `None` not at all.
    pub(crate) fn set(&self, notes: Option<usize>) {
        self.open_at.store(notes.unwrap_or(usize::MAX), Ordering::Relaxed);
        self.held.send_replace(None);
    }

    /// Waits until the bee is held: before a decision, or because it could not get one.
    pub(crate) async fn reached(&self) -> Result<(), Halt> {
        self.held.subscribe().wait_for(Option::is_some).await?.clone().unwrap_or(Ok(()))
    }

    /// It ends only by being dropped, when the body pauses the run.
    async fn hold<T>(&self, why: Result<(), Halt>) -> T {
        self.held.send_replace(Some(why));
        pending().await
    }
}

impl Host for Gate {
    fn allow<'a>(&'a self, turn: &'a Turn) -> Pending<'a, Result<(), String>> {
        Box::pin(async move {
            if turn.view.log.len() != self.open_at.load(Ordering::Relaxed) {
                return self.hold(Ok(())).await;
            }
            match self.node.ask(Allowance {}, Some(format!("decision {}", turn.step))).await {
                Ok(true) => Ok(()),
                Ok(false) => Err("Its tree of sessions used up its decisions (max_decisions in keeper.toml).".into()),
                Err(error) => self.hold(Err(error.into())).await,
            }
        })
    }

    fn mind_failed<'a>(&'a self, _: &'a BeeId, error: &'a Fault) -> Pending<'a, Recovery> {
        Box::pin(self.hold(Err(Halt::of(error))))
    }
}

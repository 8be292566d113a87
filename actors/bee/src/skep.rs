//! How a run is described and started.

use std::any::Any;
use std::sync::Arc;

use apiary_runtime::{Supervisor, Tree};
use serde::Serialize;
use serde_json::Value;
use tokio::sync::{Notify, watch};

use crate::actor::{Worker, seats};
use crate::bee::Member;
use crate::cell::Room;
use crate::colony::{BeeTypes, Colony, Mode, Terms};
use crate::dispatch::{Door, SCOUT, entry};
use crate::journal::{Fact, stored};
use crate::mind::AnyMind;
use crate::render::{self, Renderer};
use crate::{
    Ask, Bee, BeeId, Birth, Card, Cell, Comb, Error, Event, Grant, Host, Journal, Mind, Pending, Run, State, View,
};

/// A mind, the cells that a queen can send bees to, and the bee types. It can run any number of goals.
#[derive(Clone)]
#[must_use]
pub struct Skep {
    mind: Arc<dyn AnyMind>,
    doors: Vec<Door>,
    bee_types: BeeTypes,
    renderer: Arc<Renderer>,
}

impl Skep {
    /// A skep with no cells, the [default renderer](render::plain), and the bee types `scout` (the key `read`) and
    /// `worker` (`read` and `write`).
    pub fn new(mind: impl Mind) -> Skep {
        let skep = Skep {
            mind: Arc::new(mind),
            doors: Vec::new(),
            bee_types: BeeTypes::new(),
            renderer: Arc::new(render::plain),
        };
        skep.bee_types(&[(SCOUT, &["read"]), ("worker", &["read", "write"])])
    }

    /// Lets the queen dispatch bees into `cell`, which they enter with `input`. They are scouts unless she says
    /// otherwise.
    pub fn cell<S: State, I: Serialize>(self, cell: &Cell<S, I>, input: I) -> Skep {
        self.cell_as(cell, input, SCOUT)
    }

    /// As [`cell`](Self::cell), with another bee type for its default.
    pub fn cell_as<S: State, I: Serialize>(mut self, cell: &Cell<S, I>, input: I, bee_type: &str) -> Skep {
        self.doors.push(Door { room: cell.room(), input: stored(input), bee_type: bee_type.into() });
        self
    }

    /// Replaces the bee types: each is a name for a set of keys. By default the queen holds the keys of them all.
    pub fn bee_types(mut self, types: &[(&str, &[&str])]) -> Skep {
        let owned = |(name, keys): &(&str, &[&str])| (name.to_string(), keys.iter().map(ToString::to_string).collect());
        self.bee_types = types.iter().map(owned).collect();
        self
    }

    /// Replaces what draws [`Turn::text`](crate::Turn::text).
    pub fn renderer(mut self, renderer: impl Fn(&View, &[Card]) -> String + Send + Sync + 'static) -> Skep {
        self.renderer = Arc::new(renderer);
        self
    }

    /// A run whose queen has this goal. Await it for the comb, or [start](Launch::start) it for a handle.
    pub fn run(&self, goal: impl Into<String>) -> Launch {
        let keys = self.bee_types.values().flatten().cloned().collect();
        let names: Vec<_> = self.bee_types.keys().map(String::as_str).collect();
        Launch {
            goal: goal.into(),
            mind: self.mind.clone(),
            room: entry(self.doors.clone(), &names).room(),
            input: Ok(Value::Null),
            ask: Ask { keys: Some(keys), depth: Some(8), fan_out: Some(16), ..Ask::default() },
            mode: Mode::Running,
            terms: Terms {
                renderer: self.renderer.clone(),
                bee_types: self.bee_types.clone(),
                ancestors: Vec::new(),
                max_steps: 50,
                max_decisions: u64::MAX,
                context: Box::new(()),
                journal: None,
                host: Arc::new(()),
                observer: None,
            },
        }
    }
}

/// A run that is yet to start. A bee that reaches a limit is `blocked`, and its summary says which.
#[must_use = "await it, or call `start`"]
pub struct Launch {
    goal: String,
    mind: Arc<dyn AnyMind>,
    room: Arc<dyn Room>,
    input: Result<Value, String>,
    ask: Ask,
    mode: Mode,
    terms: Terms,
}

impl Launch {
    /// Puts the queen in this cell. Default: one that lists the skep's cells, and offers `dispatch` and `dispatch_all`.
    pub fn inside<S: State, I: Serialize>(mut self, cell: &Cell<S, I>, input: I) -> Launch {
        (self.room, self.input) = (cell.room(), stored(input));
        self
    }

    /// How many decisions each bee may make; a queen's count starts afresh when mail wakes her. Default: 50.
    pub fn max_steps(mut self, steps: u32) -> Launch {
        self.terms.max_steps = steps;
        self
    }

    /// How many decisions the whole tree may make. Default: no limit.
    pub fn max_decisions(mut self, decisions: u64) -> Launch {
        self.terms.max_decisions = decisions;
        self
    }

    /// How many tokens the whole tree may use: the budget in the queen's grant. Default: no limit.
    pub fn max_tokens(mut self, tokens: u64) -> Launch {
        self.ask.budget = Some(tokens);
        self
    }

    /// How many children of one bee are at work at a time. Default: 16.
    pub fn fan_out(mut self, children: u32) -> Launch {
        self.ask.fan_out = Some(children);
        self
    }

    /// How many levels there may be below the queen. Default: 8.
    pub fn depth(mut self, levels: u32) -> Launch {
        self.ask.depth = Some(levels);
        self
    }

    /// The queen's keys. Default: those of all the bee types.
    pub fn keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Launch {
        self.ask.keys = Some(keys.into_iter().map(Into::into).collect());
        self
    }

    /// The queen's whole grant, in place of the keys, tokens, fan-out and depth set so far.
    pub fn grant(mut self, grant: &Grant) -> Launch {
        self.ask = grant.into();
        self
    }

    /// Goals above the queen's own, the highest first, for a run that is part of a larger tree.
    pub fn ancestors(mut self, goals: impl IntoIterator<Item = impl Into<Arc<str>>>) -> Launch {
        self.terms.ancestors = goals.into_iter().map(Into::into).collect();
        self
    }

    /// What every action can read as [`Ctx::context`](crate::Ctx::context). No mind sees it, and it is not journalled.
    pub fn context(mut self, context: impl Any + Send + Sync) -> Launch {
        self.terms.context = Box::new(context);
        self
    }

    /// Writes the run down. If the journal holds a run, that one goes on, under the limits and the grant given now; its
    /// goal must be the one given, at first or by a revision.
    pub fn journal(mut self, journal: impl Journal) -> Launch {
        self.terms.journal = Some(Box::new(journal));
        self
    }

    /// Lets a host take over the allowance and failures of minds.
    pub fn host(mut self, host: impl Host) -> Launch {
        self.terms.host = Arc::new(host);
        self
    }

    /// Calls `observer` with each event and the bee that it is about. It must not block.
    pub fn on_event(mut self, observer: impl Fn(&BeeId, Event<'_>) + Send + Sync + 'static) -> Launch {
        self.terms.observer = Some(Box::new(observer));
        self
    }

    /// Starts it parked, so that mail or a revised goal can come before its first step.
    pub fn parked(mut self) -> Launch {
        self.mode = Mode::Parked;
        self
    }

    /// Starts the run, on a tokio runtime that has the time driver.
    pub async fn start(self) -> Result<Run, Error> {
        let Launch { goal, mind, room, input, ask, mode, terms } = self;
        let (grant, input) = (Arc::new(Grant::root().narrow(&ask)?), input.map_err(Error::Input)?);
        let records = terms.journal.as_ref().map(|journal| journal.read()).transpose()?.unwrap_or_default();
        let had_goal = records.iter().any(|record| matches!(&record.fact, Fact::Revised(had) if **had == goal));
        let known = Member::replay(records)?;
        if let Some(Birth { id, cell, goal: first, .. }) = known.as_ref().map(|queen| &*queen.birth)
            && (cell != room.name() || !(had_goal || **first == goal))
        {
            return Err(Error::Diverged(id.clone()));
        }
        let decisions = known.as_deref().map_or(0, |queen| Bee::of(queen).decisions()).into();
        let tree = Tree::start(Supervisor::one_for_one(), Grant::root()).await.map_err(|_| Error::Stopped)?;
        let colony = Arc::new(Colony { terms, tree, mode: watch::Sender::new(mode), decisions, calmer: Notify::new() });
        let closing = crate::run::Closing(colony.clone());
        let birth =
            Birth { id: BeeId::queen(), cell: room.name().clone(), input, goal: goal.into(), grant: grant.clone() };
        let queen = known.map_or_else(|| colony.bear(Arc::new(birth), None), Ok)?;
        Worker { colony, bee: queen.clone(), room, mind, seats: seats(&grant), grant, parent: None }
            .start(None)
            .await?;
        Ok(Run::new(closing, queen))
    }
}

impl IntoFuture for Launch {
    type Output = Result<Comb, Error>;
    type IntoFuture = Pending<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.start().await?.finished().await })
    }
}

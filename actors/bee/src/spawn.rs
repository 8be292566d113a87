//! The one way in which a child comes to be. Asking again for the same child finds it, at work or finished.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::Value;

use crate::actor::{Worker, seats};
use crate::cell::Room;
use crate::ctx::Deed;
use crate::mind::AnyMind;
use crate::{Ask, BeeId, Birth, Error, Event, Finish, Mind, Pending, Refusal, lock};

/// A child that is yet to start. By default it has its parent's keys and mind.
///
/// Awaiting it gives its result, which is `failed` if it failed; an error means that it does not exist. While the
/// parent's fan-out is used up, it waits its turn.
#[must_use = "a child starts when it is awaited"]
pub struct Spawn {
    deed: Arc<Deed>,
    id: BeeId,
    room: Arc<dyn Room>,
    input: Result<Value, String>,
    goal: String,
    ask: Ask,
    bee_type: Option<String>,
    mind: Option<Arc<dyn AnyMind>>,
}

/// Runs children in parallel, as many at a time as their parent's fan-out allows, and gives their results in order.
pub fn all(children: impl IntoIterator<Item = Spawn>) -> Pending<'static, Vec<Result<Finish, Error>>> {
    Box::pin(join_all(children.into_iter().map(Spawn::into_future)))
}

impl Spawn {
    pub(crate) fn new(
        deed: Arc<Deed>,
        id: BeeId,
        room: Arc<dyn Room>,
        input: Result<Value, String>,
        goal: String,
    ) -> Spawn {
        Spawn { deed, id, room, input, goal, ask: Ask::default(), bee_type: None, mind: None }
    }

    /// Gives it the keys of a [bee type](crate::Skep::bee_types), unless [`keys`](Self::keys) are given too.
    pub fn bee_type(mut self, name: impl Into<String>) -> Spawn {
        self.bee_type = Some(name.into());
        self
    }

    /// Gives it these keys.
    pub fn keys(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Spawn {
        self.ask.keys = Some(keys.into_iter().map(Into::into).collect());
        self
    }

    /// Narrows any part of its grant. `budget` is in tokens, for it and all below it.
    pub fn ask(mut self, ask: Ask) -> Spawn {
        self.ask = Ask { keys: ask.keys.or(self.ask.keys), ..ask };
        self
    }

    /// Gives it, and by default its own children, another mind.
    pub fn mind(mut self, mind: impl Mind) -> Spawn {
        self.mind = Some(Arc::new(mind));
        self
    }

    async fn run(self) -> Result<Finish, Error> {
        let Spawn { deed, id, room, input, goal, mut ask, bee_type, mind } = self;
        let parent = &deed.worker;
        let (colony, terms) = (&parent.colony, &parent.colony.terms);
        let known = parent.bee.child(&id);
        let (birth, grant) = match &known {
            Some(child) if *child.birth.goal != goal || child.birth.cell != *room.name() => {
                return Err(Error::Diverged(id));
            }
            Some(child) => (child.birth.clone(), Arc::new(parent.grant.intersect(&child.birth.grant))),
            None => {
                if let (None, Some(asked)) = (&ask.keys, bee_type) {
                    let Some(keys) = terms.bee_types.get(&asked) else {
                        let known = terms.bee_types.keys().cloned().collect::<Vec<_>>().join(", ");
                        return Err(Error::NoSuchType { asked, known });
                    };
                    ask.keys = Some(BTreeSet::from_iter(keys.iter().cloned()));
                }
                let grant = Arc::new(parent.grant.narrow(&ask)?);
                let input = input.map_err(Error::Input)?;
                let birth = Birth { id, cell: room.name().clone(), input, goal: goal.into(), grant: grant.clone() };
                (Arc::new(birth), grant)
            }
        };

        let _awaiting = colony.count(&parent.bee.awaiting);
        let under_way = known.clone().filter(|child| {
            let finished = child.life().result.is_some();
            finished || lock(&child.post).address.is_some()
        });
        let child = match under_way {
            Some(child) => child,
            None => {
                if parent.grant.fan_out() == Some(0) {
                    return Err(Refusal::TooMany { held: 0 }.into());
                }
                let seat = parent.seats.clone().acquire_owned().await.map_err(|_| Error::Stopped)?;
                let child = match known {
                    Some(child) => child,
                    None => colony
                        .bear(birth.clone(), Some(&parent.bee))
                        .inspect(|_| colony.emit(&parent.bee, Event::Spawn(&birth)))?,
                };
                let (bee, mind) = (child.clone(), mind.unwrap_or_else(|| parent.mind.clone()));
                let (colony, parent) = (colony.clone(), Some(parent.clone()));
                Worker { colony, bee, room, mind, seats: seats(&grant), grant, parent }.start(Some(seat)).await?;
                child
            }
        };
        let result = child.until(|life| life.result.clone()).await;
        // A paused parent counts as quiet only while it waits here.
        colony.running().await?;
        Ok(result)
    }
}

impl IntoFuture for Spawn {
    type Output = Result<Finish, Error>;
    type IntoFuture = Pending<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

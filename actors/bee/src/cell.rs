//! A reusable room. It holds no state of its own: each bee that enters has its own, which is kept as JSON.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::action::{RESOLVE, RESOLVE_CARD};
use crate::ctx::Deed;
use crate::journal::stored;
use crate::{Action, Card, Ctx, Fault, Grant, Pending, arguments};

/// What a cell's state must be. Any such type is one. Its JSON may nest 100 levels deep.
pub trait State: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<S: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> State for S {}

/// A room whose state is `S`, and which is entered with an `I`. A clone is the same room.
#[must_use]
pub struct Cell<S, I = S> {
    plan: Arc<Plan<S>>,
    input: PhantomData<fn(I)>,
}

type Enter = dyn Fn(Value) -> Pending<'static, Result<Value, Fault>> + Send + Sync;

#[derive(Clone)]
struct Plan<S> {
    name: Arc<str>,
    describe: String,
    needs: Vec<String>,
    enter: Option<Arc<Enter>>,
    show: Arc<dyn Fn(&S) -> String + Send + Sync>,
    actions: Vec<Action<S>>,
}

impl<S: State> Cell<S> {
    /// A cell whose content is drawn by `show`. A bee's state in it starts as the input that it enters with.
    pub fn new(name: &str, show: impl Fn(&S) -> String + Send + Sync + 'static) -> Cell<S> {
        let (name, show) = (name.into(), Arc::new(show));
        let plan = Plan { name, describe: String::new(), needs: Vec::new(), enter: None, show, actions: Vec::new() };
        Cell { plan: Arc::new(plan), input: PhantomData }
    }

    /// Sets the state up from the input. An error is the bee's `failed` result. A crash can make it run twice.
    pub fn enter<I, F>(mut self, enter: impl Fn(I) -> F + Send + Sync + 'static) -> Cell<S, I>
    where
        I: DeserializeOwned,
        F: Future<Output = Result<S, Fault>> + Send + 'static,
    {
        Arc::make_mut(&mut self.plan).enter = Some(Arc::new(move |input| {
            let entering = serde_json::from_value(input).map(&enter);
            Box::pin(async { Ok(stored(entering?.await?)?) })
        }));
        Cell { plan: self.plan, input: PhantomData }
    }
}

impl<S: State, I> Cell<S, I> {
    /// Says what it is for, to a queen who chooses among cells.
    pub fn describe(mut self, text: &str) -> Self {
        Arc::make_mut(&mut self.plan).describe = text.into();
        self
    }

    /// Keeps its content from a bee that lacks one of these keys: such a bee does not enter, and is `blocked`.
    pub fn needs(mut self, keys: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Arc::make_mut(&mut self.plan).needs.extend(keys.into_iter().map(Into::into));
        self
    }

    /// Offers an action.
    ///
    /// # Panics
    /// If the cell has one of that name already. Every cell has `resolve`.
    pub fn does(mut self, action: Action<S>) -> Self {
        let (Plan { name: cell, actions, .. }, name) = (Arc::make_mut(&mut self.plan), &action.card.name);
        let taken = &**name == RESOLVE || actions.iter().any(|other| other.card.name == *name);
        assert!(!taken, "the cell `{cell}` already has an action `{name}`; give this one another name");
        actions.push(action);
        self
    }

    pub(crate) fn room(&self) -> Arc<dyn Room> {
        self.plan.clone()
    }
}

impl<S, I> Clone for Cell<S, I> {
    fn clone(&self) -> Self {
        Cell { plan: self.plan.clone(), input: PhantomData }
    }
}

/// A cell with its types erased.
pub(crate) trait Room: Send + Sync {
    fn name(&self) -> &Arc<str>;
    fn describe(&self) -> &str;
    fn needs(&self) -> &[String];
    fn enter(&self, input: Value) -> Pending<'static, Result<Value, Fault>>;
    /// Reads a stored state. A live bee goes through this too, so it behaves as one read back from a journal does.
    fn visit(self: Arc<Self>, state: &Value) -> Result<Box<dyn Visit>, serde_json::Error>;
}

/// A cell in one state.
pub(crate) trait Visit: Send + Sync {
    fn show(&self) -> String;
    fn cards(&self, grant: &Grant) -> Vec<Card>;
    fn is_repeatable(&self, action: &str) -> bool;
    /// Runs an action if this bee may. What it did is left in `deed`.
    fn act<'a>(&'a self, action: &'a str, args: &'a Value, deed: &'a Arc<Deed>) -> Pending<'a, Result<(), String>>;
}

impl<S: State> Room for Plan<S> {
    fn name(&self) -> &Arc<str> {
        &self.name
    }

    fn describe(&self) -> &str {
        &self.describe
    }

    fn needs(&self) -> &[String] {
        &self.needs
    }

    fn enter(&self, input: Value) -> Pending<'static, Result<Value, Fault>> {
        match &self.enter {
            Some(enter) => enter(input),
            None => Box::pin(async { Ok(input) }),
        }
    }

    fn visit(self: Arc<Self>, state: &Value) -> Result<Box<dyn Visit>, serde_json::Error> {
        Ok(Box::new(Stay { state: Arc::new(S::deserialize(state)?), plan: self }))
    }
}

struct Stay<S> {
    plan: Arc<Plan<S>>,
    state: Arc<S>,
}

impl<S> Stay<S> {
    fn find(&self, name: &str) -> Option<&Action<S>> {
        self.plan.actions.iter().find(|action| &*action.card.name == name)
    }
}

impl<S: State> Visit for Stay<S> {
    fn show(&self) -> String {
        (self.plan.show)(&self.state)
    }

    fn cards(&self, grant: &Grant) -> Vec<Card> {
        let own = self.plan.actions.iter().filter_map(|action| action.offer(&self.state, grant));
        own.chain([RESOLVE_CARD.clone()]).collect()
    }

    fn is_repeatable(&self, action: &str) -> bool {
        self.find(action).is_some_and(|action| action.repeatable)
    }

    fn act<'a>(&'a self, name: &'a str, args: &'a Value, deed: &'a Arc<Deed>) -> Pending<'a, Result<(), String>> {
        Box::pin(async move {
            let offered = self.find(name).and_then(|action| Some((action, action.offer(&self.state, &deed.grant)?)));
            // A locked action gets the answer of one that does not exist, so that asking reveals nothing.
            let Some((action, card)) = offered else {
                let names: Vec<_> = self.cards(&deed.grant).into_iter().map(|card| card.name).collect();
                return Err(format!("there is no such action here; choose one of: {}", names.join(", ")));
            };
            if let Some(why) = card.unavailable {
                return Err(format!("it is not available: {why}"));
            }
            let ctx = Ctx::new(deed.clone(), self.state.clone());
            let running = (action.body)(arguments::coerce(&card.schema, args), ctx.clone());
            let ran = running.map_err(|error| format!("bad arguments: {error}"))?.await;
            let state = ctx.state();
            if !Arc::ptr_eq(&state, &self.state) {
                // A state that cannot be read back, such as one with a NaN, would end the bee at its next step.
                let json =
                    stored(&*state).and_then(|json| S::deserialize(&json).map(|_| json).map_err(|e| e.to_string()));
                deed.effects().state = Some(json.map_err(|error| format!("its state cannot be stored: {error}"))?);
            }
            ran.map_err(|error| error.to_string())
        })
    }
}

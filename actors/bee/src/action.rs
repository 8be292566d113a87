//! What can be done in a cell, and the card by which a mind knows of it.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Ctx, Fault, Finish, Grant, Outcome, Pending, State, arguments};

pub(crate) const RESOLVE: &str = "resolve";

type Body<S> = dyn Fn(Value, Ctx<S>) -> Result<Pending<'static, Result<(), Fault>>, serde_json::Error> + Send + Sync;
type Test<S, T> = Option<Arc<dyn Fn(&S) -> T + Send + Sync>>;

/// Something to do in a cell whose state is `S`.
#[derive(Clone)]
#[must_use = "give it to `Cell::does`"]
pub struct Action<S> {
    pub(crate) card: Card,
    pub(crate) body: Arc<Body<S>>,
    pub(crate) repeatable: bool,
    spawning: bool,
    locks: Vec<String>,
    when: Test<S, bool>,
    available: Test<S, Result<(), String>>,
}

impl<S: State> Action<S> {
    /// An action whose arguments are `A`: a struct with named fields, whose doc comments the mind reads, or `()`.
    ///
    /// An error from `run` becomes a note, and the bee goes on. What it changed or observed before the error stands.
    pub fn new<A, F>(name: &str, describe: &str, run: impl Fn(A, Ctx<S>) -> F + Send + Sync + 'static) -> Action<S>
    where
        A: DeserializeOwned + JsonSchema,
        F: Future<Output = Result<(), Fault>> + Send + 'static,
    {
        let body: Arc<Body<S>> = Arc::new(move |args, ctx| {
            // `()` is read from null, and from no object.
            let args = serde_json::from_value(args).or_else(|error| A::deserialize(Value::Null).map_err(|_| error))?;
            Ok(Box::pin(run(args, ctx)))
        });
        let card = Card::new(name, describe, arguments::schema::<A>());
        Action { card, body, repeatable: false, spawning: false, locks: Vec::new(), when: None, available: None }
    }

    /// Replaces the [schema](Card::schema) of its arguments, for an action that learns it at run time and takes a
    /// [`Value`].
    pub fn schema(mut self, schema: Value) -> Action<S> {
        self.card.schema = Arc::new(schema);
        self
    }

    /// Hides it from every bee that lacks one of these keys.
    pub fn locks(mut self, locks: impl IntoIterator<Item = impl Into<String>>) -> Action<S> {
        self.locks.extend(locks.into_iter().map(Into::into));
        self
    }

    /// Hides it in the states of which `test` is false.
    pub fn when(mut self, test: impl Fn(&S) -> bool + Send + Sync + 'static) -> Action<S> {
        self.when = Some(Arc::new(test));
        self
    }

    /// Lists it but refuses it, in the states for which `test` gives a reason.
    pub fn available(mut self, test: impl Fn(&S) -> Result<(), String> + Send + Sync + 'static) -> Action<S> {
        self.available = Some(Arc::new(test));
        self
    }

    /// Says that running it twice does no harm, so that it is run again if a crash or an estop catches it.
    pub fn repeatable(mut self) -> Action<S> {
        self.repeatable = true;
        self
    }

    /// Hides it from a bee that may have no children.
    pub(crate) fn spawning(mut self) -> Action<S> {
        self.spawning = true;
        self
    }

    /// Its card, unless it is hidden from this bee in this state.
    pub(crate) fn offer(&self, state: &S, grant: &Grant) -> Option<Card> {
        let childless = grant.depth() == Some(0) || grant.fan_out() == Some(0);
        let visible = !(self.spawning && childless)
            && self.locks.iter().all(|lock| grant.opens(&[lock]))
            && self.when.as_ref().is_none_or(|f| f(state));
        let unavailable = || self.available.as_ref().and_then(|test| test(state).err());
        visible.then(|| Card { unavailable: unavailable(), ..self.card.clone() })
    }
}

/// An action, as a mind sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Card {
    /// What a [`Decision`](crate::Decision) calls it.
    pub name: Arc<str>,
    /// What it does.
    pub describe: Arc<str>,
    /// A JSON Schema of its arguments: `type` is `object`, with `properties` and perhaps `required`.
    pub schema: Arc<Value>,
    /// Why it would be refused now, if it would.
    pub unavailable: Option<String>,
}

impl Card {
    fn new(name: &str, describe: &str, schema: Value) -> Card {
        Card { name: name.into(), describe: describe.into(), schema: Arc::new(schema), unavailable: None }
    }
}

/// The action that every cell has.
pub(crate) static RESOLVE_CARD: LazyLock<Card> = LazyLock::new(|| {
    let outcomes = [Outcome::Succeeded, Outcome::Partial, Outcome::NotFound, Outcome::Blocked, Outcome::Failed];
    let properties = json!({
        "outcome": { "type": "string", "enum": outcomes },
        "summary": { "type": "string", "description": "The answer in full: it is all that your parent will read." },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["outcome", "summary"] });
    Card::new(RESOLVE, "Finish, and report your result.", schema)
});

/// The result in the arguments of `resolve`. An outcome that is none of the five is `blocked`.
pub(crate) fn resolution(args: &Value) -> Result<Finish, serde_json::Error> {
    #[derive(Deserialize)]
    struct Resolve {
        outcome: String,
        summary: String,
    }
    let Resolve { outcome, summary } = serde_json::from_value(arguments::coerce(&RESOLVE_CARD.schema, args))?;
    let outcome = serde_json::from_value(outcome.trim().to_lowercase().replace([' ', '-'], "_").into());
    Ok(Finish { outcome: outcome.unwrap_or(Outcome::Blocked), summary })
}

//! A mind that asks a language model, at an OpenAI-compatible or an Anthropic endpoint.
//!
//! ```no_run
//! use apiary_bee::Skep;
//! use apiary_bee::llm::{Api, Endpoint, LlmMind};
//!
//! # fn main() -> Result<(), apiary_bee::llm::Error> {
//! let skep = Skep::new(LlmMind::new(Endpoint::new(Api::OpenAi, "http://127.0.0.1:8080", "local"))?);
//! # Ok(()) }
//! ```
//!
//! Each decision is one request, with a system text and the rendered view: no conversation is kept. A reply with no
//! decision in it is a [`MindError::BadReply`]. With no reply, the [`MindError::Failed`] holds an [`Error`].

use apiary_llm::{Action, Answer, Client, Question};
pub use apiary_llm::{Api, Endpoint, Error, ErrorKind, Form};

use crate::action::RESOLVE;
use crate::{Card, Decision, Mind, MindError, Turn, Usage};

const SYSTEM: &str = "You work towards a goal, one action at a time. Each message is all that you know: where you are, \
                      your goal, and notes on what you have done. When the goal is met or cannot be, choose resolve.";

/// What happens during a decision and is no part of it.
#[derive(Clone, Copy, Debug)]
pub enum Aside<'a> {
    /// A request is made again, or in another form.
    Retry(&'a str),
    /// The model wrote this besides its decision, or in place of one.
    Said(&'a str),
    /// A reply has come, at this cost.
    Used(Usage),
}

/// A model as a mind. Any number of bees can share one.
pub struct LlmMind {
    client: Client,
    system: String,
    listener: Box<dyn Fn(Aside<'_>) + Send + Sync>,
}

impl LlmMind {
    /// Checks the URL and the key, and sends nothing yet.
    pub fn new(endpoint: Endpoint) -> Result<LlmMind, Error> {
        Ok(LlmMind { client: Client::new(endpoint)?, system: SYSTEM.into(), listener: Box::new(|_| ()) })
    }

    /// Adds to the system text.
    #[must_use]
    pub fn instructions(self, text: &str) -> LlmMind {
        LlmMind { system: format!("{}\n\n{text}", self.system), ..self }
    }

    /// Calls `listener` with each aside. It must not block.
    #[must_use]
    pub fn on_aside(self, listener: impl Fn(Aside<'_>) + Send + Sync + 'static) -> LlmMind {
        LlmMind { listener: Box::new(listener), ..self }
    }
}

fn offer(Card { name, describe, schema, .. }: &Card) -> Action {
    let mut schema = (**schema).clone();
    if &**name == RESOLVE {
        // An empty summary is refused, and a small model writes one unless its grammar forbids that.
        schema["properties"]["summary"]["minLength"] = 1.into();
    }
    Action { name: name.to_string(), description: describe.to_string(), schema }
}

impl Mind for LlmMind {
    async fn decide(&self, turn: &Turn) -> Result<Decision, MindError> {
        let actions: Vec<_> = turn.actions.iter().filter(|card| card.unavailable.is_none()).map(offer).collect();
        let question = Question { system: &self.system, view: &turn.text(), actions: &actions };
        let Answer { choice, said, usage } =
            self.client.ask(&question, &|why| (self.listener)(Aside::Retry(why))).await?;
        let usage = Usage { input: usage.input, cached: usage.cached, output: usage.output };
        (self.listener)(Aside::Used(usage));
        if !said.trim().is_empty() {
            (self.listener)(Aside::Said(&said));
        }
        match choice {
            Ok(choice) => Ok(Decision::new(choice.action, choice.args).costing(usage)),
            Err(why) => Err(MindError::BadReply { why: format!("Your last reply was of no use: {why}."), usage }),
        }
    }
}

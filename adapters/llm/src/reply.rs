//! A model's reply, the same in both dialects. A field that is missing or of another type counts as empty.

use serde_json::Value;

use crate::{Answer, Choice, Usage, choice};

pub(crate) struct Reply {
    pub text: String,
    /// The first tool call: its name, and its arguments as an object or as JSON in a string.
    pub call: Option<(Value, Value)>,
    pub cut_off: bool,
    pub usage: Usage,
}

impl Reply {
    /// A server that reports no usage would escape every budget, so it is charged a token for each four bytes.
    pub(crate) fn metered(mut self, sent: usize) -> Self {
        if self.usage == Usage::default() {
            let received = self.text.len() + self.call.as_ref().map_or(0, |(_, arguments)| arguments.to_string().len());
            [self.usage.input, self.usage.output] = [sent, received].map(|bytes| bytes.div_ceil(4) as u64);
        }
        self
    }

    pub(crate) fn answer(self) -> Answer {
        let Self { text, call, cut_off, usage } = self;
        let (choice, said) = match call {
            // Even if it parses: a server may have closed a cut call, whose last argument is then only a part.
            _ if cut_off => (Err("it was cut off at the limit on its length; write less at once"), String::new()),
            Some((name, arguments)) => (choice::from_call(&name, arguments), text),
            None => match Choice::find(&text) {
                Some(choice) => (Ok(choice), String::new()),
                None => (Err("it chose no action"), text),
            },
        };
        Answer { choice, said, usage }
    }
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

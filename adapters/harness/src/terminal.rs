//! What the drivers of a person's own session share: the bridge's lines, dialogs, prompts, and the person's arguments.

use apiary_bridge::wire::{self, Line, Order, Plan};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::host::Host;
use crate::launch::{Access, Draft, unicode};
use crate::{AskKind, Event, Intent, PlanError};

/// None for a line that a newer bridge added.
pub(crate) fn line(bytes: &[u8]) -> Option<Line> {
    serde_json::from_slice(bytes).ok()
}

impl Host<'_> {
    pub(crate) fn order(&mut self, order: Order) {
        self.send(serde_json::to_value(order).unwrap_or_default());
    }
}

impl Intent<'_> {
    /// For a harness whose restrictions the person, or their settings, could lift.
    pub(crate) fn require_a_workers_keys(&self) -> Result<(), PlanError> {
        match self.access() {
            Access::Write | Access::Unconfined => Ok(()),
            Access::Nothing | Access::Read | Access::Shell => Err(PlanError::OpenTerminal(self.runtime.name.clone())),
        }
    }

    /// A line of shell that runs a hook of the bridge.
    pub(crate) fn hook_command(&self, name: &str, waits: bool) -> Result<String, PlanError> {
        let words = wire::hook_command(unicode(self.dir)?, name, waits).map(quoted);
        Ok(format!("exec {} {}", quoted(unicode(self.keeper)?), words.join(" ")))
    }
}

impl Draft {
    /// Puts the program behind a bridge.
    pub(crate) fn bridge(&mut self, intent: &Intent, plan: &Plan) -> Result<(), PlanError> {
        // Its paths come from the intent, and no session has a folder that is not UTF-8.
        let file = self.file(intent.dir.join("bridge.json"), serde_json::to_string(plan).unwrap_or_default())?;
        self.argv.splice(..0, [unicode(intent.keeper)?, wire::MODE, "run", &file].map(str::to_owned));
        Ok(())
    }
}

/// Starts a message that has no id of its own, so that the harness can be seen to have taken it.
pub(crate) fn mark(id: Uuid) -> String {
    format!("[apiary] Message {:08x}:", id.as_u128() as u32)
}

/// Whether the harness has a dialog open. It shows one at a time, and only the person answers it.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Dialog(bool);

impl Dialog {
    const REQUEST: &str = "dialog";

    pub(crate) fn is_open(&self) -> bool {
        self.0
    }

    pub(crate) fn open(&mut self, text: String, host: &mut Host) {
        if !std::mem::replace(&mut self.0, true) {
            host.emit(Event::Asked { request: Self::REQUEST.to_owned(), kind: AskKind::Dialog, text });
        }
    }

    /// Says whether one was open.
    pub(crate) fn close(&mut self, host: &mut Host) -> bool {
        if self.0 {
            host.emit(Event::Withdrawn { request: Self::REQUEST.to_owned() });
        }
        std::mem::take(&mut self.0)
    }
}

/// A prompt that was sent with its [`mark`], and has no receipt yet.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pending {
    id: Option<Uuid>,
    /// A turn has ended without it.
    passed_over: bool,
}

impl Pending {
    pub(crate) fn new(id: Uuid) -> Self {
        Self { id: Some(id), passed_over: false }
    }

    /// Says whether the text, which the harness has taken, is its receipt.
    pub(crate) fn find_receipt(&mut self, text: &str, host: &mut Host) -> bool {
        self.id.take_if(|id| text.contains(&mark(*id))).map(|id| host.received(&id.to_string())).is_some()
    }

    /// For a harness that says it is idle. A prompt that crossed a turn of the person's is in its queue, or will be, and
    /// is next. If a second turn ends without it, it is lost.
    pub(crate) fn is_still_to_come(&mut self, after_a_turn: bool) -> bool {
        self.id.is_some() && !(after_a_turn && std::mem::replace(&mut self.passed_over, true))
    }

    /// Says whether there was one.
    pub(crate) fn give_up(&mut self) -> bool {
        self.id.take().is_some()
    }
}

/// The text as one word for `sh`.
pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// How a harness reads its command line. A flag that is in neither list takes the next word, unless that is a flag.
pub(crate) struct Syntax {
    pub(crate) without_value: &'static [&'static str],
    pub(crate) with_many_values: &'static [&'static str],
}

/// A flag with its values, or else one word that is not a flag.
pub(crate) struct Argument<'a> {
    pub(crate) flag: Option<&'a str>,
    pub(crate) words: &'a [String],
}

impl Argument<'_> {
    /// A flag's first value, whether it is joined to the flag or is the next word.
    pub(crate) fn value(&self) -> &str {
        let joined = &self.words[0][self.flag.map_or(0, str::len)..];
        self.words.get(1).map_or(joined.strip_prefix('=').unwrap_or(joined), String::as_str)
    }

    pub(crate) fn is_one_of(&self, flags: &[&str]) -> bool {
        self.flag.is_some_and(|flag| flags.contains(&flag))
    }
}

impl Syntax {
    pub(crate) fn read<'a>(&self, mut words: &'a [String]) -> Vec<Argument<'a>> {
        let mut arguments = Vec::new();
        while let Some((word, rest)) = words.split_first() {
            let values = rest.iter().take_while(|word| !word.starts_with('-')).count();
            let (flag, values) = match word.as_str() {
                "--" => (None, rest.len()),
                word if !word.starts_with('-') || word == "-" => (None, 0),
                word if !word.starts_with("--") && word.len() > 2 => (word.get(..2).or(Some(word)), 0),
                word if word.contains('=') || self.without_value.contains(&word) => (word.split('=').next(), 0),
                word if self.with_many_values.contains(&word) => (Some(word), values),
                word => (Some(word), values.min(1)),
            };
            let (these, rest) = words.split_at(1 + values);
            arguments.push(Argument { flag, words: these });
            words = rest;
        }
        arguments
    }

    /// The first word that is neither a flag nor a value.
    pub(crate) fn command<'a>(&self, words: &'a [String]) -> Option<&'a str> {
        self.read(words).iter().find(|argument| argument.flag.is_none()).map(|argument| &*argument.words[0])
    }

    /// The person's arguments for this run. Once a conversation has been open, what opened it is spent: a prompt, a
    /// subcommand and the `opening` flags.
    pub(crate) fn for_this_run(&self, intent: &Intent, opening: &[&str]) -> Vec<String> {
        let lasts = |argument: &Argument| !intent.opened || (argument.flag.is_some() && !argument.is_one_of(opening));
        let arguments = self.read(intent.terminal.unwrap_or_default());
        arguments.into_iter().filter(lasts).flat_map(|argument| argument.words).cloned().collect()
    }
}

//! What a bee's records add up to. Pure: a live bee and one that is read back from a journal both come from `apply`.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;

use crate::journal::Fact;
use crate::{ChildResult, Decision, Finish, Lane, Note, Usage};

#[derive(Default)]
pub(crate) struct Life {
    pub(crate) goal: Arc<str>,
    /// `None` until it has entered its cell.
    pub(crate) state: Option<Arc<Value>>,
    /// Shared with the view, which is gone by the time of the next change, so that a step copies neither.
    pub(crate) log: Arc<Vec<Note>>,
    pub(crate) results: Arc<Vec<ChildResult>>,
    pub(crate) result: Option<Finish>,
    /// Its decisions and bad replies.
    pub(crate) steps: u32,
    /// The steps before it last took up work; the limit on steps counts from there.
    pub(crate) woke_at: u32,
    pub(crate) usage: Usage,
    pub(crate) bad_replies: u32,
    /// The decision whose action is not over.
    pub(crate) intent: Option<Intent>,
    /// The last decision, and how many times in a row it was made.
    last: Option<(Arc<Decision>, u32)>,
    /// How many mails and revisions have reached the log.
    pub(crate) heard: u32,
    /// What `heard` was after the last interrupt. Work that began with less is cut off.
    pub(crate) alarm: u32,
    /// Mail for the next turn.
    held: Vec<String>,
    pub(crate) mail_ids: HashSet<String>,
}

#[derive(Clone)]
pub(crate) struct Intent {
    pub(crate) decision: Arc<Decision>,
    pub(crate) step: u32,
    pub(crate) heard: u32,
    pub(crate) in_a_row: u32,
}

impl Life {
    pub(crate) fn apply(&mut self, fact: Fact) {
        match fact {
            Fact::Born(birth) => self.goal = birth.goal.clone(),
            Fact::Entered(state) => self.state = Some(state),
            Fact::Decided { decision, heard } => {
                let same =
                    |(last, _): &(Arc<Decision>, u32)| last.action == decision.action && last.args == decision.args;
                let in_a_row = self.last.take().filter(same).map_or(1, |(_, times)| times + 1);
                self.intent = Some(Intent { decision: decision.clone(), step: self.steps, heard, in_a_row });
                self.spend(decision.usage);
                self.last = Some((decision, in_a_row));
                self.bad_replies = 0;
            }
            Fact::Misspoke { why, usage } => {
                self.spend(usage);
                self.bad_replies += 1;
                self.note(Note::error(why));
            }
            Fact::Acted { state, notes, result, renews } => {
                if renews {
                    self.woke_at = self.steps;
                }
                let heard = self.intent.take().map_or(self.heard, |intent| intent.heard);
                self.state = state.or(self.state.take());
                Arc::make_mut(&mut self.log).extend(notes);
                match result {
                    Some(Finish { outcome, summary }) if heard < self.heard || !self.held.is_empty() => {
                        self.note(Note::observed(format!(
                            "You resolved ({outcome}: {summary}), but there is new mail."
                        )));
                        self.wake();
                    }
                    result => self.result = result,
                }
            }
            Fact::Mailed { id, lane, text } => {
                self.mail_ids.extend(id);
                match lane {
                    Lane::NextTurn if self.result.is_none() => self.held.push(text),
                    Lane::NextTurn | Lane::Steer => self.hear(text),
                    Lane::Interrupt => {
                        self.hear(text);
                        self.alarm = self.heard;
                    }
                }
            }
            Fact::Revised(goal) => {
                self.goal = goal;
                self.hear("Your goal was revised. Read it again.".into());
            }
            Fact::Ended(result) => {
                self.intent = None;
                self.result = Some(result);
            }
        }
    }

    pub(crate) fn steps_left(&self, max_steps: u32) -> u32 {
        max_steps.saturating_sub(self.steps - self.woke_at)
    }

    fn spend(&mut self, usage: Usage) {
        self.steps += 1;
        self.usage.add(usage);
    }

    fn note(&mut self, note: Note) {
        Arc::make_mut(&mut self.log).push(note);
    }

    fn hear(&mut self, text: String) {
        if let Some(Finish { outcome, summary }) = self.result.take() {
            self.note(Note::observed(format!("You resolved ({outcome}: {summary}).")));
            self.wake();
        }
        self.heard += 1;
        self.last = None;
        self.note(Note::mail(text));
    }

    /// Begins a turn: the limits start afresh, and the mail that waited for it is read.
    fn wake(&mut self) {
        (self.woke_at, self.bad_replies, self.last) = (self.steps, 0, None);
        std::mem::take(&mut self.held).into_iter().for_each(|text| self.hear(text));
    }
}

//! Limits on tokens and time.

use apiary_protocol::{NeedKind, Outcome};

use super::{Estop, Machine, Spent};
use crate::prompts;
use crate::record::Wanted;

/// The reason of a session that its timeout ended.
pub const TIME_RAN_OUT: &str = "its time ran out";

impl Machine<'_> {
    /// The owner of a budget that is used up tells the inbox and its parent, and those below it only pause. If the
    /// owner has ended, they tell the inbox themselves.
    pub(super) fn watch_budget(&mut self) {
        let text = match self.world.spent.filter(|_| self.record.wanted == Wanted::Running) {
            Some(Spent::Budget { owner, tokens, speaks }) if owner == self.spec.name || !speaks => Some(format!(
                "The budget of {owner}, {tokens} tokens, is used up. Raise it with `keeper session budget {owner} <tokens>`."
            )),
            Some(Spent::Budget { .. } | Spent::Day) | None => None,
        };
        if !self.has_need(NeedKind::Budget) && self.spec.parent.is_some() && self.record.budget.is_some() {
            self.effects.to_parent.extend(text.clone());
        }
        self.need_while(NeedKind::Budget, text);
    }

    /// The notice that a budget is nearly used up, once for each budget. It never starts a turn of its own.
    pub(super) fn unsent_wrap_up(&mut self) -> Option<String> {
        let (owner, budget) = self.world.nearly_spent?;
        let warned = &mut self.record.agent.warned;
        if warned.iter().any(|(name, tokens)| name == owner && *tokens == budget) {
            return None;
        }
        warned.retain(|(name, _)| name != owner);
        warned.push((owner.into(), budget));
        Some(prompts::wrap_up(owner, budget))
    }

    pub(super) fn watch_clock(&mut self) {
        let Some(limit) = self.spec.timeout_ms.filter(|_| self.world.settled) else { return };
        let (now, record) = (self.world.now, &mut *self.record);
        let in_dialog = record.needs.iter().any(|waiting| waiting.request.is_some());
        let at_work = record.agent.turn.is_some() && !in_dialog;
        let runs = record.wanted == Wanted::Running && self.world.estop == Estop::Clear && !record.dormant;
        let runs = runs && (at_work || !self.spec.only_work_counts);
        if let Some((start, end)) = record.stretch.take_if(|(_, end)| !runs || *end <= now) {
            record.time_used += now.min(end).saturating_sub(start);
        }
        let left = limit.saturating_sub(record.time_used);
        // Work is counted in short stretches, so a night with the machine off or asleep costs one of them at most.
        let length = if self.spec.only_work_counts { left.min((limit / 20).clamp(250, 300_000)) } else { left };
        if runs && left > 0 {
            record.stretch.get_or_insert((now, now.saturating_add(length)));
        } else if runs {
            let outcome = if self.spec.is_agent() { Outcome::Partial } else { Outcome::Failed };
            self.conclude(outcome, &self.with_last_words("Its time ran out."));
            self.end(false, Some(TIME_RAN_OUT.into()));
        }
    }
}

//! Whatever a tool or a process answers, the item has somewhere to go.

use std::collections::BTreeSet;

use super::Checker;
use crate::suggest::suggest;
use crate::{Action, Edge, RoleKind, Test, Trigger};

impl<'a> Checker<'a> {
    pub(super) fn owners(&mut self) {
        for (name, state) in &self.workflow.states {
            let has_tool = self.roles_of(state).any(|role| matches!(role.kind, RoleKind::Tool { .. }));
            let unknown_owner =
                state.owner.iter().flat_map(|it| it.roles()).any(|role| !self.book.roles.contains_key(role));
            for trigger in [Trigger::ToolPassed, Trigger::ToolFailed] {
                let exit = self.entries.iter().copied().find(|it| it.edge.from == *name && it.edge.trigger == trigger);
                let event = trigger.event().unwrap_or_default();
                match exit {
                    None if has_tool && self.sites.whole => {
                        let hint = format!("add a transition with \"on\": {{\"event\": \"{event}\"}}");
                        self.error_in(
                            name,
                            "tool-exits",
                            format!("a tool owns it, and it has no `{event}` exit"),
                            hint,
                        );
                    }
                    Some(exit) if !has_tool && !unknown_owner => {
                        let problem = format!("no tool owns it, so `{event}` never comes");
                        self.error_on(
                            exit,
                            "tool-exits",
                            problem,
                            "give the state to a tool role, or change the trigger",
                        );
                    }
                    _ => {}
                }
            }
            if self.sites.whole && self.roles_of(state).any(|role| matches!(role.kind, RoleKind::Process { .. })) {
                self.returns(name);
            }
            self.degraded(name);
        }
    }

    fn returns(&mut self, state: &'a str) {
        let exits = Vec::from_iter(self.workflow.exits(state).filter(|edge| edge.trigger == Trigger::ProcessReturned));
        if exits.is_empty() {
            let hint = "add a transition with \"on\": {\"event\": \"process.returned\"}";
            return self.error_in(
                state,
                "process-exits",
                "a process owns it, and it has no `process.returned` exit",
                hint,
            );
        }
        let mut created = BTreeSet::new();
        for entry in self.entries_into(state) {
            let offered = Vec::from_iter(entry.edge.actions.iter().filter_map(|action| match action {
                Action::Handoff { create, .. } => Some(create),
                _ => None,
            }));
            if offered.is_empty() && created.is_empty() {
                let problem = format!("{} hands nothing off, so nothing new will return", entry.describe());
                self.about(state).warn(entry.at, "no-handoff", problem, "give it a `handoff` action");
            }
            created.extend(offered);
        }
        let results = |edge: &'a Edge| {
            edge.guards.iter().filter_map(|guard| match &guard.test {
                Test::ProcessResult { states } => Some(states),
                _ => None,
            })
        };
        let ends = BTreeSet::from_iter(created.iter().flat_map(|kind| self.ends_of(kind)));
        for end in ends.iter().filter(|end| !exits.iter().any(|edge| results(edge).all(|states| states.contains(end))))
        {
            let problem = format!("no `process.result` guard takes `{end}`, so an item would wait here for ever");
            self.error_in(state, "process-exits", problem, format!("add a `process.returned` exit for `{end}`"));
        }
        if !created.is_empty() && created.iter().all(|kind| self.book.types.contains_key(*kind)) {
            for named in exits.iter().flat_map(|edge| results(edge)).flatten().filter(|named| !ends.contains(named)) {
                let problem = format!("what is handed off never ends in `{named}`");
                self.error_in(state, "unknown-state", problem, suggest(named, &ends));
            }
        }
    }

    fn degraded(&mut self, state: &str) {
        let states = &self.workflow.states;
        for role in states[state].owner.iter().flat_map(|owner| owner.roles()) {
            let Some(target) = self.book.roles.get(role).and_then(|it| it.needs.degraded_state.as_ref()) else {
                continue;
            };
            let (problem, hint) = match states.get(target).map(|it| it.owner.as_ref()) {
                None => ("is no state of this workflow", suggest(target, states.keys())),
                Some(Some(owner)) if !owner.roles().contains(role) => continue,
                Some(_) => ("has no other owner to check the work", "name a state that another role owns".into()),
            };
            let at = self.all_sites.roles[role];
            self.about(state).error(
                at,
                "degraded-state",
                format!("the degraded_state `{target}` of `{role}` {problem}"),
                hint,
            );
        }
    }
}

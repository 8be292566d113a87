//! A state that one transition guards with an approval, or marks as a risk, has no second way in.

use std::cmp::Ordering;

use super::{Checker, Entry};
use crate::{Condition, FieldType, Guard, Test, Trigger};

impl<'a> Checker<'a> {
    pub(super) fn bypass(&mut self) {
        for state in self.workflow.states.keys() {
            let entries = self.entries_into(state);
            // A redirect keeps its edge's guards, but they were not put there for the state that it leads to.
            let protected = Vec::from_iter(entries.iter().copied().filter(|entry| {
                let approves = entry.edge.guards.iter().any(|guard| matches!(guard.test, Test::Approvals { .. }));
                !entry.redirected && (approves || !entry.edge.risk.is_empty())
            }));
            for &open in &entries {
                // The other triggers are evidence themselves, and no agent can make them.
                use Trigger::*;
                if !matches!(open.edge.trigger, Manual | After(_) | ChildrenChanged | BlockersTerminal) {
                    continue;
                }
                let mut passed = protected.iter().filter_map(|&guarded| Some((guarded, self.lacks(open, guarded)?)));
                if let Some((guarded, what)) = passed.find(|&(guarded, _)| !self.disjoint(open, guarded)) {
                    let problem =
                        format!("guard bypass: {} lacks {what}, which {} has", open.describe(), guarded.describe());
                    let hint = "give it the same, or part the two with `field` guards that cannot both hold";
                    self.error_on(open, "guard-bypass", problem, hint);
                }
            }
        }
    }

    fn lacks(&self, open: Entry<'a>, guarded: Entry<'a>) -> Option<String> {
        let approval = guarded.edge.guards.iter().find_map(|wanted| {
            let Test::Approvals { role, min } = &wanted.test else { return None };
            let covers = |guard: &Guard| {
                matches!(&guard.test, Test::Approvals { role: by, min: count } if by == role && count >= min)
                    && (guard.applies_to.is_none() || guard.applies_to == wanted.applies_to)
            };
            (!self.guards_of(open).any(covers)).then(|| format!("the guard of {min} approvals by `{role}`"))
        });
        let risk = guarded.edge.risk.iter().find(|risk| !open.edge.risk.contains(risk));
        approval.or(risk.map(|risk| format!("the risk `{risk}`")))
    }

    /// No item can pass the `field` guards of both.
    fn disjoint(&self, one: Entry<'a>, other: Entry<'a>) -> bool {
        let conditions = |entry: Entry<'a>| {
            entry.edge.guards.iter().filter(|guard| guard.applies_to.is_none()).filter_map(|guard| match &guard.test {
                Test::Field { name, condition } => Some((name, condition)),
                _ => None,
            })
        };
        conditions(one).any(|(name, a)| {
            conditions(other).filter(|(same, _)| *same == name).any(|(_, b)| {
                let mut fields = self.types.iter().filter_map(|kind| kind.fields.get(name));
                fields.all(|field| excludes(&field.kind, a, b) || excludes(&field.kind, b, a))
            })
        })
    }
}

fn excludes(kind: &FieldType, a: &Condition, b: &Condition) -> bool {
    use Condition::*;
    match (a, b) {
        (Is(value), _) => !kind.passes(value, b),
        (In(values), _) => !values.iter().any(|value| kind.passes(value, b)),
        (Lte(top), Gte(bottom)) => kind.compare(top, bottom) == Some(Ordering::Less),
        (Lt(top), Gt(bottom)) if *kind == FieldType::Integer => {
            top.as_i64() <= bottom.as_i64().map(|bottom| bottom + 1)
        }
        (Lt(top) | Lte(top), Gt(bottom) | Gte(bottom)) => kind.compare(top, bottom).is_some_and(Ordering::is_le),
        _ => false,
    }
}

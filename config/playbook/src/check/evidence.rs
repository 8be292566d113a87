//! What a guard waits for can come: someone can give the verdict, and a join knows every way that a child ends.

use std::collections::BTreeSet;

use super::Checker;
use crate::json::Place;
use crate::suggest::suggest;
use crate::{Action, Capability, Scope, Test, Type};

impl<'a> Checker<'a> {
    pub(super) fn evidence(&mut self) {
        for (name, state) in &self.workflow.states {
            state.requires.iter().for_each(|guard| self.test(name, self.sites.states[name], &guard.test));
        }
        let mut seen = BTreeSet::new();
        for entry in self.entries.clone().into_iter().filter(|entry| seen.insert(entry.at)) {
            entry.edge.guards.iter().for_each(|guard| self.test(&entry.edge.from, entry.at, &guard.test));
            for action in &entry.edge.actions {
                if let Action::ComputeVelocity { dimension } = action {
                    self.velocity(&entry.edge.from, entry.at, dimension);
                }
            }
        }
    }

    fn test(&mut self, state: &str, at: Place, test: &Test) {
        match test {
            Test::Verdict { .. } => self.judged(state, at, "verdict"),
            Test::Delivery { name, .. } if name == "cr-accepted" => self.judged(state, at, "delivery.cr-accepted"),
            Test::ChildrenTerminal { types } => drop(self.children(state, at, types)),
            Test::ChildrenAnyIn { states } => self.join(state, at, states, &[], false),
            Test::ChildrenIn { states, types } => self.join(state, at, states, types, true),
            Test::MembersTerminalOrCarried if self.types.iter().any(|kind| kind.members.is_none()) => {
                self.about(state).error(
                    at,
                    "members",
                    "its guard looks at members, and its type has none",
                    "give it `members`",
                );
            }
            Test::EstimatesPresent { scope, dimensions } => {
                self.estimated(state, at, &self.in_scope(*scope), dimensions)
            }
            Test::Capacity { dimension, scope } => {
                let bounded = |kind: &&Type| {
                    let mut bounds = self.book.policy.capacity.iter().filter(|it| it.dimension == *dimension);
                    bounds.any(|it| self.book.types.get(&it.container) == Some(kind))
                };
                if !self.in_scope(*scope).iter().any(bounded) {
                    let problem = format!("its `capacity` guard has no bound on `{dimension}` to hold");
                    self.about(state).warn(at, "capacity", problem, "add one to policy.capacity");
                }
            }
            _ => {}
        }
    }

    fn judged(&mut self, state: &str, at: Place, guard: &str) {
        let mut owners = self.workflow.states.values().flat_map(|state| &state.owner).flat_map(|owner| owner.roles());
        let judges = |role: &String| {
            self.book
                .roles
                .get(role)
                .is_none_or(|it| matches!(it.capability, Some(Capability::Reviewer | Capability::Approver)))
        };
        if !owners.any(judges) {
            let problem = format!("it has a `{guard}` guard, and no reviewer or approver owns a state to give one");
            self.about(state).error(at, "no-judge", problem, "give a state to a role with one of those capabilities");
        }
    }

    /// The child types that a guard covers.
    fn children(&mut self, state: &str, at: Place, named: &[String]) -> Vec<&'a String> {
        let (book, followed) = (self.book, !self.types.is_empty());
        let all = BTreeSet::from_iter(self.types.iter().flat_map(|kind| &kind.contains));
        for stranger in named.iter().filter(|it| !all.contains(it) && book.types.contains_key(*it) && followed) {
            self.about(state).error(
                at,
                "join",
                format!("`{stranger}` is not a child type here"),
                suggest(stranger, &all),
            );
        }
        all.into_iter().filter(|kind| named.is_empty() || named.contains(kind)).collect()
    }

    fn join(&mut self, state: &str, at: Place, states: &[String], types: &[String], of_all: bool) {
        let covered = self.children(state, at, types);
        let workflows: Option<Vec<_>> = covered.iter().map(|kind| self.book.workflow_of(kind)).collect();
        if let Some(workflows) = workflows.filter(|some| !some.is_empty()) {
            let known = BTreeSet::from_iter(workflows.iter().flat_map(|workflow| workflow.states.keys()));
            for named in states.iter().filter(|named| !known.contains(named)) {
                self.about(state).error(
                    at,
                    "unknown-state",
                    format!("no child has a state `{named}`"),
                    suggest(named, &known),
                );
            }
        }
        for kind in covered.into_iter().filter(|_| of_all) {
            for end in self.ends_of(kind).into_iter().filter(|end| !states.contains(end)) {
                let problem =
                    format!("its `children.in` join omits `{end}`, so a `{kind}` that ends there holds it for ever");
                self.about(state).error(
                    at,
                    "join",
                    problem,
                    format!("add `{end}`, and route on it with `children.any-in`"),
                );
            }
        }
    }

    fn in_scope(&self, scope: Scope) -> Vec<&'a Type> {
        let book = self.book;
        let follow = |from: Vec<&'a Type>, link: fn(&Type) -> Vec<&String>| -> Vec<&'a Type> {
            from.into_iter().flat_map(link).filter_map(|name| book.types.get(name)).collect()
        };
        let members = |from| follow(from, |kind| kind.members.iter().map(|it| &it.kind).collect());
        let parents = || follow(self.types.clone(), |kind| kind.parents.iter().collect());
        match scope {
            Scope::Own => self.types.clone(),
            Scope::Parent => parents(),
            Scope::Children => follow(self.types.clone(), |kind| kind.contains.iter().collect()),
            Scope::Members => members(self.types.clone()),
            Scope::ParentMembers => members(parents()),
        }
    }

    fn estimated(&mut self, state: &str, at: Place, kinds: &[&Type], dimensions: &[String]) {
        let known = BTreeSet::from_iter(kinds.iter().flat_map(|kind| kind.estimates.keys()));
        for dimension in dimensions.iter().filter(|it| !kinds.is_empty() && !known.contains(it)) {
            let problem = format!("the items that it looks at have no estimate `{dimension}`");
            self.about(state).error(at, "unknown-name", problem, suggest(dimension, &known));
        }
    }

    fn velocity(&mut self, state: &str, at: Place, dimension: &String) {
        let (book, workflow) = (self.book, self.name);
        for (name, _) in book.types.iter().filter(|(_, kind)| kind.workflow == workflow) {
            let mut lineage = book.lineage(name).into_iter().filter_map(|kind| book.types.get(kind));
            match lineage.find_map(|kind| kind.members.as_ref().filter(|_| kind.fields.contains_key("velocity"))) {
                Some(members) => {
                    self.estimated(
                        state,
                        at,
                        &Vec::from_iter(book.types.get(&members.kind)),
                        std::slice::from_ref(dimension),
                    );
                }
                None => {
                    let hint = "give this type, or an ancestor, `members` and a number field `velocity`";
                    self.about(state).error(at, "members", "`compute.velocity` has nowhere to write", hint);
                }
            }
        }
    }
}

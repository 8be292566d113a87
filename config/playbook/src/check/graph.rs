//! Every state can be reached and left, every move is decidable, and every loop ends.

use std::collections::{BTreeMap, BTreeSet};

use super::Checker;
use crate::suggest::suggest;
use crate::{FieldType, Guard};

type Links<'a> = BTreeMap<&'a str, Vec<&'a str>>;

fn links<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> Links<'a> {
    let mut links = Links::new();
    pairs.for_each(|(from, to)| links.entry(from).or_default().push(to));
    links
}

/// The starts, and all that they lead to.
fn reach<'a>(links: &Links<'a>, starts: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let (mut seen, mut next) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(state) = next.pop() {
        if seen.insert(state) {
            next.extend(links.get(state).into_iter().flatten());
        }
    }
    seen
}

impl Checker<'_> {
    pub(super) fn graph(&mut self) {
        let derived = !self.types.is_empty() && self.types.iter().all(|kind| kind.derived_status);
        if self.sites.whole && !derived {
            self.paths();
            self.cycles();
        }
        self.moves();
        self.sources();
    }

    fn paths(&mut self) {
        let states = &self.workflow.states;
        let mut pairs = Vec::from_iter(self.entries.iter().map(|entry| (entry.edge.from.as_str(), entry.to)));
        let leads_back = links(pairs.iter().map(|&(from, to)| (to, from)));
        let ending = reach(&leads_back, states.iter().filter(|(_, it)| it.terminal).map(|(name, _)| name.as_str()));
        for (name, state) in states {
            pairs.extend(
                self.roles_of(state).filter_map(|role| Some((name.as_str(), role.needs.degraded_state.as_deref()?))),
            );
        }
        let reached = reach(&links(pairs.into_iter()), [self.workflow.initial.as_str()]);
        for (name, state) in states {
            if !reached.contains(name.as_str()) {
                let problem = format!("it is unreachable from `{}`", self.workflow.initial);
                self.error_in(name, "unreachable", problem, "add a transition into it, or remove it");
            }
            if !state.terminal && state.owner.is_none() {
                self.error_in(name, "no-owner", "it has no owner", "give it an `owner`, or mark it `terminal`");
            }
            if !state.terminal && self.workflow.exits(name).next().is_none() {
                self.error_in(name, "no-exit", "it has no exit", "add a transition from it, or mark it `terminal`");
            } else if !ending.contains(name.as_str()) {
                self.error_in(
                    name,
                    "no-end",
                    "it has no path to a terminal state",
                    "add a transition that leads to one",
                );
            }
        }
    }

    fn cycles(&mut self) {
        let endless = Vec::from_iter(self.entries.iter().copied().filter(|entry| {
            let taken_for_ever = entry.redirected == entry.edge.limit.is_some();
            taken_for_ever && !entry.edge.reopen && !self.is_human(&entry.edge.from)
        }));
        let pairs = || endless.iter().map(|entry| (entry.edge.from.as_str(), entry.to));
        let (forth, back) = (links(pairs()), links(pairs().map(|(from, to)| (to, from))));
        let mut seen = BTreeSet::new();
        for (&state, next) in &forth {
            let ahead = reach(&forth, next.iter().copied());
            if !ahead.contains(state) || seen.contains(state) {
                continue;
            }
            let mut cycle = Vec::from_iter(ahead.intersection(&reach(&back, [state])).copied());
            cycle.sort_by_key(|state| self.workflow.states[*state].rank);
            let inside =
                endless.iter().filter(|entry| cycle.contains(&entry.to) && cycle.contains(&entry.edge.from.as_str()));
            if let Some(closing) = inside.into_iter().rfind(|entry| entry.to == cycle[0]) {
                let problem = format!("the cycle through {} has neither a limit nor a person in it", cycle.join(", "));
                let hint = "give one of its transitions a `limit` with a number as `max`";
                self.about(&closing.edge.from).warn(closing.at, "unbounded-cycle", problem, hint);
            }
            seen.extend(cycle);
        }
    }

    fn moves(&mut self) {
        let entries = self.entries.clone();
        for (index, &entry) in entries.iter().enumerate() {
            let (edge, states) = (entry.edge, &self.workflow.states);
            match (&states[entry.to].resolution, entry.resolution) {
                (Some(allowed), None) if entry.redirected || edge.trigger.is_automatic() => {
                    let some = if allowed.is_empty() { String::new() } else { format!(": {}", allowed.join(" or ")) };
                    let problem = format!("{} needs a resolution, and nobody is there to give one", entry.describe());
                    self.error_on(entry, "resolution", problem, format!("add \"resolution\"{some}"));
                }
                (Some(allowed), Some(given)) if !allowed.is_empty() && !allowed.contains(given) => {
                    let problem = format!("`{}` does not allow the resolution `{given}`", entry.to);
                    self.error_on(entry, "resolution", problem, suggest(given, allowed));
                }
                (None, Some(_)) => {
                    let problem = format!("`{}` takes no resolution", entry.to);
                    self.error_on(entry, "resolution", problem, "remove it, or give the state a `resolution`");
                }
                _ => {}
            }
            if entry.redirected {
                continue;
            }
            match (states[&edge.from].terminal, edge.reopen) {
                (true, false) => {
                    self.error_on(entry, "reopen", "it is terminal, and a transition leaves it", "add \"reopen\": true")
                }
                (false, true) => {
                    self.error_on(entry, "reopen", "it is not terminal, so nothing reopens", "remove `reopen`")
                }
                _ => {}
            }
            let within = |some: &[Guard], all: &[Guard]| some.iter().all(|guard| all.contains(guard));
            let mut earlier = entries[..index].iter().filter(|other| !other.redirected).map(|other| other.edge);
            let rival = earlier.find(|other| {
                edge.trigger.is_automatic()
                    && (&other.from, &other.trigger) == (&edge.from, &edge.trigger)
                    && within(&other.guards, &edge.guards)
                    && within(&edge.guards, &other.guards)
            });
            if let Some(rival) = rival {
                let problem =
                    format!("the automatic edges to `{}` and `{}` have the same trigger and guards", rival.to, edge.to);
                self.error_on(entry, "ambiguous-edges", problem, "tell them apart with a guard, or drop one");
            }
        }
    }

    fn sources(&mut self) {
        for (name, state) in &self.workflow.states {
            let Some(field) = &state.record_source else { continue };
            for declared in self.types.clone().iter().filter_map(|kind| kind.fields.get(field)) {
                let holds = |source: &String| match &declared.kind {
                    FieldType::Enum { values } => values.contains(source),
                    other => matches!(other, FieldType::String | FieldType::Text),
                };
                if let Some(entry) = self.entries_into(name).iter().find(|entry| !holds(&entry.edge.from)) {
                    let problem =
                        format!("its record_source `{field}` cannot hold the source state `{}`", entry.edge.from);
                    self.error_in(
                        name,
                        "record-source",
                        problem,
                        "make it a string, or an enum with every source state",
                    );
                }
            }
        }
    }
}

//! States and transitions. Each `from` list and `*` becomes one edge for each source.

use std::collections::{BTreeMap, BTreeSet};

use super::{Kind, Resolver};
use crate::check::{EdgeSite, WorkflowSites};
use crate::format::{DELIVERY_EVENTS, VIA};
use crate::json::Node;
use crate::suggest::suggest;
use crate::{Capability, Edge, Helper, Limit, Owner, RoleKind, State, Trigger, Workflow};

const STATE_LIMIT: usize = 200;
const EDGE_LIMIT: usize = 2000;
const KERNEL_EVENTS: [Trigger; 5] = [
    Trigger::BlockersTerminal,
    Trigger::ChildrenChanged,
    Trigger::ProcessReturned,
    Trigger::ToolPassed,
    Trigger::ToolFailed,
];

/// The workflow being read.
pub(super) struct Within<'a> {
    /// The types that follow it.
    pub(super) types: Vec<String>,
    pub(super) states: BTreeMap<String, &'a Node>,
}

pub(super) fn built_in_event(name: &str) -> Option<Trigger> {
    let kernel = KERNEL_EVENTS.into_iter().find(|trigger| trigger.event() == Some(name));
    kernel.or_else(|| DELIVERY_EVENTS.contains(&name).then(|| Trigger::Delivery(name.into())))
}

impl Resolver<'_> {
    pub(super) fn workflow(&mut self, bare: &str, node: &Node) {
        let name = self.declared(Kind::Workflow, bare);
        let states = node["states"].members();
        let sources = |it: &Node| if it["from"].text() == "*" { states.len() } else { it["from"].items().len() };
        if states.len() > STATE_LIMIT || node["transitions"].items().iter().map(sources).sum::<usize>() > EDGE_LIMIT {
            let problem = format!("it is over the limit of {STATE_LIMIT} states or {EDGE_LIMIT} edges");
            return self.report.error(node.key_at, "size", problem, "split the work between several types");
        }
        let within = Within {
            types: self
                .book
                .types
                .iter()
                .filter(|(_, kind)| kind.workflow == name)
                .map(|(name, _)| name.clone())
                .collect(),
            states: states.iter().map(|(name, state)| (name.clone(), state)).collect(),
        };
        let mut workflow = Workflow {
            playbook: self.parts[self.part].name().into(),
            description: node["description"].string(),
            initial: self.state_name(&within, &node["initial"]),
            ..Workflow::default()
        };
        for (old, new) in node["migrations"].members() {
            if within.states.contains_key(old) {
                let problem = format!("`{old}` is still a state, so its items would not migrate");
                self.report.error(new.key_at, "migration", problem, "remove the state, or this migration");
            }
            workflow.migrations.insert(old.clone(), self.state_name(&within, new));
        }
        let mut sites =
            WorkflowSites { whole: within.states.contains_key(&workflow.initial), ..WorkflowSites::default() };
        // The order of a JSON object's keys means nothing, so it must not reach the model.
        let targets = Vec::from_iter(node["transitions"].items().iter().map(|it| it["to"].text()));
        let mut ranked = Vec::from_iter(&within.states);
        ranked.sort_by_cached_key(|(state, node)| {
            let entered = targets.iter().position(|to| to == state).unwrap_or(usize::MAX);
            (**state != workflow.initial, node["terminal"].is_true(), entered)
        });
        for (rank, (state, node)) in ranked.into_iter().enumerate() {
            self.report.subject = format!("workflow {name}, state {state}");
            sites.states.insert(state.clone(), node.key_at);
            workflow.states.insert(state.clone(), State { rank, ..self.state(&within, node) });
        }
        let mut edges = Vec::new();
        for transition in node["transitions"].items() {
            self.report.subject = format!("workflow {name}, state {}", transition["from"].strings().join(", "));
            sites.whole &= self.transition(&within, transition, &mut edges).is_some();
        }
        let identity = |edge: &Edge| (edge.from.clone(), edge.to.clone(), label(&edge.trigger));
        let explicit =
            BTreeSet::from_iter(edges.iter().filter(|(edge, _)| !edge.wildcard).map(|(edge, _)| identity(edge)));
        let mut seen = BTreeSet::new();
        for (edge, site) in edges.into_iter().filter(|(edge, _)| !edge.wildcard || !explicit.contains(&identity(edge)))
        {
            if !seen.insert(identity(&edge)) {
                self.report.subject =
                    format!("workflow {name}, state {}", if edge.wildcard { "*" } else { &edge.from });
                let problem =
                    format!("duplicate transition to `{}`: another has the same from, to, via and on", edge.to);
                self.report.error(
                    site.at,
                    "duplicate-transition",
                    problem,
                    "join the two; guards do not tell them apart",
                );
                continue;
            }
            workflow.edges.push(edge);
            sites.edges.push(site);
        }
        self.sites.workflows.insert(name.clone(), sites);
        self.book.workflows.insert(name, workflow);
    }

    pub(super) fn state_name(&mut self, within: &Within, node: &Node) -> String {
        self.among("unknown-state", "state", node, &within.states)
    }

    fn state(&mut self, within: &Within, node: &Node) -> State {
        let terminal = node["terminal"].is_true();
        for key in ["owner", "helpers"].into_iter().filter(|key| terminal && node.has(key)) {
            self.report.error(node[key].key_at, "owner", format!("a terminal state has no `{key}`"), "remove it");
        }
        let resolution = &node["resolution"];
        State {
            description: node["description"].string(),
            owner: node.get("owner").map(|owner| self.owner(owner)),
            helpers: node["helpers"].items().iter().map(|helper| self.helper(helper)).collect(),
            requires: self.guards(within, &node["requires"]),
            terminal,
            resolution: (resolution.is_true() || !resolution.items().is_empty()).then(|| resolution.strings()),
            locked: node["locked"].is_true(),
            record_source: node.get("record_source").map(|field| self.own_field(within, field).0),
            clear_on_exit: node["clear_on_exit"].items().iter().map(|field| self.own_field(within, field).0).collect(),
            ..State::default()
        }
    }

    fn owner(&mut self, node: &Node) -> Owner {
        let Some(choice) = node.get("one_of") else { return Owner::Role(self.refer(Kind::Role, node)) };
        let mut roles = Vec::from_iter(choice.items().iter().map(|role| self.refer(Kind::Role, role)));
        let wanted: Vec<Capability> = choice["capability"].read().unwrap_or_default();
        let able =
            self.book.roles.iter().filter(|(_, role)| role.capability.as_ref().is_some_and(|it| wanted.contains(it)));
        roles.extend(able.map(|(name, _)| name.clone()));
        if roles.len() < if choice.is_map() { 1 } else { 2 } {
            let hint = "list two or more roles, or a capability that some role has";
            self.report.error(choice.at, "owner", "`one_of` leaves nothing to choose", hint);
        }
        Owner::OneOf(roles)
    }

    fn helper(&mut self, node: &Node) -> Helper {
        let role = self.refer(Kind::Role, node.get("role").unwrap_or(node));
        if self
            .book
            .roles
            .get(&role)
            .is_some_and(|it| matches!(it.kind, RoleKind::Tool { .. } | RoleKind::Process { .. }))
        {
            let problem = format!("`{role}` cannot help: only agents and people give answers");
            self.report.error(node.at, "owner", problem, "give it a state of its own");
        }
        let (min, max) = (node["min"].read().unwrap_or(0), node["max"].read());
        if max.is_some_and(|max| min > max) {
            self.report.error(
                node["min"].at,
                "min-max",
                format!("`min` of the helper `{role}` is above its `max`"),
                "swap them",
            );
        }
        Helper { role, min, max, blind: node["blind"].is_true() }
    }

    /// `None` if an edge had to be left out.
    fn transition(&mut self, within: &Within, node: &Node, edges: &mut Vec<(Edge, EdgeSite)>) -> Option<()> {
        let (to, wildcard) = (self.state_name(within, &node["to"]), node["from"].text() == "*");
        let open = within
            .states
            .iter()
            .filter(|(name, it)| **name != to && !it["terminal"].is_true() && !it["locked"].is_true());
        let sources: Vec<String> = match wildcard {
            true => open.map(|(name, _)| name.clone()).collect(),
            false => node["from"].items().iter().map(|from| self.state_name(within, from)).collect(),
        };
        if sources.is_empty() && !wildcard {
            self.report.error(node["from"].at, "value", "`from` is empty", "name a state");
        }
        let (guards, actions) = (self.guards(within, &node["guards"]), self.actions(within, &node["actions"]));
        let then = node["limit"].get("then").map(|then| self.state_name(within, then));
        let max = self.param(&node["limit"]["max"], &["limit", "count"]).and_then(Node::read);
        let trigger = self.trigger(node)?;
        let redirect =
            then.map(|then| Limit { max: max.unwrap_or(0), then, resolution: node["limit"]["resolution"].string() });
        let known = |state: &String| within.states.contains_key(state);
        if !sources.iter().chain([&to]).chain(redirect.as_ref().map(|it| &it.then)).all(known) {
            return None;
        }
        // A timer's length is left out, so that changing it keeps the count.
        let how = if matches!(trigger, Trigger::After(_)) { " after".into() } else { label(&trigger) };
        let edge = Edge {
            key: format!("{} -> {to}{how}", node["from"].strings().join(",")),
            wildcard,
            description: node["description"].string(),
            from: String::new(),
            to,
            trigger,
            guards,
            actions,
            limit: redirect.clone().filter(|_| max.is_some()),
            risk: node["risk"].strings(),
            resolution: node["resolution"].string(),
            reopen: node["reopen"].is_true(),
        };
        let site = EdgeSite { at: node.at, redirect };
        edges.extend(sources.into_iter().map(|from| (Edge { from, ..edge.clone() }, site.clone())));
        Some(())
    }

    fn trigger(&mut self, node: &Node) -> Option<Trigger> {
        match (node.get("via"), node["on"].get("event"), node["on"].get("after")) {
            (None, None, None) if !node.has("on") => return Some(Trigger::Manual),
            (Some(via), None, None) if VIA.contains(&via.text()) => return Some(Trigger::Via(via.text().into())),
            (Some(via), None, None) => {
                let problem = format!("nothing provides the command `{}`", via.text());
                self.report.error(via.at, "unknown-hook", problem, suggest(via.text(), VIA));
            }
            (None, Some(event), None) => {
                let name = event.text();
                let outside = || self.book.events.contains_key(name).then(|| Trigger::Outside(name.into()));
                if let Some(trigger) = built_in_event(name).or_else(outside) {
                    return Some(trigger);
                }
                let kernel = KERNEL_EVENTS;
                let known = kernel.iter().filter_map(Trigger::event).chain(self.book.events.keys().map(String::as_str));
                let hint = format!("declare it under `events`, or {}", suggest(name, known.chain(DELIVERY_EVENTS)));
                self.report.error(
                    event.at,
                    "unknown-hook",
                    format!("nothing provides or declares the event `{name}`"),
                    hint,
                );
            }
            (None, None, Some(after)) => {
                return self.param(after, &["duration"]).and_then(|it| self.span(it)).map(Trigger::After);
            }
            _ => {
                let problem = "a transition has one trigger: `via`, `on.event` or `on.after`";
                self.report.error(node["on"].at, "trigger", problem, "keep one, or write two transitions");
            }
        }
        None
    }
}

fn label(trigger: &Trigger) -> String {
    if *trigger == Trigger::Manual { String::new() } else { format!(" {trigger}") }
}
